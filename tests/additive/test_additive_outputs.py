"""What an additive model gives out: explanations, files, rating tables, plots and the command line."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import stagewise as sw
from stagewise.cli import run


@pytest.fixture(scope="module")
def claims():
    rng = np.random.default_rng(0)
    rows = 4000
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "value": rng.lognormal(size=rows),
            "area": rng.choice(["north", "south", "=east"], rows),
            "urban": rng.random(rows) < 0.4,
            "years": rng.uniform(0.2, 1, rows),
        }
    )
    score = np.cos(table.age / 12) / 2 + np.log(table.value) / 3 + table.urban / 2
    score += (table.area == "south") * (table.age < 40)
    table.loc[table.value > 4, "value"] = np.nan
    return table, rng.poisson(5 * table.years * np.exp(score))


@pytest.fixture(scope="module")
def model(claims):
    return sw.AdditiveRegressor(loss="poisson", exposure="years", n_jobs=1).fit(*claims)


def applies(entry, table, suffix=""):
    """Look rows up as the manual says."""
    kind = entry[f"kind{suffix}"]
    if kind == "base" or pd.isna(kind):
        return np.ones(len(table), bool)
    values = table[entry[f"column{suffix}"]]
    if kind == "band":
        return values.notna() & ~(values < entry[f"lower{suffix}"]) & ~(values >= entry[f"upper{suffix}"])
    return values.astype(str) == entry[f"level{suffix}"] if kind == "level" else values.isna()


@pytest.mark.parametrize("tolerance", [None, 0.01])
def test_the_rating_table_gives_the_predictions(model, claims, tolerance):
    table = claims[0][:300]
    rating = model.rating_table(tolerance=tolerance)
    product = table.years.to_numpy().copy()
    found = np.zeros(len(table), int)
    for entry in rating.table.to_pandas().to_dict("records"):
        rows = np.asarray(applies(entry, table) & applies(entry, table, "_2"))
        product[rows] *= entry["factor"]
        found += rows
    assert "age & area" in model.terms_
    assert (found == 1 + len(model.terms_)).all()
    assert np.abs(np.log(product / model.predict(table))).max() <= rating.tolerance <= (tolerance or 0.05)


def test_the_rating_table_is_written_as_text_and_numbers(model, tmp_path):
    expected = model.rating_table(tmp_path / "rates.xlsx").to_pandas()
    model.rating_table(tmp_path / "rates.csv")
    sheet = pd.read_excel(tmp_path / "rates.xlsx", engine="openpyxl")
    text = pd.read_csv(tmp_path / "rates.csv")
    np.testing.assert_allclose([sheet.factor, text.factor], [expected.factor] * 2)
    assert "=east" in set(sheet.level) and "'=east" in set(text.level)


def test_explanations_are_the_terms(model, claims):
    table = claims[0][:200]
    values = model.explain(table)
    np.testing.assert_allclose(values.sum(axis=1), model.predict_raw(table))
    main = sw.AdditiveRegressor(loss="poisson", exposure="years", pairs=0, n_jobs=1).fit(*claims)
    for place, name in enumerate(["age", "value", "area", "urban"]):
        np.testing.assert_allclose(main.explain(table)[:, place], main.term_curve(name, table[name]).effect)


def test_onnx_and_the_file_give_the_predictions(model, claims, tmp_path):
    table = claims[0][:300].astype({"age": float})
    table.loc[:2, ["age", "value"]] = [[np.nan, -1e30], [1e30, np.nan], [-5, 1e30]]
    table.loc[3, "area"] = "west"
    feed = {name: table[name].to_numpy(object if name == "area" else float) for name in table}
    (exported,) = onnxruntime.InferenceSession(sw.to_onnx(model).SerializeToString()).run(None, feed)
    np.testing.assert_allclose(exported, model.predict(table), rtol=1e-10)
    model.save(tmp_path / "claims.model")
    loaded = sw.load(tmp_path / "claims.model")
    np.testing.assert_array_equal(loaded.predict_interval(table), model.predict_interval(table))
    assert loaded.summary() == model.summary()


def test_nothing_that_is_kept_describes_a_single_row(model, claims):
    for term in model.terms_.values():
        assert not np.isin(term.summary.counts, [1, 2, 3, 4]).any()
    term = model.term("value")
    assert not np.isin([*term.function.knots, *term.summary.edges], claims[0].value).any()
    assert term.summary.counts.sum() == 4000


def test_the_plot_shows_the_curve(model):
    from matplotlib.figure import Figure

    ax = sw.plots.term(model, "age", ax=Figure().add_subplot())
    np.testing.assert_allclose(ax.lines[1].get_ydata(), model.term_curve("age").effect)
    with pytest.raises(ValueError, match="no term 'height'"):
        sw.plots.term(model, "height")


def test_the_report_has_the_terms(model, tmp_path):
    sw.write_report(model, path=tmp_path / "report.html")
    assert 'alt="The effect of age &amp; area"' in (tmp_path / "report.html").read_text()


def test_the_command_line_fits_and_rates(claims, tmp_path, capsys):
    data, saved, rates = (str(tmp_path / name) for name in ("claims.csv", "claims.model", "rates.csv"))
    claims[0].assign(claims=claims[1]).to_csv(data, index=False)
    fit = ["fit", data, "-t", "claims", "--exposure", "years", "--threads", "1", "-o", saved]
    assert run([*fit, "--additive", "--pairs", "1"]) == 0
    assert "age & area" in capsys.readouterr().out
    assert run(["rating", saved, "-o", rates]) == 0
    np.testing.assert_allclose(pd.read_csv(rates).factor, sw.load(saved).rating_table().table["factor"])
    assert run([*fit, "--pairs", "1"]) == 1
    assert "--pairs needs --additive" in capsys.readouterr().err


def test_the_default_model_blends_an_additive_member():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 6))
    y = np.abs(X).sum(axis=1) + rng.normal(size=300) / 4
    model = sw.StagewiseRegressor(cv=3, n_jobs=1).fit(X, y)
    assert max(model.members_, key=lambda member: member.weight).name == "additive"
    np.testing.assert_allclose(model.explain(X[:20]).sum(axis=1), model.predict(X[:20]), atol=1e-6)
    (exported,) = onnxruntime.InferenceSession(sw.to_onnx(model).SerializeToString()).run(None, {"X": X})
    np.testing.assert_allclose(exported, model.predict(X), atol=1e-5)
