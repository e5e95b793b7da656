"""A course page's comparison of AdaBoost and gradient boosting, with the calls that it makes to scikit-learn.

python examples/course_page.py [--plot FILE]
"""

import argparse

import numpy as np
from sklearn.datasets import make_regression
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor

from stagewise import AdaBoostRegressor, GradientBoostingRegressor, plots

X, y = make_regression(n_samples=300, n_features=10, n_informative=6, noise=25, random_state=42)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=42)
CONFIGS = [(0.5, 50), (0.1, 200), (0.05, 400), (0.01, 1000)]


def scores(model):
    error = root_mean_squared_error(y_test, model.predict(X_test))
    return model.score(X_train, y_train), model.score(X_test, y_test), error


def compared_models():
    ada = AdaBoostRegressor(
        estimator=DecisionTreeRegressor(max_depth=3), n_estimators=100, learning_rate=0.1, random_state=42
    )
    gb = GradientBoostingRegressor(n_estimators=200, learning_rate=0.05, max_depth=3, random_state=42)
    return {"AdaBoost": ada.fit(X_train, y_train), "Gradient Boosting": gb.fit(X_train, y_train)}


def shrinkage_table():
    table = {}
    for lr, n in CONFIGS:
        model = GradientBoostingRegressor(n_estimators=n, learning_rate=lr, max_depth=3, random_state=42)
        table[lr, n] = scores(model.fit(X_train, y_train))
    return table


def the_pages_recipe(tolerance, rounds=100):
    """The test R² of AdaBoost as the page's formulas give it. This is not what scikit-learn or we run."""
    weight, total = np.full(len(y_train), 1 / len(y_train)), np.zeros(len(y_test))
    for _ in range(rounds):
        tree = DecisionTreeRegressor(max_depth=3, random_state=42).fit(X_train, y_train, weight)
        hard = np.abs(tree.predict(X_train) - y_train) > tolerance
        error = np.clip(weight[hard].sum(), 1e-10, 1 - 1e-10)
        alpha = np.log((1 - error) / error) / 2
        total += alpha * tree.predict(X_test)
        weight *= np.exp(np.where(hard, alpha, -alpha))
        weight /= weight.sum()
    return r2_score(y_test, total)


def draw(path, models):
    from matplotlib.figure import Figure

    figure = Figure((15, 8), layout="constrained")
    top, bottom = figure.subplots(2, 3)
    for (name, model), curves, scatter in zip(models.items(), top, bottom, strict=False):
        plots.learning_curves(model, X_train, y_train, X_test, y_test, ax=curves).set_title(name)
        plots.prediction(y_test, model.predict(X_test), ax=scatter)
        scatter.set_title(f"{name} (R² = {model.score(X_test, y_test):.3f})")
    gb = models["Gradient Boosting"]
    plots.learning_rates(gb, X_train, y_train, X_test, y_test, settings=CONFIGS, ax=top[2])
    top[2].set_title("Learning rate against rounds")
    plots.importances(gb, ax=bottom[2]).set_title("Gradient Boosting")
    figure.savefig(path)


def main(plot=None):
    models, by_rate = compared_models(), shrinkage_table()
    by_model = {name: scores(model) for name, model in models.items()}
    for name, (train, test, error) in by_model.items():
        print(f"{name:<22}  Train R²={train:.3f}  Test R²={test:.3f}  RMSE={error:.1f}")
    print("\nlearning_rate  n_estimators  Train R²  Test R²")
    for (lr, n), (train, test, _) in by_rate.items():
        print(f"{lr:>13.2f}  {n:>12}  {train:>8.3f}  {test:>7.3f}")
    by_tolerance = {tolerance: the_pages_recipe(tolerance) for tolerance in (10, 50, 100, 200)}
    print("\nThe page's own formulas for AdaBoost")
    for tolerance, test in by_tolerance.items():
        print(f"  tolerance {tolerance:>3}  Test R²={test:.2f}")
    if plot:
        draw(plot, models)
    return by_model, by_rate, by_tolerance


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot")
    main(**vars(parser.parse_args()))
