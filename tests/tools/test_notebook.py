import numpy as np
import sklearn

import stagewise as sw


def test_a_fitted_model_shows_its_score_notes_and_columns(loans):
    X, y = loans
    model = sw.GradientBoostingRegressor(n_estimators=10, cv=2, n_jobs=1)
    assert "Strongest columns" not in model._repr_html_()
    model.fit(X.rename(columns={"debt": "<b>debt</b>"}), y)
    model.notes_.append("A <i>note</i>.")
    for html in model._repr_html_(), model._repr_mimebundle_()["text/html"]:
        assert f"<td>RMSE</td><td>{np.sqrt(np.mean((model.oof_prediction_ - y) ** 2)):.4g}</td>" in html
        assert f"<td>&lt;b&gt;debt&lt;/b&gt;</td><td>{model.feature_importances_[0]:.1%}</td>" in html
        assert "<li>A &lt;i&gt;note&lt;/i&gt;.</li>" in html
        assert "<b>debt" not in html and "<i>note" not in html
    with sklearn.config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]
