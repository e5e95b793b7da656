"""`stagewise smooth`."""

from typing import Annotated, Any

import typer

from stagewise.cli.curves import Bandwidth, CurveJob, Output, Picture
from stagewise.cli.flags import Data, column
from stagewise.cli.terminal import tell
from stagewise.io.options import ReadOptions


def command(
    data: Data,
    options: ReadOptions,
    x: Annotated[str | None, column("The numbers or dates to smooth over.", "--x", "-x")] = None,
    y: Annotated[str | None, column("The response.", "--y", "-y", "--target")] = None,
    weight: Annotated[str | None, column("The rows' weights.", "--weight")] = None,
    output: Output = None,
    picture: Picture = None,
    bandwidth: Bandwidth = None,
    rounds: Annotated[int | None, typer.Option(help="The number of fits; 1 is no boosting.")] = None,
    degree: Annotated[int, typer.Option(help="The degree of the local polynomial, from 0 to 3.")] = 0,
    kernel: Annotated[
        str, typer.Option(metavar="gaussian|laplace|triangular", help="The kernel.")
    ] = "gaussian",
    criterion: Annotated[
        str, typer.Option(metavar="aicc|gcv|cv|blocked", help="Use blocked if the errors are correlated.")
    ] = "aicc",
    coverage: Annotated[float, typer.Option(help="Of the pointwise confidence band.")] = 0.95,
) -> None:
    """Smooth one column over another, and write the curve and its confidence band for each row."""
    import numpy as np

    from stagewise.estimators.kernel import KernelBoostRegressor

    job = CurveJob(data, options, output, picture)
    weight = None if weight is None else job.pick("--weight", weight, False)
    x, y = job.pair(x, y, weight)
    columns = {name: job.numbers(name) for name in filter(None, (x, y, weight))}
    used = job.complete(columns)
    placed = ~np.isnan(columns[x])
    X = job.table.select([x])
    model = KernelBoostRegressor(
        "auto" if bandwidth is None else bandwidth,
        "auto" if rounds is None else rounds,
        degree=degree,
        kernel=kernel,
        criterion=criterion,
    )
    model.fit(X.filter(used), columns[y][used], None if weight is None else columns[weight][used])
    results = np.full((3, len(X)), np.nan)
    results[1:, placed] = model.confidence_band(X.filter(placed), coverage).T
    results[0, placed] = model.predict(X.filter(placed))
    tell(
        f"Smoothed {y!r} over {x!r} in {used.sum():,} rows, with {model.df_:.1f} degrees of freedom. "
        f"The best single fit has bandwidth {model.bandwidth_:.4g} and {model.n_estimators_} round(s)."
    )
    if criterion != "blocked" and bandwidth is None and model.df_ > 2 * used.sum() ** 0.5:
        tell("Note: the curve follows fine detail. If that is correlated noise, pass --criterion blocked.")

    def draw(ax: Any) -> None:
        from stagewise.report import plots

        plots.smooth(model, X.filter(used), columns[y][used], coverage=coverage, ax=ax).set_ylabel(y)

    kept = job.table.select(list(dict.fromkeys([x, y])))
    job.finish(kept, zip(("smooth", "lower", "upper"), results, strict=True), draw)
