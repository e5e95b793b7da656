import gc
import threading
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client(request):
    """Worker processes on loopback. A module's CLUSTER overrides the settings."""
    settings = {"n_workers": 3, "threads_per_worker": 2, **getattr(request.module, "CLUSTER", {})}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, memory_limit=0, **settings) as cluster:
        with Client(cluster) as client:
            yield client


@pytest.fixture
def eventually():
    def wait(probe, expected):
        for attempt in range(300):
            if probe() == expected:
                return
            if attempt % 20 == 4:  # a test's own collections may hang in cycles
                gc.collect()
            time.sleep(0.05)
        assert probe() == expected

    return wait


@pytest.fixture
def leftovers(client):
    """A function that lists what fits have left on the scheduler and the workers."""

    def on_worker(dask_worker):
        from stagewise.distributed.allreduce import _open_fits

        threads = [thread.name for thread in threading.enumerate() if thread.name.startswith("stagewise")]
        handlers = [name for name in dask_worker.handlers if "stagewise" in name]
        links = [name for name in dask_worker._comms.values() if name == "stagewise"]
        return [*dask_worker.data, *dask_worker.state.tasks, *_open_fits, *threads, *handlers, *links]

    def find():
        found = [item for items in client.run(on_worker).values() for item in items]
        return found + list(client.cluster.scheduler.tasks)

    return find


@pytest.fixture(scope="session")
def table():
    """Features with missing values, text and a category, then a target, a label, weights and groups."""
    random, rows = np.random.default_rng(0), 1500
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    frame["town"] = random.choice([f"town {k}" for k in range(20)], rows)
    frame["size"] = pd.Categorical(random.choice(["S", "M", "L"], rows))
    signal = frame.a + np.sin(2 * frame.b) + (frame["size"] == "L") + frame.town.str[5:].astype(int) % 3
    frame["y"] = signal + random.normal(size=rows) / 2
    frame["label"] = pd.qcut(frame.y, 3, ["low", "mid", "high"]).astype(str)
    frame["weight"] = random.choice([0, 0.3, 1, 2.7], rows)
    frame["group"] = random.integers(60, size=rows)
    frame.loc[random.random(rows) < 0.1, "b"] = np.nan
    return frame
