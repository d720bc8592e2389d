"""Ctrl-C gets through while a kernel is still running, and the work stops soon after."""

import os
import pickle
import signal
import threading
import time
from importlib import import_module

import numpy as np
import pytest

from gpuforest._arrays import threads
from gpuforest._estimators import placement
from gpuforest._kernels.cpu import batch
from gpuforest._training import planning
from tests.backends import CPU
from tests.cases import plain_table

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends itself a signal")

X, y, sign = plain_table(400)


def join_the_workers():
    for thread in threading.enumerate():
        if thread.name.startswith("gpuforest"):
            thread.join()


class EndlessCall:
    """Stands in for a long kernel: Ctrl-C is pressed during it, and cannot end it."""

    def __init__(self, function):
        self.function, self.n_calls = function, 0
        self.pressed, self.released = threading.Lock(), threading.Event()

    def __call__(self, *arguments, **options):
        assert threading.current_thread() is not threading.main_thread()
        self.n_calls += 1
        if self.pressed.acquire(blocking=False):
            time.sleep(0.05)  # Lets the main thread finish starting this one.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert self.released.wait(60)
        return self.function(*arguments, **options)

    def finish(self):
        self.released.set()
        join_the_workers()


@pytest.fixture
def make_endless(monkeypatch):
    monkeypatch.setattr(placement, "_WALKS_TO_INTERRUPT", 1)
    monkeypatch.setattr(planning, "_CELLS_QUICKLY_GROWN", 1)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # Off in background jobs.

    def patch(module, name):
        module = import_module(f"gpuforest.{module}")
        monkeypatch.setattr(module, name, call := EndlessCall(getattr(module, name)))
        return call

    yield patch
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "stage",
    [
        ("_training.train", "make_table"),
        ("_training.levels", "grow"),
        ("_training.train", "assemble"),
        ("_estimators.executors", "oob_predictions"),
    ],
    ids=lambda stage: stage[1],
)
def test_each_stage_of_a_fit_is_interrupted_and_the_earlier_model_stays(
    make_endless, stage, n_jobs
):
    model = CPU.classifier(40, oob_score=True, n_jobs=n_jobs).fit(X, sign)
    before, call = pickle.dumps(model), make_endless(*stage)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], 1 - sign)
    call.finish()
    assert call.n_calls <= n_jobs
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("method", ["predict", "apply"])
def test_a_prediction_is_interrupted_and_the_next_is_right(make_endless, method, n_jobs):
    predict = getattr(CPU.regressor(60, n_jobs=n_jobs).fit(X, y), method)
    expected, call = predict(X), make_endless("_kernels.cpu.route", "_route")
    with pytest.raises(KeyboardInterrupt):
        predict(X)
    call.finish()
    np.testing.assert_array_equal(predict(X), expected)


@pytest.mark.parametrize("settings", [{}, {"max_leaf_nodes": 50}], ids=["whole trees", "by level"])
def test_no_level_is_begun_after_an_interrupt(make_endless, monkeypatch, settings):
    calls, split = [], batch.CpuBatch._split
    monkeypatch.setattr(batch.CpuBatch, "_split", lambda *given: calls.append(1) or split(*given))
    call = make_endless("_training.levels", "grow")
    with pytest.raises(KeyboardInterrupt):
        CPU.regressor(1, **settings).fit(X, y)
    call.finish()
    assert calls == []
    CPU.regressor(1, **settings).fit(X, y)
    assert calls


@pytest.mark.parametrize("n_threads", [1, 2])
def test_nested_work_stops_at_its_next_item(make_endless, n_threads):
    call = EndlessCall(abs)
    with pytest.raises(KeyboardInterrupt):
        threads.interruptibly(lambda: threads.in_threads(call, range(100), n_threads), slow=True)
    call.finish()
    assert call.n_calls <= n_threads
