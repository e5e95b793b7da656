"""Which bandwidths to try, and on which nodes, for one feature and for several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stagewise.learners.kernels.anchors import REACH
from stagewise.learners.kernels.family import MOST_EXACT, Family
from stagewise.learners.kernels.nodes import MOST_UNBINNED, KernelNodes
from stagewise.learners.kernels.smoothers import DEVIATIONS
from stagewise.runtime.arrays import Array
from stagewise.smoothing.curve_search import CurveSearch

_STEP = 0.01 ** (1 / 23)  # 24 bandwidths from 0.5 to 0.005 of the range
_USUAL_SPAN = 201  # bandwidths that the data may span in the first search
_LONGEST_SPAN = 1600  # and in the finer one, where a fit already takes seconds
_MOST_SEARCHED = 1000  # nodes of an exact smoother whose bandwidth is searched
_LANDMARKS = 500  # a fit takes time in their square for each row
_MOST_STRETCHED = 512  # features: judging each one takes time in the square of their number


@dataclass(frozen=True)
class CurveData:
    """Rows, as features and `moments`, and what the user has settled. A fold is training and held rows."""

    X: Array
    values: Array
    family: Family
    rounds: Array
    criterion: str
    folds: Sequence[tuple[Array, Array]]

    @property
    def weight(self) -> Array:
        return self.values[1]

    def search(self, reduce: Callable[[Array, Array], KernelNodes]) -> CurveSearch:
        def part(rows: Array) -> KernelNodes:
            return reduce(self.X[rows], self.values.take(rows, axis=1))

        folds = [(part(train), part(held)) for train, held in self.folds]
        return CurveSearch(self.family, reduce(self.X, self.values), self.rounds, self.criterion, folds)


class _Line:
    """The layout of one feature's values."""

    def __init__(self, curve: CurveData) -> None:
        self.curve = curve
        self.ordered = np.sort(curve.X[:, 0])
        self.range = float(self.ordered[-1] - self.ordered[0])
        gaps = np.diff(self.ordered)
        gaps = gaps[gaps > 0]
        cut = max(len(gaps) - 512, 0)
        gaps = np.partition(gaps, cut) if cut else gaps
        self.wide_gaps = gaps[cut:]
        self.rest = float(gaps[:cut].sum())
        self.finest = 0.25 * float(np.median(gaps[:: 1 + len(gaps) // 4096])) if len(gaps) else math.inf

    def span(self, bandwidth: float) -> float:
        """How many bandwidths the data span, counting a wide gap as the anchors do."""
        return (self.rest + float(np.minimum(self.wide_gaps, 2 * REACH * bandwidth).sum())) / bandwidth

    def ladder(self, top: float, step: float, span: float) -> list[float]:
        """Bandwidths that fall from `top` by the factor `step`, until the data span too many of them."""
        found = [top]
        while (next_one := found[-1] * step) >= self.finest and self.span(next_one) <= span:
            found.append(next_one)
        # Far outliers make a long ladder, whose upper part changes little.
        return found[: -32 : 1 + len(found) // 32] + found[-32:]

    def search(self, spacing: float, most_exact: int) -> CurveSearch:
        """An empty search on the distinct values or, if those are too many, on bins this far apart."""

        def reduce(X: Array, values: Array) -> KernelNodes:
            ordered = self.ordered if X is self.curve.X else np.sort(X[:, 0])
            if self.curve.family.kernel == "gaussian":
                return KernelNodes.on_line(X[:, 0], ordered, values, spacing, MOST_UNBINNED)
            coarser = spacing
            nodes = KernelNodes.on_line(X[:, 0], ordered, values, coarser, most_exact)
            while len(nodes.x) > most_exact:
                coarser *= max(1.1, len(nodes.x) / most_exact)
                nodes = KernelNodes.on_line(X[:, 0], ordered, values, coarser, most_exact)
            return nodes

        return self.curve.search(reduce)


def search_line(curve: CurveData, bandwidth: float | None) -> CurveSearch:
    """Try the given bandwidth, or the usual ones and then finer ones for as long as they gain."""
    line = _Line(curve)
    unit = 1 / DEVIATIONS[curve.family.kernel]
    if bandwidth is not None or line.range == 0:
        bandwidth = bandwidth or 1.0
        search = line.search(min(bandwidth / 128, line.range / 512 or 1.0), MOST_EXACT // 2)
        search.add(bandwidth)
        return search
    ladder = line.ladder(line.range / 2, _STEP, _USUAL_SPAN)
    search = line.search(ladder[-1] / 20, _MOST_SEARCHED // 2)
    for rung in ladder:
        search.add(rung * unit)
    finer = line.ladder(ladder[-1], 0.6, _LONGEST_SPAN)[1:]
    if not (finer and curve.family.kernel == "gaussian" and search.wants_detail(2)):
        return search
    if len(curve.X) > MOST_UNBINNED:  # scores compare only on the same nodes
        search = line.search(finer[-1] / 20, 0)
        for rung in ladder[(len(ladder) - 1) % 2 :: 2]:
            search.add(rung)
    for rung in finer:
        search.add(rung)
        if not search.wants_detail(1):
            break
    return search


def _spread_rows(X: Array, count: int) -> Array:
    """Up to `count` distinct rows that lie far apart."""
    from sklearn.cluster import kmeans_plusplus

    sample = np.unique(X[np.random.default_rng(0).permutation(len(X))[: 8 * count]], axis=0)
    if len(sample) <= count:
        return sample
    return kmeans_plusplus(sample, count, random_state=0, n_local_trials=1)[0]


def _space_search(curve: CurveData, most_exact: int) -> CurveSearch:
    """Exact on few rows. On more, through landmarks, or where those do not apply, on clusters of rows."""
    from sklearn.metrics import pairwise_distances_argmin

    family = curve.family
    if len(curve.X) <= most_exact:
        return curve.search(KernelNodes)
    if family.kernel == "gaussian" and family.degree == 0:
        family = replace(family, landmarks=_spread_rows(curve.X, _LANDMARKS))
        return replace(curve, family=family).search(KernelNodes)
    centres = _spread_rows(curve.X, _MOST_SEARCHED)
    return curve.search(
        lambda X, values: KernelNodes.pooled(X, values, pairwise_distances_argmin(X, centres))
    )


def _descend(search: CurveSearch, top: float) -> CurveSearch:
    """Narrow the bandwidth from `top` until two steps have brought no gain."""
    for step in range(16):
        search.add(top * 0.7**step / DEVIATIONS[search.family.kernel])
        if len(search.trials) - 1 - search.best()[0] >= 2 and step >= 3:
            break
    return search


def _relevance(search: CurveSearch, X: Array) -> Array:
    """For each feature, how much the fit moves when it takes another row's value, to a power that hedges."""
    smooth = search.smooth(search.weights(False))
    sample = X[:: 1 + len(X) // min(256, 2**14 // X.shape[1])]
    base = smooth(sample)
    moved = np.empty(X.shape[1])
    donors = np.random.default_rng(0).permutation(len(sample))
    for feature in range(X.shape[1]):
        changed = sample.copy()
        changed[:, feature] = sample[donors, feature]
        moved[feature] = np.mean((smooth(changed) - base) ** 2)
    return np.maximum(moved / moved.max(), 1e-8) ** 0.25 if moved.max() > 0 else np.ones(len(moved))


def _sampled(curve: CurveData) -> CurveData:
    """At most a few thousand rows, to choose bandwidths on."""
    rows = len(curve.X)
    if rows <= MOST_UNBINNED:
        return curve
    kept = np.sort(np.random.default_rng(0).choice(rows, MOST_UNBINNED, replace=False))
    folds = [[np.flatnonzero(np.isin(kept, part)) for part in fold] for fold in curve.folds]
    usable = [(train, held) for train, held in folds if len(train) and len(held)]
    return replace(curve, X=curve.X[kept], values=curve.values[:, kept], folds=usable)


def search_space(curve: CurveData, bandwidth: float | None) -> tuple[CurveSearch, Array]:
    """Also return what each feature was multiplied by. Without a bandwidth, features come standardised."""
    stretch = np.ones(curve.X.shape[1])
    if bandwidth is not None:
        search = _space_search(curve, MOST_EXACT // (2 if curve.family.degree else 1))
        search.add(bandwidth)
        return search, stretch
    sample = _sampled(curve)
    search = _descend(_space_search(sample, _MOST_SEARCHED), 2 * math.sqrt(len(stretch)))
    if len(stretch) <= _MOST_STRETCHED:
        relevance = _relevance(search, sample.X)
        stretched = _space_search(replace(sample, X=sample.X * relevance), _MOST_SEARCHED)
        _descend(stretched, 2 * float(np.linalg.norm(relevance)))
        if stretched.scores()[0].min() < search.scores()[0].min():
            search = stretched
            stretch = relevance
    if sample is not curve:
        best = search.trials[search.best()[0]].bandwidth
        search = _space_search(replace(curve, X=curve.X * stretch), _MOST_SEARCHED)
        for step in range(4):
            search.add(best * 0.7**step)
            if search.best()[0] < step:
                break
    return search, stretch
