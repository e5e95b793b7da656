import re

import numpy as np
import pandas as pd
import pytest

import stagewise as sw

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"<built>": RANDOM.integers(1990, 2020, 600), "income": RANDOM.uniform(5e3, 9e3, 600)})
SCORE = (X["<built>"] - 2005) / 8


@pytest.fixture
def page(tmp_path):
    def write(model, *table):
        sw.write_report(model, *table, path=tmp_path / "report.html")
        return (tmp_path / "report.html").read_text("utf-8")

    return write


def test_findings_and_drivers_come_first_and_the_blend_last(page):
    y = np.where(RANDOM.logistic(size=600) < SCORE - 3, "<yes>", "<no>")
    model = sw.GradientBoostingClassifier(n_estimators=10, max_depth=1, cv=2, threshold=0.2, n_jobs=1)
    html = page(model.fit(X, y), X, y)
    sections = re.findall(r'<section id="(\w+)"', html)
    assert sections == ["findings", "importances", "effects", "scores", "decisions", "columns", "fit"]
    findings = html.split("</section>")[0]
    assert re.search(r"depends most on\s+<b><bdi>&lt;built&gt;", findings)
    assert "predicts &lt;yes&gt; where its probability is above 0.2." in findings
    assert "Alert rate for &lt;yes&gt;" in html and "Precision against recall" in html
    assert "<yes>" not in html
    assert re.search(r">199\d to 201\d<", html) and re.search(r">5,\d{3} to 8,\d{3}<", html)


def test_counts_get_their_total_without_the_table(page):
    y = RANDOM.poisson(np.exp(SCORE - 1))
    model = sw.GradientBoostingRegressor(loss="poisson", n_estimators=10, cv=2, n_jobs=1).fit(X, y)
    total = f"<th>All</th><td>600</td><td>{y.sum()}</td><td>{model.oof_prediction_.sum():.4g}</td>"
    assert total in page(model)
