"""A fit on two Dask workers of one thread each, beside the same fit on one."""

import contextlib
import functools
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from gpuforest import RandomForestClassifier
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import load_table

_N_TREES = 100


def races(scale: float, threads: int) -> Iterator[Race]:
    if find_spec("distributed") is None:
        return
    from gpuforest.dask import fit

    table = load_table("tall", scale)
    X, y = table.X, table.y
    model = RandomForestClassifier(_N_TREES, n_jobs=1, random_state=0, device="cpu")
    with _cluster(2) as two, _cluster(1) as one:
        on_two, on_one = (functools.partial(fit, model, X, y, client=own) for own in (two, one))
        fit(RandomForestClassifier(1, device="cpu"), X, y, client=one)  # Loads the kernels.
        title = f"Fit {_N_TREES} trees on {len(y):,} rows, two Dask workers"
        yield Race(title, on_two, {"one worker": on_one})


@contextlib.contextmanager
def _cluster(n_workers: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client
