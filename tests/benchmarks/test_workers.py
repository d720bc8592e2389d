import os
import struct
import threading
import time
from contextlib import closing
from multiprocessing.connection import Connection

import numba
import numpy as np
import pytest

from gpuforest.benchmarks import measure
from gpuforest.benchmarks.contenders import CONTENDERS
from gpuforest.benchmarks.workers import Failure, OutOfTime, Workers

PEER = CONTENDERS["sklearn"]
MIB = 2**20


def process_id(contender):
    return os.getpid()


def arena_limit(contender):
    return os.environ.get("MALLOC_ARENA_MAX")


def crash(contender):
    os._exit(1)


def crash_while_replying(contender):
    def send_half(pipe, data):
        os.write(pipe.fileno(), struct.pack("!i", len(data)) + bytes(data)[:1])
        os._exit(2)

    Connection._send_bytes = send_half


def fail(contender):
    raise ValueError("bad table")


def hang(contender):
    time.sleep(600)


def wait_for_numba(contender, seconds):
    """numba runs an overload's Python code while it compiles."""

    def inner():
        pass

    @numba.extending.overload(inner)
    def slow_to_type():
        time.sleep(seconds)
        return lambda: 7

    return numba.njit(lambda: inner())()


def peak_of_20_mib_in_a_thread(contender):
    thread = threading.Thread(target=np.ones, args=(20 * MIB, np.uint8))
    return measure.host_peak(lambda: (thread.start(), thread.join()))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (fail, "bad table"),
        (crash, "exit code 1"),
        pytest.param(
            crash_while_replying,
            "exit code 2",
            marks=pytest.mark.skipif(os.name == "nt", reason="it writes to a POSIX pipe"),
        ),
    ],
)
def test_a_failure_is_reported_and_the_next_call_works(workers, function, reason):
    with pytest.raises(Failure, match=reason):
        workers.call(function, PEER)
    assert workers.call(process_id, PEER) != os.getpid()


@pytest.mark.parametrize(
    ("limits", "kind", "reason"),
    [
        ((0.1,), Failure, "time limit of 0.1 s"),
        ((60, 0.5), OutOfTime, "time limit of the whole run"),
        ((60, 0), OutOfTime, "before it began"),
    ],
)
def test_time_limits(limits, kind, reason):
    with closing(Workers(*limits)) as workers, pytest.raises(Failure, match=reason) as caught:
        workers.call(hang, PEER)
    assert caught.type is kind


def test_compiling_does_not_count_as_hanging(workers):
    workers.call(wait_for_numba, PEER, 0)  # Starts numba.
    workers.limit_for = lambda *_: 2
    assert workers.call(wait_for_numba, PEER, 3) == 7


def test_no_process_starts_after_closing(workers):
    workers.close()
    with pytest.raises(OutOfTime):
        workers.call(process_id, PEER)


def test_a_cpu_peer_is_refreshed_with_a_new_process(workers):
    first = workers.call(process_id, PEER)
    workers.refresh(PEER)
    assert workers.call(process_id, PEER) != first


def test_the_arena_limit_reaches_no_other_process(workers, monkeypatch):
    monkeypatch.delenv("MALLOC_ARENA_MAX", raising=False)
    assert workers.call(arena_limit, CONTENDERS["gpuforest-cpu"]) == "1"
    assert arena_limit(None) is None


def test_a_process_that_stays_cannot_hide_memory_it_reuses(workers):
    contender = CONTENDERS["gpuforest-cpu"]
    peaks = [workers.call(peak_of_20_mib_in_a_thread, contender) for _ in range(4)]
    if None in peaks:
        pytest.skip("peak memory needs Linux and glibc")
    assert peaks == pytest.approx([20 * MIB] * 4, rel=0.25)
