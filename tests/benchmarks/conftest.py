from contextlib import closing

import pytest

from gpuforest.benchmarks import compare
from gpuforest.benchmarks.workers import Workers


@pytest.fixture(autouse=True)
def no_extra_rounds(monkeypatch):
    monkeypatch.setattr(compare, "_SMALL_TABLE_ROUNDS", 0)


@pytest.fixture
def workers():
    with closing(Workers(time_limit=300)) as workers:
        yield workers
