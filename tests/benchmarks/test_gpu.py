from contextlib import closing

import pytest

from gpuforest.benchmarks import command, gpu
from gpuforest.benchmarks.contenders import CONTENDERS
from gpuforest.benchmarks.crossover import winning_size
from gpuforest.benchmarks.workers import Workers

CPU, SKLEARN = CONTENDERS["gpuforest-cpu"], CONTENDERS["sklearn"]
OPTIONS = command.parse(["--gpu", "--trees", "2", "--threads", "1", "--scale", "0.0001"])


@pytest.mark.parametrize(
    ("seconds", "size"),
    [([0, 0, 0], 10), ([2, 0, 0], 20), ([0, 2, 0], 30), ([0, 0, 1], None), ([2, 2, 2], None)],
)
def test_the_gpu_wins_from_where_it_never_loses_again(seconds, size):
    cpu = [{"size": size, "seconds": 1} for size in (10, 20, 30)]
    gpu = [timing | {"seconds": own} for timing, own in zip(cpu, seconds, strict=True)]
    assert winning_size(cpu, gpu) == size


def test_a_slow_contender_beside_the_candidate_is_skipped(workers, monkeypatch):
    monkeypatch.setattr(gpu, "_SECONDS_FOR_OTHERS", 1e-9)
    beside, own = next(gpu.comparisons(SKLEARN, [CPU, SKLEARN], workers, OPTIONS)).rows
    assert (beside.failure, beside.skipped) == (None, "stopped at the time limit of 1e-09 s")
    assert own.measurement.fit_seconds > 0


def test_no_table_is_made_once_the_time_is_spent():
    with closing(Workers(1, 0)) as workers, pytest.raises(SystemExit, match="6 table"):
        next(gpu.comparisons(CPU, [CPU], workers, OPTIONS))
