"""Fixtures for tests of where a job runs."""

import pytest

from gpuforest._arrays import gpu
from gpuforest._estimators import costs, placement
from gpuforest._kernels import caching


@pytest.fixture
def fresh_start(monkeypatch, tmp_path):
    """A process that has not tried its GPUs, on an installation that has never compiled."""

    def restart():
        gpu.forget()
        costs._lost_before_compiling.cache_clear()
        monkeypatch.setattr(costs, "_lost_before_starting", caching.SpentTime())

    monkeypatch.setattr("gpuforest._kernels.caching.cache_folder", lambda: tmp_path)
    restart()
    yield restart
    restart()


@pytest.fixture
def large_jobs(monkeypatch, fresh_start):
    """Every job seems to need days of the CPU."""
    monkeypatch.setattr(costs, "SECONDS_PER_STEP", 1e6)
    monkeypatch.setattr(placement, "_WALKS_FOR_THREADS", 0)
