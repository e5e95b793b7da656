"""Ranking from the command line."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import ndcg_score

import stagewise as sw
from stagewise.io import spool
from stagewise.io.files import read_table


def searches(seed, rows=240):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)).round(2), columns=["f1", "f2", "f3"])
    table["search"] = [f"search {number}" for number in random.permutation(rows) // 12]
    table["grade"] = np.digitize(table.f1 + random.normal(size=rows) / 2, [0, 1])
    return table


def write_letor(table, path):
    queries = table.search.str[7:].astype(int).tolist()
    dump_svmlight_file(
        np.array(table.filter(like="f")),
        table.grade.tolist(),
        path,
        zero_based=False,
        query_id=queries,
        comment="a",
    )


def test_fit_predict_evaluate_and_report(command, monkeypatch):
    training = searches(0)
    new = searches(1)
    training.to_csv("train.csv", index=False)
    new.to_csv("new.csv", index=False)
    printed = command("fit train.csv --target grade --query search --cutoff 5 --threads 1")
    assert "Task: ranking" in printed and "lambdarank" in printed and "Out of fold" in printed

    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    monkeypatch.setattr("stagewise.cli.answers._OUTPUT_CELLS", 50)  # so that queries span batches
    command("predict train.model new.csv -o out.csv")
    found = pd.read_csv("out.csv")
    assert list(found) == ["score", "rank"]
    np.testing.assert_allclose(
        found.score, sw.load("train.model").predict(new[["f1", "f2", "f3"]]), atol=1e-6
    )
    np.testing.assert_array_equal(
        found["rank"], found.score.groupby(new.search).rank("first", ascending=False)
    )

    queries = new.assign(score=found.score).groupby("search")
    expected = np.mean([ndcg_score([2**one.grade - 1], [one.score], k=5) for _, one in queries])
    words = command("evaluate train.model new.csv").split()
    assert float(words[words.index("NDCG@5") + 1]) == pytest.approx(expected, abs=1e-3)
    assert "MAP" in words and "MRR" in words

    command("report train.model new.csv")
    page = Path("train.html").read_text()
    assert "NDCG@5" in page and "Relevance against score" in page and "search 1" not in page


def test_a_model_from_python_is_told_its_queries(command):
    table = searches(0)
    model = sw.GradientBoostingRanker(n_estimators=5).fit(table[["f1"]], table.grade, groups=table.search)
    model.save("m.model")
    table.assign(search=table.search.mask(table.index == 0)).to_csv("new.csv", index=False)
    assert "no ranks" in command("predict m.model new.csv -o out.csv")
    command("predict m.model new.csv --query search --keep search -o out.csv")
    found = pd.read_csv("out.csv")
    assert list(found) == ["search", "score", "rank"]
    assert found["rank"].isna().tolist() == (table.index == 0).tolist()
    assert "Pass --query" in command("evaluate m.model new.csv -t grade", status=1)
    assert "query column 'search' is missing" in command(
        "evaluate m.model new.csv -t grade --query search", status=1
    )


def test_letor_files_are_fitted_and_validated_on(command):
    write_letor(searches(0), "train.txt")
    write_letor(searches(1).assign(f3=0.0), "vali.txt")  # so this file never mentions feature 3
    printed = command("fit train.txt -t label --query qid --validation vali.txt --scoring map --threads 1")
    assert "Validation (240 rows)" in printed and "MRR" in printed
    command("predict train.model vali.txt -o out.csv")
    expected = sw.load("train.model").predict(searches(1)[["f1", "f2"]].assign(f3=0.0))
    np.testing.assert_allclose(pd.read_csv("out.csv").score, expected, atol=1e-6)


def test_letor_rows_are_read_as_written(tmp_path):
    path = tmp_path / "rows.dat.gz"
    path.write_bytes(gzip.compress(b"2 qid:10 1:0.5 3:-1 #docid = A, inc = 1\r\n\r\n0 qid:7 3:2e3\r\n"))
    assert read_table(path).to_pydict() == {"label": [2, 0], "qid": [10, 7], "f1": [0.5, 0], "f3": [-1, 2000]}
    for line, message in (b"1 1:4", "no qid"), (b"1 qid:1 1:x", "not in the LETOR format"):
        path.write_bytes(gzip.compress(b"2 qid:10 1:0.5\n" + line))
        with pytest.raises(ValueError, match=message):
            read_table(path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--task ranking", "--query"),
        ("--query grade", "column of its own"),
        ("--query search --group f1", "--query decides the folds"),
        ("--query search --loss poisson", "is for ranking"),
        ("--query search --scoring r2", "ndcg"),
        ("--query search --additive", "no additive ranker"),
    ],
)
def test_flags_that_do_not_suit_ranking_are_refused(command, flags, message):
    searches(0).to_csv("train.csv", index=False)
    assert message in command(f"fit train.csv -t grade {flags}", status=1)
