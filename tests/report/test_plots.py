import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_regression
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import mean_squared_error

import stagewise as sw

X, Y = make_regression(120, 3, noise=60, random_state=0)
SPLIT = X[:80], Y[:80], X[80:], Y[80:]


@pytest.fixture
def ax():
    axes = Figure((3, 2), 40).subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), format="raw")


@pytest.mark.parametrize("metric", [None, mean_squared_error])
def test_learning_curves_mark_the_best_test_round(ax, metric):
    model = GradientBoostingRegressor(n_estimators=20, learning_rate=0.5, random_state=0).fit(*SPLIT[:2])
    assert sw.plots.learning_curves(model, *SPLIT, metric=metric, ax=ax) is ax
    errors = [mean_squared_error(Y[80:], stage) for stage in model.staged_predict(X[80:])]
    assert ax.lines[2].get_xdata()[0] == np.argmin(errors) + 1 < 20


def test_learning_rates_draw_a_curve_for_each_setting(ax):
    sw.plots.learning_rates(GradientBoostingRegressor(), *SPLIT, settings=[(0.5, 5), (0.1, 12)], ax=ax)
    assert [len(line.get_xdata()) for line in ax.lines] == [5, 12]


def test_prediction_and_residuals(ax):
    sw.plots.prediction(pd.Series([1, 2]), [2, 5], ax=ax)
    sw.plots.residuals([1, 2], [2, 5], ax=ax)
    assert [dots.get_offsets().tolist() for dots in ax.collections] == [[[1, 2], [2, 5]], [[2, -1], [5, -3]]]
    with pytest.raises(ValueError, match="different lengths"):
        sw.plots.prediction([1, 2], [1], ax=ax)


def test_a_smooth_over_dates_with_an_awkward_name(ax):
    frame = pd.DataFrame({"$_{day$": pd.date_range("2020", periods=120)})
    model = sw.KernelBoostRegressor().fit(frame, Y)
    sw.plots.smooth(model, frame, Y, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata()[[0, -1]], model.predict(frame)[[0, -1]])
    assert ax.get_xlabel() == "$_{day$"


@pytest.mark.parametrize(("plot", "method"), [("density", "pdf"), ("cdf", "cdf")])
@pytest.mark.parametrize("x", [None, Y, Y // 50])
def test_density_and_cdf(ax, plot, method, x):
    model = sw.BoostedDensity().fit(Y if x is None else x)
    grid, values = getattr(sw.plots, plot)(model, x, ax=ax).lines[-1].get_data()
    np.testing.assert_array_equal(values, getattr(model, method)(grid))
    assert np.ptp(model.cdf(grid)) > 0.98


def test_denoised_signals_and_images(ax):
    np.testing.assert_array_equal(sw.plots.denoised(Y, Y / 2, ax=ax).lines[1].get_ydata(), Y / 2)
    image = Y.reshape(10, 12)
    assert sw.plots.denoised(image, image, ax=ax).images[0].get_array().shape == (10, 24)


def test_importances_put_the_largest_on_top(ax):
    sw.plots.importances([0.3, 0.1, 0.6], names=["a", "b", "$c_{$"], top=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "$c_{$"]
