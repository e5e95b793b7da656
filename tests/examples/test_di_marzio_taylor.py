import runpy
from pathlib import Path

import pytest


def test_the_three_findings(tmp_path):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "di_marzio_taylor.py"))["main"]
    orders, by_bandwidth, by_learner = main(4, tmp_path / "picture.png")
    assert orders == pytest.approx({1: 2, 2: 4, 3: 6}, abs=0.2)
    assert max(by_bandwidth["boosted"]) < 0.25 * max(by_bandwidth["one fit"])
    assert by_learner["boosted kernel"] < 0.7 * by_learner["boosted stumps"]
    assert by_learner["boosted kernel"] < 1.1 * by_learner["penalised splines"]
    assert (tmp_path / "picture.png").exists()
