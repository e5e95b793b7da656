"""A metric of ranking, applied to held-out scores."""

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.losses.ranking.queries import Queries
from stagewise.runtime.arrays import Array
from stagewise.tasks.ranking import Ranking
from stagewise.tasks.ranking_metrics import RANKING_METRICS, mean_metric, ranks_within


class QueryScorer:
    """A `Scorer` by one of the `RANKING_METRICS`, for whole queries of a dataset."""

    def __init__(self, task: Ranking, metric: str, dataset: Dataset) -> None:
        self._task = task
        self._metric = metric
        self._dataset = dataset
        self._found: dict[bytes, Queries] = {}

    def __call__(self, y: Array, raw: Array, keys: Array) -> float:
        queries = self._queries(y, keys)
        return mean_metric(self._metric, queries, raw[0]) if len(queries.weights) else 0.0

    def by_query(self, y: Array, raw: Array, keys: Array) -> Array:
        """Each query's metric times its weight."""
        queries = self._queries(y, keys)
        return RANKING_METRICS[self._metric](queries, raw[0]) * queries.weights

    def _queries(self, y: Array, keys: Array) -> Queries:
        """Every round scores the same rows, so they are laid out once."""
        name = keys.tobytes()
        if name not in self._found:
            self._found[name] = self._lay_out(y, keys)
        return self._found[name]

    def _lay_out(self, y: Array, keys: Array) -> Queries:
        """A query that several folds hold out counts once for each, since their models differ."""
        assert self._dataset.loss_groups is not None
        groups = self._look_up(self._dataset.loss_groups, keys)
        repeat = ranks_within(keys, np.zeros(len(keys)))
        return self._task.queries(
            y, groups * repeat.max() + repeat, self._look_up(self._dataset.weights, keys)
        )

    def _look_up(self, values: Array, keys: Array) -> Array:
        """The `values` of the rows with these keys, whichever worker has them."""
        own_keys = self._dataset.keys
        order = np.argsort(own_keys, kind="stable")
        here = np.isin(keys, own_keys)
        found = np.zeros(len(keys), values.dtype)
        found[here] = values[order[np.searchsorted(own_keys[order], keys[here])]]
        return self._dataset.peers.reduce(found)
