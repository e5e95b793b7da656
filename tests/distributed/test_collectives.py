import dask.array as da
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stagewise.distributed import driver
from stagewise.distributed.partitions import PartitionedTable

CLUSTER = {"n_workers": 7, "threads_per_worker": 3, "processes": False, "protocol": "tcp://"}


def placed(client, blocks):
    """A table of one column that counts the rows, from (worker, rows) pairs."""
    workers, parts, start = sorted(client.nthreads()), [], 0
    for home, rows in blocks:
        future = client.scatter(
            np.arange(start, start := start + rows)[:, None], workers=[workers[home]], hash=False
        )
        parts.append(da.from_delayed(future, (rows, 1), int))
    return PartitionedTable({"X": da.concatenate(parts)})


@settings(derandomize=True, max_examples=8, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9)), min_size=1, max_size=14))
@pytest.mark.filterwarnings("ignore:Do not use the `random` module")  # Dask's threads do
@pytest.mark.parametrize("everywhere", [False, True])
def test_every_row_has_one_thread_and_all_threads_agree(client, monkeypatch, everywhere, blocks):
    monkeypatch.setattr(driver, "ROWS_PER_THREAD", 2)
    blocks = blocks + [(home, 1) for home in range(7 * everywhere)]

    def work(shares, peers, spent):
        numbers = shares[0].numbers
        assert (
            np.array_equal(shares[0].whole("X")[:, 0], numbers) and (np.diff(numbers.astype(int)) > 0).all()
        )
        seen = peers.reduce(np.bincount(numbers, minlength=10_000))
        rounded = peers.reduce(np.random.default_rng(peers.rank).normal(size=50))
        top = peers.reduce(np.array([peers.rank]), np.maximum)
        return peers.gather((peers.rank, seen.tolist(), rounded.tolist(), top.tolist()))

    ranks, *views = zip(*driver.run(client, [placed(client, blocks)], work, {}, None), strict=True)
    seen, rounded, top = (view[0] for view in views)
    assert ranks == tuple(range(len(ranks))) and top == [len(ranks) - 1]
    assert all(one == view[0] for view in views for one in view)
    assert seen == (np.arange(10_000) < sum(rows for _, rows in blocks)).tolist()
    assert np.allclose(rounded, sum(np.random.default_rng(rank).normal(size=50) for rank in ranks))


@pytest.mark.parametrize("culprit", [0, 4, 8])
def test_one_thread_fails_while_the_others_wait(client, monkeypatch, culprit):
    monkeypatch.setattr(driver, "ROWS_PER_THREAD", 1)

    def work(shares, peers, spent):
        if peers.rank == culprit:
            raise KeyError(f"rank {culprit}")
        peers.gather(None)

    with pytest.raises(KeyError, match=f"rank {culprit}"):
        driver.run(client, [placed(client, [(0, 3), (1, 3), (2, 3)])], work, {}, None)


@pytest.mark.parametrize(("threads", "count"), [(None, 6), (2, 4)])
def test_a_worker_divides_its_rows_among_its_threads(client, monkeypatch, threads, count):
    monkeypatch.setattr(driver, "ROWS_PER_THREAD", 1)
    table = placed(client, [(0, 12), (1, 1), (1, 11)])
    sizes = driver.run(
        client, [table], lambda shares, peers, _: peers.gather(len(shares[0].numbers)), {}, threads
    )
    assert sizes == [24 // count] * count
