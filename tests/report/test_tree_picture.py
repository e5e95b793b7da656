from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import stagewise as sw


def texts(column, y, **settings):
    model = sw.GradientBoostingRegressor(n_estimators=1, max_depth=1, learning_rate=1)
    ax = Figure((5, 2), 40).subplots()
    assert sw.plots.plot_tree(model.fit(pd.DataFrame(column), y), ax=ax, **settings) is ax
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize(
    "values, condition",
    [
        ([1.0, np.nan, 2.0, 3.0], "≤ 1.5 or missing"),
        ([1.0, 2.0, np.nan, np.nan], "is not missing"),
        ([20240300, 20240300, 20240301, 20240301], "≤ 20240300.5"),
        ([False, False, True, True], "is false"),
        ([r"$\x$", r"$\x$", None, None], r"in {$\x$}"),
        (pd.to_datetime(["2020-01-01"] * 2 + ["2020-01-02"] * 2), "≤ 2020-01-01 12:00:00"),
    ],
)
def test_a_split_reads_in_the_users_terms(values, condition):
    shown = texts({r"$\bad$": values}, [0.0, 0, 2, 2])
    assert shown[:2] == ["-1  (50.0%)", "+1  (50.0%)"]
    assert shown[-1].startswith(f"$\\bad$\n{condition}")


def test_a_tree_with_no_split_is_one_box():
    assert texts({"x": [1, 2, 3]}, [5.0, 5, 5]) == ["+0  (100.0%)"]


@pytest.fixture(scope="module")
def deep():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    return sw.GradientBoostingRegressor(n_estimators=2, max_depth=10).fit(X, X.sum(axis=1))


def test_a_deep_tree_is_cut_and_no_boxes_overlap(deep):
    ax = sw.plots.plot_tree(deep, 1, max_depth=3)
    ax.figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts if text.get_bbox_patch()]
    pyplot.close(ax.figure)
    assert len(boxes) == 15 and sum(text.get_text().endswith("…") for text in ax.texts) == 8
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_bad_calls_are_named(deep):
    with pytest.raises(ValueError, match="Lower max_depth"):
        sw.plots.plot_tree(deep, max_depth=10)
    with pytest.raises(ValueError, match="tree must be"):
        sw.plots.plot_tree(deep, 2)
    with pytest.raises(TypeError, match="no tree to draw"):
        sw.plots.plot_tree(sw.KernelBoostRegressor())
