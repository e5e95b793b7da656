import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, wait
from distributed.core import Status
from numpy.testing import assert_array_equal

from stagewise import GradientBoostingRegressor, StagewiseRegressor
from stagewise.distributed import pauses
from stagewise.fitting import checkpoints

CLUSTER = {"n_workers": 2, "threads_per_worker": 1}
ROWS = np.random.default_rng(0).normal(size=(2000, 4))
ROWS[:, 3] += ROWS[:, 0] * ROWS[:, 1]


@pytest.fixture(autouse=True)
def tidy(client, eventually, leftovers):
    client.wait_for_workers(2)
    yield
    eventually(leftovers, [])


def fit(rows, rounds=10, **arguments):
    model = GradientBoostingRegressor(n_estimators=rounds, max_depth=3, subsample=0.8)
    return model.fit(rows[:, :3], rows[:, 3], **arguments).predict(ROWS[:, :3])


def halves(client, make=lambda k: np.split(ROWS, 2)[k]):
    """An array with one block on each worker."""
    workers = sorted(client.nthreads())
    placing = {"allow_other_workers": True, "pure": False}
    return stacked([client.submit(make, k, workers=[workers[k]], **placing) for k in range(2)])


def stacked(futures):
    wait(futures)
    return da.concatenate([da.from_delayed(future, (1000, 4), float) for future in futures])


def killer(client, victim, at=4):
    """A callback that kills one of the cluster's own worker processes, and the rounds that it has heard."""
    process, heard = sorted(client.run(os.getpid).items())[victim][1], []

    def callback(progress):
        heard.append(progress.round)
        if progress.round == at:
            os.kill(process, signal.SIGKILL)

    return callback, heard


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_worker_changes_nothing(client, victim):
    expected, (callback, heard) = fit(ROWS), killer(client, victim)
    assert_array_equal(fit(halves(client), callbacks=callback), expected)
    assert heard == list(range(1, 11))


def test_scattered_partitions_cannot_be_rebuilt(client):
    pairs = zip(np.split(ROWS, 2), sorted(client.nthreads()), strict=True)
    futures = [client.scatter(half, workers=[worker], hash=False) for half, worker in pairs]
    with pytest.raises(RuntimeError, match="cannot rebuild them"):
        fit(stacked(futures), callbacks=killer(client, 1)[0])


def test_partitions_that_are_rebuilt_differently_are_refused(client):
    rows = halves(client, lambda k: np.random.default_rng().normal(size=(1000, 4)))
    with pytest.raises(RuntimeError, match="came out differently"):
        fit(rows, callbacks=killer(client, 1)[0])


def test_partitions_that_no_worker_may_compute_are_no_hang(client):
    rows = da.from_delayed(client.submit(np.ones, (9, 4), resources={"gone": 1}), (9, 4), float)
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        with pytest.raises(RuntimeError, match="no Dask worker has been able"):
            fit(rows)


def interrupt_at(stop):
    def callback(progress):
        if progress.round == stop:
            signal.raise_signal(signal.SIGINT)

    return callback


def test_ctrl_c_ends_the_fit_and_its_checkpoint_resumes_anywhere(client, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    path, rows, expected = tmp_path / "checkpoint", halves(client), fit(ROWS)
    with pytest.raises(KeyboardInterrupt):
        fit(rows, callbacks=interrupt_at(6), checkpoint=path)
    written = path.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        fit(rows + 1, checkpoint=path)
    for source in rows, ROWS:
        path.write_bytes(written)
        assert_array_equal(fit(source, checkpoint=path), expected)
        assert not path.exists()


def test_the_workers_stop_when_the_client_is_gone(client):
    with Client(client.scheduler.address) as doomed:

        def vanish(progress):
            doomed.close()
            raise ConnectionError("gone")

        with pytest.raises(ConnectionError, match="gone"):
            fit(halves(doomed), 100_000, callbacks=vanish)


def test_two_fits_at_once_on_workers_of_one_thread(client):
    rows = halves(client)
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda rounds: fit(rows, rounds), [20, 30]))
    assert_array_equal(found, [fit(ROWS, 20), fit(ROWS, 30)])


def test_a_time_limit_counts_the_time_to_compute_partitions(client):
    def slow(block):
        time.sleep(0.3)
        return block

    rows = halves(client).map_blocks(slow, meta=ROWS[:0])
    assert StagewiseRegressor(time_limit=0.2).fit(rows[:, :3], rows[:, 3]).n_estimators_ == 1


def test_a_fit_says_which_paused_worker_it_waits_for(client, monkeypatch, eventually, caplog):
    def set_status(name, dask_worker):
        dask_worker.status = Status[name]

    monkeypatch.setattr(pauses, "_POLL_SECONDS", 0.05)
    rows = halves(client)
    address = min(client.nthreads())
    client.run(set_status, "paused", workers=[address])
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit, rows)
        try:
            eventually(lambda: f"paused {address} for lack of memory" in caplog.text, True)
        finally:
            client.run(set_status, "running", workers=[address])
        assert_array_equal(fitting.result(), fit(ROWS))


def test_dask_has_the_undocumented_names_that_we_use(client):
    def on_worker(dask_worker):
        return all(isinstance(table, dict) for table in (dask_worker.handlers, dask_worker.state.tasks))

    assert all(client.run(on_worker).values())
    assert "proxy" in client.cluster.scheduler.handlers
    assert client.loop.asyncio_loop.is_running()
    assert "dont_reply" in Status.__members__
