"""Clusters that lose a worker in the middle of a fit."""

import os
import signal

import numpy as np
import pytest

import gpuforest.dask
from gpuforest import RandomForestClassifier
from gpuforest.dask import _executor, _rounds
from tests.dask.clusters import check_against_one_machine, cut, local_client
from tests.dask.test_fitting import FRAME, LABELS, WEIGHTS
from tests.estimators.family import build

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def die_after_the_first_trees(monkeypatch, die):
    grow_in_rounds, deaths = _executor.grow_in_rounds, [die]

    def with_a_death(*given):
        for grown in grow_in_rounds(*given):
            if deaths:
                deaths.pop()()
            yield grown

    monkeypatch.setattr(_executor, "grow_in_rounds", with_a_death)
    monkeypatch.setattr(_rounds, "_SAMPLES_WORTH_A_TASK", 1)
    monkeypatch.setattr(_rounds, "_MOST_TREES_THAT_SHARE_ROWS", 1)


def test_a_worker_process_is_killed(monkeypatch):
    settings = {"n_estimators": 6, "oob_score": True, "kernels": "portable"}
    lazy = cut(FRAME, 0, 100, 120)
    with local_client(2) as client:
        address, process = next(iter(client.run(os.getpid).items()))
        die_after_the_first_trees(monkeypatch, lambda: os.kill(process, signal.SIGTERM))
        model = build(RandomForestClassifier, **settings)
        model = check_against_one_machine(client, model, (FRAME, LABELS), (lazy, LABELS))
        assert address not in client.nthreads()
        shares = client.compute(gpuforest.dask.predict_proba(model, lazy)).result()
    np.testing.assert_array_equal(shares, model.predict_proba(FRAME))


def test_partitions_that_were_sent_from_memory_are_sent_again(monkeypatch):
    model = build(RandomForestClassifier, n_estimators=6, max_samples=50, oob_score=True)
    with local_client(2, processes=False) as client:
        worker = client.cluster.workers[0]
        die_after_the_first_trees(monkeypatch, lambda: client.sync(worker.close))
        check_against_one_machine(client, model, (FRAME, LABELS, WEIGHTS))
        assert len(client.nthreads()) == 1
