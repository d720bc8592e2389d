"""Clusters on loopback, and the comparison with one machine."""

import contextlib
import itertools
import logging

import dask
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster
from sklearn.base import clone

import gpuforest.dask


@contextlib.contextmanager
def local_client(n_workers, **settings):
    defaults = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "silence_logs": logging.CRITICAL,
    }
    with (
        LocalCluster(n_workers=n_workers, **defaults | settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def cut(frame, *bounds):
    """A Dask frame of just these partitions, with the types that they have."""
    spans = itertools.pairwise([0, *bounds, len(frame)])
    return of_partitions([frame.iloc[start:stop] for start, stop in spans])


def of_partitions(parts):
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = [dask.delayed(part, traverse=False) for part in parts]
        return dd.from_delayed(lazy, meta=parts[0].iloc[:0], verify_meta=False)


def assert_same_fit(ours, theirs):
    assert ours._forest.differences(theirs._forest) == []
    np.testing.assert_equal(ours._schema.to_record(), theirs._schema.to_record())
    assert vars(ours).keys() == vars(theirs).keys()
    for name in vars(theirs):
        if name.endswith("_"):
            np.testing.assert_equal(getattr(ours, name), getattr(theirs, name), name)


def check_against_one_machine(client, model, local, spread=None):
    """`local` and `spread` are X, y and perhaps the weights."""
    X, y, weights = (*(spread or local), None)[:3]
    ours = gpuforest.dask.fit(clone(model), X, y, sample_weight=weights, client=client)
    assert_same_fit(ours, clone(model).fit(*local))
    return ours
