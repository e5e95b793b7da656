import base64
import os
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.inspection import partial_dependence

import stagewise as sw
from stagewise.cli import run
from stagewise.report.effects import strongest_effects
from stagewise.report.rows import Table, assess_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


class Page(HTMLParser):
    """The tags, the text, the rows of the tables by their first cell, and the text in the pictures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.labels, self.source = set(), [], path.read_text("utf-8")
        self.feed(self.source)
        self.text = " ".join(unescape(re.sub("<[^>]*>", " ", self.source)).split())
        rows = (
            re.findall("<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row, re.S) for row in self.source.split("<tr>")[1:]
        )
        self.rows = [[unescape(re.sub("<[^>]*>", "", cell)) for cell in row] for row in rows]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            svg = base64.b64decode(dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,"))
            self.labels += [one.text for one in ElementTree.fromstring(svg).iterfind(".//{*}text")]

    def numbers(self, name, nth=0):
        return [
            float(cell.replace(",", "")) for cell in [row for row in self.rows if row[0] == name][nth][1:]
        ]


@pytest.fixture
def report(tmp_path):
    def write(model, X=None, y=None, **options):
        sw.write_report(model, X, y, tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return write


def houses(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.uniform(1, 4, rows), "town": rng.choice(["Oslo", "Rome", None], rows)})
    return X, pd.Series(X.area + (X.town == "Oslo") + rng.normal(0, 0.5, rows) + 2, name="price")


def regressor(**parameters):
    return sw.GradientBoostingRegressor(**{"max_depth": 3, "n_jobs": 1} | parameters)


def classifier(**parameters):
    return sw.GradientBoostingClassifier(**{"max_depth": 3, "n_jobs": 1} | parameters)


def scored(model, X, y, weight=None):
    return assess_table(model, Table.read(model, X, y, weight, None))


def rmse(assessment):
    return next(score.model for score in assessment.evaluation.scores if score.metric == "RMSE")


@pytest.fixture(scope="module")
def fitted():
    return sw.StagewiseRegressor(cv=2, n_jobs=1).fit(*houses())


@pytest.fixture(scope="module")
def blend(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("blend") / "model"
    fitted.save(path)
    return sw.load(path)


def test_the_training_table_is_scored_out_of_fold(blend, fitted, report):
    X, y = houses()
    page = report(blend, X, y)
    assert "Model of price" in page.text and "Scores on out-of-fold predictions" in page.text
    expected = [metrics.root_mean_squared_error(y, fitted.oof_prediction_), y.std(ddof=0)]
    assert_allclose(page.numbers("RMSE"), expected, rtol=1e-3)
    for member in blend.members_:
        assert f"{member.name} {member.weight:.1%} {member.rounds}" in page.text
        assert f"{member.name}: round {member.rounds}" in page.labels
    assert f"town category, 2 levels Oslo · Rome {X.town.isna().mean():.1%}" in page.text
    assert {"truth", "importance", "Oslo", "(missing)", "predicted price"} <= set(page.labels)
    assert "gives the target away" not in page.text


def test_a_shuffled_training_table_in_float32_is_recognised(blend, fitted):
    X, y = houses()
    order = np.random.default_rng(0).permutation(len(y))
    rows = scored(blend, X.iloc[order].astype({"area": np.float32}), y.iloc[order])
    assert rows.out_of_fold
    assert_allclose(rmse(rows), metrics.root_mean_squared_error(y, fitted.oof_prediction_))


def test_new_rows_of_the_same_number_are_predicted(blend):
    X, y = houses(seed=1)
    rows = scored(blend, X, y)
    assert not rows.out_of_fold and "training rows is unknown" in rows.about
    assert_allclose(rmse(rows), metrics.root_mean_squared_error(y, blend.predict(X)))


def test_a_part_of_the_training_table_is_not_called_new(blend, report):
    X, y = houses()
    page = report(blend, X[1:], y[1:])
    assert "Overlap with the training rows is unknown" in page.text and "new rows" not in page.text


def test_a_fit_that_held_nothing_out_says_so(report):
    page = report(regressor(n_estimators=5).fit(*houses()), *houses())
    assert "Scores on training rows" in page.text and "not held out" in page.text
    assert "no learning curve" in page.text


def test_a_warm_start_is_not_vouched_for(report):
    model = regressor(warm_start=True).fit(*houses()).fit(*houses(seed=1))
    assert "If an earlier fit saw these rows, the scores are not held out" in report(model, *houses()).text


def test_only_the_rows_that_were_held_out_are_scored():
    X, y = houses(1000)
    model = regressor(cv=[(np.arange(700), np.arange(700, 1000))]).fit(X, y)
    rows = scored(model, X, y)
    assert "300 of the 1,000 training rows" in rows.about
    assert_allclose(rmse(rows), metrics.root_mean_squared_error(y[700:], model.oof_prediction_[700:]))


def test_case_24_rows_of_weight_zero_are_absent():
    X, y = houses()
    weight = np.arange(300) % 3
    model = regressor().fit(X, y.where(weight > 0), weight)
    rows = scored(model, X, y.where(weight > 0), weight)
    kept = weight > 0
    expected = metrics.root_mean_squared_error(
        y[kept], model.oof_prediction_[kept], sample_weight=weight[kept]
    )
    assert rows.out_of_fold and rows.evaluation.rows == 200
    assert_allclose(rmse(rows), expected)


def test_an_eval_set_is_not_called_untouched():
    model = regressor().fit(*houses(), eval_set=houses(seed=1))
    assert "eval_set" in scored(model, *houses(seed=1)).about
    assert scored(model, *houses()).subject == "training rows"


def test_a_model_alone_or_without_targets(blend, report):
    alone, unlabelled = report(blend), report(blend, houses()[0])
    for page in alone, unlabelled:
        assert "these are the fit's scores" in page.text and "RMSE" in page.text
        assert {"held-out loss", "importance", "truth"} <= set(page.labels)
    assert "Effects" in unlabelled.text and "Effects" not in alone.text


@pytest.mark.parametrize("classes", [2, 3])
def test_class_scores_and_confusion(classes, report):
    def labelled(seed):
        X, y = houses(seed=seed)
        return X, np.array(["a", "b", "c"])[np.digitize(y, [4.5, 5.5][: classes - 1])]

    model, (X, y), weight = classifier().fit(*labelled(0)), labelled(1), 1 + np.arange(300) % 4
    page, chances = report(model, X, y, sample_weight=weight), model.predict_proba(X)
    assert_allclose(
        page.numbers("Log loss")[0], metrics.log_loss(y, chances, sample_weight=weight), rtol=1e-3
    )
    assert_allclose(page.numbers("Accuracy")[0], model.score(X, y, weight), rtol=1e-3)
    assert_allclose(
        [page.numbers(name) for name in model.classes_], metrics.confusion_matrix(y, model.predict(X))
    )
    assert "observed share" in page.labels and ("ROC AUC" in page.text) == (classes == 2)


def test_quantiles_and_their_coverage(report):
    model, (X, y) = regressor(loss="quantile", quantile=[0.1, 0.9]).fit(*houses()), houses(seed=1)
    page, high = report(model, X, y), model.predict(X)[:, 1]
    assert_allclose(
        page.numbers("Pinball loss at 0.9")[0], metrics.mean_pinball_loss(y, high, alpha=0.9), 1e-3
    )
    assert ["0.9", f"{(y <= high).mean():.1%}"] in [row[:2] for row in page.rows]


def test_a_deviance_with_an_offset(report):
    (X, y), offset = houses(), np.linspace(0, 1, 300)
    model = regressor(loss="poisson").fit(X, y, offset=offset)
    expected = metrics.mean_poisson_deviance(y, model.oof_prediction_)
    assert_allclose(report(model, X, y, offset=offset).numbers("Poisson deviance")[0], expected, rtol=1e-3)
    with pytest.raises(ValueError, match="fitted with an offset"):
        report(model, X, y)


@pytest.mark.parametrize("make, score", [(regressor, "MAE"), (classifier, "Accuracy")])
def test_several_targets(make, score, report):
    X, y = houses()
    Y = pd.DataFrame({"dear": y > 5, "large": X.area > 2}).astype(int)
    model = make().fit(X, Y)
    guess = model.oof_prediction_[:, 0]
    expected = np.abs(guess - Y.dear).mean() if make is regressor else ((guess > 0.5) == Y.dear).mean()
    page = report(model, X, Y)
    assert_allclose(page.numbers(f"{score} of dear")[0], expected, rtol=1e-3)
    assert "'area' all but gives the target away" in page.text


def test_effects_are_partial_dependence():
    X, y = houses(150)
    model = regressor(n_estimators=20).fit(X, y)
    area, town = strongest_effects(model, Table.read(model, X, y, None, None))
    expected = partial_dependence(model, X, ["area"], custom_values={"area": area.grid}, method="brute")
    assert_allclose(area.means.T, expected["average"])
    with pytest.warns(sw.DataWarning, match="'town'"):
        means = [model.predict(X.assign(town=one)).mean() for one in ("Oslo", "Rome", None)]
    assert_allclose(town.means[:, 0], means)


NAMES = ["<script>alert(1)</script>", r"$\frac{a$ & $b$", "{{ 7 * 7 }} 東京"]
LEVELS = ["<img src=x>", "_$x^2$", '"bell\a']


@pytest.fixture(scope="module")
def odd_names(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("odd") / "report.html"
    X = pd.DataFrame(dict(zip(NAMES, [*rng.normal(size=(2, 200)), rng.choice(LEVELS, 200)], strict=True)))
    y = pd.Series(rng.choice(LEVELS, 200), name="</title><i>")
    with matplotlib.rc_context({"text.usetex": True}):
        sw.write_report(classifier(n_estimators=5).fit(X, y), X, y, path)
    return path


def test_case_9_names_and_levels_stay_text(odd_names):
    page = Page(odd_names)
    assert not page.tags & {"script", "i", "a", "link"} and "://" not in page.source
    assert all(text in page.text for text in [*NAMES, *LEVELS, "Model of </title><i>"])
    assert all(text in page.labels for text in [*NAMES, *LEVELS[:2], r'"bell\x07'])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_chromium_draws_the_page(odd_names, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1100,2400 --dump-dom"
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    files = [f"--user-data-dir={tmp_path}/profile", f"--screenshot={tmp_path}/page.png", odd_names.as_uri()]
    command = ["chromium", *flags.split(), *root, *files]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    assert "&lt;script&gt;alert(1)" in dom and "<script" not in dom
    pixels = matplotlib.image.imread(tmp_path / "page.png")[..., :3]
    for color in "C0", "C1", "C2":  # only the pictures have these
        assert (np.abs(pixels - matplotlib.colors.to_rgb(color)).max(axis=2) < 0.02).sum() > 200


def test_awkward_columns_and_targets(report):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "when": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 999, 100), "D"),
            "wait": pd.to_timedelta(rng.integers(0, 999, 100), "s"),
            "flag": rng.random(100) < 0.5,
            "huge": rng.choice([1.7e308, -np.inf, 0, 1], 100),
            "empty": np.nan,
        }
    )
    y = X.when.dt.year + X.flag + rng.normal(size=100)
    page = report(regressor(n_estimators=9).fit(X, y), X, y)
    assert f"{X.when.nsmallest(5).mean():%F} to {X.when.nlargest(5).mean():%F}" in page.text
    assert "0 to 1.7e+308" in page.text
    assert {"when", "true", "seconds"} <= set(page.labels)
    constant = regressor().fit(X, np.full(100, 7.0))
    assert report(constant, X[:5], [7.0] * 5).numbers("RMSE") == [0, 0]
    assert "All 100 training rows" in report(constant).text


def test_the_page_shows_nothing_of_one_row(report):
    X, y = houses()
    X["email"] = [f"user{at}@example.org" for at in range(300)]
    X.loc[:3, "town"] = "Atlantis"
    X.loc[7, "area"] = 987.6
    y[:4] += 9
    model = regressor(n_estimators=20, cv=2, min_samples_leaf=1).fit(X, y)
    for page in report(model), report(model, X, y):
        shown = " ".join([page.text, *page.labels])
        assert not re.search("example.org|Atlantis|987", shown)
    assert "Oslo" in shown
    area = next(
        one for one in strongest_effects(model, Table.read(model, X, y, None, None)) if one.name == "area"
    )
    assert not np.isin(area.grid, X.area).any()
    assert "nothing of fewer than 5 rows" in report(model, X[:4], y[:4]).text


def test_a_wide_sparse_matrix(report):
    X = sparse.random(200, 500, density=0.05, format="csr", random_state=0)
    y = X[:, 499].toarray()[:, 0]
    page = report(regressor().fit(X, y), X, y)
    assert "out-of-fold" in page.text and "200 strongest of 500" in page.text and "x499" in page.labels


def test_refusals_leave_the_old_file(blend, tmp_path):
    (X, y), path = houses(), tmp_path / "old.html"
    path.write_text("old")
    for arguments, message in [
        ((sw.KernelBoostRegressor(), X, y), "KernelBoostRegressor cannot have a report"),
        ((regressor(), X, y), "not fitted"),
        ((blend, None, y), "X, which is missing"),
        ((blend, X[["area"]], y), "lacks 'town'"),
        ((blend, X, y[:9]), "inconsistent numbers"),
        ((blend, X, np.c_[y, y]), "has 1 target"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            sw.write_report(*arguments, path)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = houses(200)
    X.assign(price=y, day=np.arange(200)[::-1], remark="-").to_csv(
        "houses.csv", index=False, sep=";", decimal=","
    )
    assert run("fit houses.csv -t price --time day --drop remark --threads 1".split()) == 0
    printed = float(re.search(r"RMSE +(\S+)", capsys.readouterr().out)[1])
    assert run("report houses.model houses.csv".split()) == 0
    page = Page(tmp_path / "houses.html")
    assert page.numbers("RMSE")[0] == printed and "out-of-fold" in page.text
    assert "area number, decimal comma" in page.text and "remark dropped" in page.text
    assert run("report houses.model -o alone.html --title Houses".split()) == 0
    assert "Houses StagewiseRegressor" in Page(tmp_path / "alone.html").text
    assert run("evaluate houses.model houses.csv".split()) == 0
    said = capsys.readouterr()
    assert "This is the training table" in said.err and "Out of fold" in said.out
    assert float(re.search(r"RMSE +(\S+)", said.out)[1]) == printed
    assert run("report houses.model houses.csv -o houses.csv".split()) == 1
