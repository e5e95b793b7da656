"""The learners of several shards as one learner, for a loss that must see all rows at once."""

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, wait

from stagewise.learners.trees.learner import TreeLearner
from stagewise.learners.trees.tree import Tree
from stagewise.learners.trees.vector_learner import VectorLearner
from stagewise.runtime.arrays import Array
from stagewise.runtime.threads import thread_pool


class ShardedLearner:
    """Grows each round's trees on a thread for each shard. Shard k has the rows in `spans[k]`."""

    def __init__(
        self, learners: Sequence[TreeLearner | VectorLearner], spans: Sequence[tuple[int, int]]
    ) -> None:
        self.learners = learners
        self.capacity = learners[0].capacity
        self.trees_per_round = learners[0].trees_per_round
        self.leaf_fields = learners[0].leaf_fields
        self._rows = [slice(*span) for span in spans]

    def fit(self, gradient: Array, hessian: Array) -> list[Tree]:
        """Return the trees, which are the same in every shard."""
        with thread_pool(len(self.learners)) as pool:
            try:
                jobs = [
                    pool.submit(learner.fit, gradient[:, rows], hessian[:, rows])
                    for learner, rows in zip(self.learners, self._rows, strict=True)
                ]
                for job in wait(jobs, return_when=FIRST_EXCEPTION).done:
                    job.result()
            except BaseException:  # the other shards would wait for ever
                self.learners[0].abandon()
                raise
        return jobs[0].result()

    def add(self, weak: list[Tree], size: float, scores: Array) -> None:
        """Add `size` times the trees that were fitted last to `scores`."""
        for learner, rows in zip(self.learners, self._rows, strict=True):
            learner.add(weak, size, scores[:, rows])
