"""`stagewise density`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from stagewise.cli.curves import MOST_GRID, Bandwidth, CurveJob, Output, Picture
from stagewise.cli.flags import Data, column
from stagewise.cli.terminal import tell
from stagewise.io.options import ReadOptions

if TYPE_CHECKING:
    from stagewise.estimators.density import BoostedDensity

_MARGIN = 2  # bandwidths beyond the cdf's ends, since the pdf has longer tails


def command(
    data: Data,
    options: ReadOptions,
    x: Annotated[str | None, column("The values.", "--x", "-x", "--column")] = None,
    weight: Annotated[str | None, column("The rows' weights.", "--weight")] = None,
    output: Output = None,
    picture: Picture = None,
    lower: Annotated[float | None, typer.Option(help="No value can lie below this.")] = None,
    upper: Annotated[float | None, typer.Option(help="No value can lie above this.")] = None,
    bandwidth: Bandwidth = None,
    rounds: Annotated[int | None, typer.Option(help="The number of fits; 1 is no boosting.")] = None,
    points: Annotated[
        int | None, typer.Option(min=2, max=MOST_GRID, help="Write this many equispaced points.")
    ] = None,
) -> None:
    """Estimate the density and the distribution function of a column, and write them on a grid."""

    from stagewise.estimators.density import BoostedDensity

    job = CurveJob(data, options, output, picture)
    weight = None if weight is None else job.pick("--weight", weight, False)
    name = job.pick("--x", x, False, [weight])
    columns = {one: job.numbers(one) for one in filter(None, (name, weight))}
    used = job.complete(columns)
    values = columns[name][used]
    weights = None if weight is None else columns[weight][used]
    model = BoostedDensity(
        "auto" if bandwidth is None else bandwidth,
        "auto" if rounds is None else rounds,
        bounds=(lower, upper),
    ).fit(values, sample_weight=weights)
    tell(
        f"Estimated the density of {name!r} from {len(values):,} values. "
        f"The best single fit has bandwidth {model.bandwidth_:.4g} and {model.n_estimators_} round(s)."
    )
    grid = _grid(model, points)
    shown = values if weights is None else None  # a histogram would ignore the weights

    def panel(kind: str) -> Any:
        from stagewise.report import plots

        return lambda ax: getattr(plots, kind)(model, shown, ax=ax).set_xlabel(name)

    results = [(name, grid), ("pdf", model.pdf(grid)), ("cdf", model.cdf(grid))]
    job.finish(None, results, panel("density"), panel("cdf"))


def _grid(model: "BoostedDensity", points: int | None) -> Any:
    """Equispaced over nearly all the mass; if that would step over a peak, the estimate's own knots."""
    import numpy as np

    x = model.density_.x
    low, high = model.ppf([1e-4, 1 - 1e-4])
    margin = _MARGIN * model.bandwidth_
    lower, upper = model.bounds
    low = low - margin if lower is None else lower
    high = high + margin if upper is None else upper
    knots = x[(low <= x) & (x <= high)]
    needed = 8 * (high - low) / model.bandwidth_
    if points is None and needed > 10_000:
        return knots
    return np.linspace(low, high, points or max(512, int(needed)))
