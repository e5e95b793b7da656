"""A fit on two Dask workers of one thread, against XGBoost, LightGBM and our own two threads.

Usage: python benchmarks/cluster.py [--rows N] [--rounds N] [--only NAME ...]

The names are stagewise, threads, XGBoost, LightGBM, "LightGBM quantized", traffic and latency.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait
from harness import THREADS, best_time, print_header, print_row
from peers import BINS, L2, OURS, RATE, held_out_loss, make_table

FEATURES, DEPTH, TEST_ROWS, PARTITIONS = 30, 6, 100_000, 8
FITS = [OURS, "threads", "XGBoost", "LightGBM", "LightGBM quantized"]


@contextmanager
def two_workers() -> Iterator[Client]:
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        yield client


def spread(client: Client, array: np.ndarray) -> da.Array:
    """Half of the rows in each worker's memory."""
    workers, blocks = sorted(client.nthreads()), []
    for number, block in enumerate(np.array_split(array, PARTITIONS)):
        future = client.scatter(block, workers=[workers[number % 2]], hash=False)
        blocks.append(da.from_delayed(future, block.shape, block.dtype))
    wait(whole := da.concatenate(blocks).persist())
    return whole


def constructor(name: str) -> Callable[..., Any]:
    """The settings of peers.py."""
    shared = {"learning_rate": RATE, "max_depth": DEPTH, "min_child_weight": 1}
    if name in (OURS, "threads"):
        import stagewise

        return partial(stagewise.GradientBoostingClassifier, l2_regularization=L2, n_jobs=THREADS, **shared)
    if name == "XGBoost":
        from xgboost.collective import Config
        from xgboost.dask import DaskXGBClassifier

        return partial(
            DaskXGBClassifier,
            reg_lambda=L2,
            max_bin=BINS,
            coll_cfg=Config(tracker_host_ip="127.0.0.1"),
            **shared,
        )
    from lightgbm import DaskLGBMClassifier

    shared |= {"num_leaves": 2**DEPTH, "min_child_samples": 1, "use_quantized_grad": "quantized" in name}
    return partial(DaskLGBMClassifier, reg_lambda=L2, verbose=-1, **shared)


def time_fits(client: Client, names: list[str], rows: int, rounds: int) -> None:
    """Each library first fits a small table, so that imports and loading kernels are not timed."""
    X, y = make_table("binary", rows + TEST_ROWS, FEATURES)
    print_header([f"{rows:,} × {FEATURES}, {rounds} rounds", "Fit, s", "Test loss"])
    on_workers = [spread(client, array[:rows]) for array in (X, y)]
    for name in names:
        make, place = constructor(name), np.asarray if name == "threads" else partial(spread, client)
        make(n_estimators=2).fit(place(X[:100_000]), place(y[:100_000]))
        model, table = make(n_estimators=rounds), (X[:rows], y[:rows]) if name == "threads" else on_workers
        seconds = best_time(partial(model.fit, *table), 3, budget=20)
        test = X[rows:] if name == "threads" else da.from_array(X[rows:])
        print_row([name, seconds, f"{held_out_loss(model, test, y[rows:]):.5f}"])


def count_messages() -> int:
    """On a worker: how many messages it has sent since the last call."""
    from stagewise.distributed.allreduce import AllReduce

    kind: Any = AllReduce
    before, kind.sent = getattr(kind, "sent", 0), 0
    kind.plain_send = getattr(kind, "plain_send", kind.send)

    def send(*arguments: Any) -> None:
        kind.sent += 1
        kind.plain_send(*arguments)

    kind.send = send
    return before


def loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def measure_traffic(client: Client, rows: int) -> None:
    """Bytes are the kernel's count for the loopback device, so they include headers and Dask's own talk."""
    print_header(["Rows", "MB a tree, each worker", "Exchanges a tree", "MB before the first tree"])
    for size in rows // 10, rows:
        table, found = [spread(client, array) for array in make_table("binary", size, FEATURES)], []
        for rounds in 1, 21:
            client.run(count_messages)
            before = loopback_bytes()
            constructor(OURS)(n_estimators=rounds).fit(*table)
            found.append([(loopback_bytes() - before) / 2e6, max(client.run(count_messages).values())])
        megabytes, exchanges = np.diff(found, axis=0)[0] / 20
        print_row([f"{size:,}", megabytes, exchanges, found[0][0] - megabytes])


def measure_latency(client: Client) -> None:
    from stagewise.distributed import driver
    from stagewise.distributed.partitions import PartitionedTable

    def median_ms(call: Callable[[], Any]) -> float:
        stamps = [(call(), time.perf_counter())[1] for _ in range(200)]
        return float(np.median(np.diff(stamps))) * 1000

    def work(shares: Any, holder: Any, spent: float) -> dict[str, float]:
        calls = {
            f"Sum of {8 * n:,} bytes": partial(holder.reduce, np.ones(n, np.int64)) for n in (2, 2**13, 2**17)
        }
        calls["A callback on the client"] = lambda: holder.rank or holder.ask("nothing")
        return {name: median_ms(call) for name, call in calls.items()}

    print_header(["Exchange", "Median, ms"])
    table = PartitionedTable({"X": spread(client, np.zeros((PARTITIONS, 1)))})
    for row in driver.run(client, [table], work, {"nothing": lambda: None}, None).items():
        print_row(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--only", nargs="+", default=[*FITS, "traffic", "latency"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with two_workers() as client:
        if names := [name for name in FITS if name in arguments.only]:
            time_fits(client, names, arguments.rows, arguments.rounds)
        if "latency" in arguments.only:
            measure_latency(client)
        if "traffic" in arguments.only:
            measure_traffic(client, arguments.rows)


if __name__ == "__main__":
    main()
