import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import r2_score


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_the_course_pages_tables(tmp_path):
    by_model, by_rate, by_tolerance = example("course_page")["main"](tmp_path / "picture.png")
    found = {name: scores[:2] for name, scores in (by_model | by_rate).items()}
    assert found == {
        "AdaBoost": pytest.approx((0.831, 0.646), abs=0.015),
        "Gradient Boosting": pytest.approx((0.997, 0.838), abs=0.015),
        (0.5, 50): pytest.approx((0.999, 0.801), abs=0.025),
        (0.1, 200): pytest.approx((0.999, 0.842), abs=0.015),
        (0.05, 400): pytest.approx((0.999, 0.848), abs=0.015),
        (0.01, 1000): pytest.approx((0.997, 0.837), abs=0.015),
    }
    assert max(by_tolerance.values()) < 0
    assert (tmp_path / "picture.png").exists()


def test_the_course_pages_gradient_boosting_has_not_begun_to_overfit():
    page = example("course_page")
    model = page["compared_models"]()["Gradient Boosting"].set_params(n_estimators=1200)
    model.fit(page["X_train"], page["y_train"])
    errors = [np.mean((stage - page["y_train"]) ** 2) for stage in model.staged_predict(page["X_train"])]
    assert (np.diff(errors) <= 0).all()
    stages = list(model.staged_predict(page["X_test"]))
    early, late = (r2_score(page["y_test"], stages[at]) for at in (199, 1199))
    assert early < late == pytest.approx(0.851, abs=0.015)


def test_jiangs_limits(tmp_path):
    curves, agreement = example("jiang_limits")["main"](12, tmp_path / "picture.png")
    for (errors, best, limit), expected in zip(curves.values(), [(0.25, 0.5), (0.25, 0.375)], strict=True):
        assert (best, limit) == expected and errors[-1] == pytest.approx(limit, rel=0.1)
        assert best < errors.min() < 0.85 * limit
    assert agreement == {"nearest neighbour": 1, "histogram": 1}
    assert (tmp_path / "picture.png").exists()


def test_jiangs_rates(tmp_path):
    risks, excess = example("jiang_rates")["main"](6, tmp_path / "picture.png")
    endless, thresholded, bound, stopped, sparse_risk = risks.values()
    np.testing.assert_allclose(endless, 1, rtol=0.1)
    np.testing.assert_allclose(stopped, sparse_risk, rtol=0.35)
    assert (thresholded < bound).all()
    endless, quantised, rate = excess.values()
    assert endless[-1] > 0.6 * endless[0] and endless[-1] > 2 * quantised[-1]
    assert quantised[-1] / quantised[0] < rate[-1] / rate[0]
    assert (tmp_path / "picture.png").exists()


def test_each_of_seven_regularizers_beats_boosting_for_ever(tmp_path):
    errors = example("regularizers")["main"](2, tmp_path / "picture.png")
    endless = errors.pop("for ever")
    assert endless == pytest.approx(2, abs=0.15)
    assert len(errors) == 7 and all(1 < error < endless - 0.3 for error in errors.values())
    assert (tmp_path / "picture.png").exists()
