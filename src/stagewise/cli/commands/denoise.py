"""`stagewise denoise`."""

from typing import Annotated, Any

import typer

from stagewise.cli.curves import CurveJob, Output, Picture
from stagewise.cli.flags import Data, column
from stagewise.cli.terminal import tell
from stagewise.io.options import ReadOptions


def command(
    data: Data,
    options: ReadOptions,
    y: Annotated[str | None, column("The signal.", "--y", "-y", "--column")] = None,
    x: Annotated[
        str | None, column("Its positions or times. Without one, rows are in order.", "--x", "-x")
    ] = None,
    output: Output = None,
    picture: Picture = None,
    basis: Annotated[str, typer.Option(help="An orthogonal wavelet, or cosine.")] = "sym8",
    sigma: Annotated[float | None, typer.Option(help="The noise's deviation, if it is known.")] = None,
    noise: Annotated[str, typer.Option(metavar="median|jiang", help="How to estimate it.")] = "median",
    rounds: Annotated[int | None, typer.Option(help="Stop after this many rounds instead.")] = None,
    levels: Annotated[int | None, typer.Option(help="The depth of the wavelet transform.")] = None,
    shifts: Annotated[bool, typer.Option(help="Average over every shift of the wavelets.")] = True,
) -> None:
    """Remove white noise from an evenly sampled signal, and write the result for each row."""
    import numpy as np

    from stagewise.estimators.denoising import denoise
    from stagewise.smoothing.denoiser import Denoiser
    from stagewise.tables.schema import as_vector

    job = CurveJob(data, options, output, picture)
    x, y = _columns(job, x, y)
    columns = {name: job.numbers(name) for name in filter(None, (x, y))}
    for name, values in columns.items():
        if np.isnan(values).any():
            row = np.isnan(values).argmax() + 1
            raise ValueError(f"Column {name!r} is missing in row {row:,}. `stagewise smooth` allows gaps.")
    order = np.arange(len(job.table)) if x is None else np.argsort(columns[x], kind="stable")
    if x is not None and len(steps := np.diff(columns[x][order])) and np.ptp(steps) > 0.5 * np.median(steps):
        tell(f"Note: {x!r} is not evenly spaced, but is taken to be. `stagewise smooth` uses the spacing.")
    signal = columns[y][order]
    clean = np.empty(len(order))
    settings: dict[str, Any] = {"sigma": sigma, "noise": noise, "n_estimators": rounds, "levels": levels}
    clean[order] = denoise(signal, basis, **settings, translation_invariant=shifts)
    level = Denoiser(basis, **settings).noise_level(signal)
    tell(f"Denoised {len(signal):,} values of {y!r}. The noise's deviation is {level:.4g}.")

    def draw(ax: Any) -> None:
        from stagewise.report import plots

        plots.denoised(signal, clean[order], x=None if x is None else as_vector(job.table[x])[order], ax=ax)
        ax.set(xlabel=x or "sample", ylabel=y)

    job.finish(job.table.select(list(columns)), [("denoised", clean)], draw)


def _columns(job: CurveJob, x: str | None, y: str | None) -> tuple[str | None, str]:
    """Rows are sorted by another column only if it is named, is called x, or holds the only times."""
    usable = job.usable(True)
    if x is None and y is None and len(usable) == 1:
        return None, job.pick("--y", None, False)
    if x is not None or "x" in (name.casefold() for name in usable if name != y):
        return job.pair(x, y)
    y = job.pair(None, None)[1] if y is None and len(usable) == 2 else job.pick("--y", y, False)
    others = job.usable(True, [y])
    times = [name for name in others if name not in job.usable(False)]
    if len(times) == 1:
        return times[0], y
    steps = job.numbers(others[0]) if len(others) == 1 else None
    return others[0] if steps is not None and (steps[1:] > steps[:-1]).all() else None, y
