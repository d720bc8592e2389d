import pytest

from gpuforest.benchmarks import chart, command, jobs, report
from gpuforest.benchmarks.jobs import timing
from gpuforest.benchmarks.jobs.timing import Benchmark

SLOW = {"dask", "startup"}  # One starts two clusters, and the other compiles from nothing.


@pytest.fixture(autouse=True)
def one_round(monkeypatch):
    monkeypatch.setattr(timing, "_MOST_ROUNDS", 0)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")  # As it is imported.
@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.filterwarnings("ignore:.*text that is nearly all different")  # In so few rows.
@pytest.mark.parametrize("name", sorted(set(jobs.JOBS) - SLOW))
def test_a_job_prints_a_timed_line_for_each_benchmark(capsys, name):
    command.main(["--jobs", name, "--scale", "0.002", "--threads", "1", "--repeats", "1"])
    _, table = capsys.readouterr().out.split(f"## {name}\n\n")
    _, _, *lines = table.strip().splitlines()
    assert lines
    assert all(line.split("|")[2].split()[1] in ("s", "ms", "us") for line in lines)


def test_calls_take_turns_after_an_untimed_first_call():
    calls = []
    benchmark = Benchmark("", lambda: calls.append("ours"), {"peer": lambda: calls.append("peer")})
    assert len(timing.best_seconds(benchmark, 2)) == 2
    assert calls == ["ours", "ours", "peer", "ours", "peer"]


def test_speed_is_against_the_fastest_of_the_others():
    benchmark = Benchmark("", print, {"slow": print, "fast": print})
    assert report.benchmark_cells(benchmark, [2.0, 9.0, 3.0])["Speed vs the fastest"] == "1.50"


def test_the_chart_sets_each_table_against_its_fastest_cpu_peer():
    def row(name, seconds, on_gpu=False):
        measurement = seconds and {"fit_seconds": seconds}
        return {"contender": {"name": name, "on_gpu": on_gpu}, "measurement": measurement}

    peers = [row("sklearn", 12.0), row("onedal", 6.0), row("cuml", 1.0, True), row("failed", None)]
    tables = [
        {"table": "tall", "max_depth": depth, "rows": [row("gpuforest-cpu", seconds), *peers]}
        for depth, seconds in ((None, 3.0), (8, 2.0))
    ]
    (axes,) = chart.draw([{"tables": tables}]).axes
    drawn = {points.get_label(): points.get_offsets()[0, 0] for points in axes.collections}
    assert drawn == {"Fully grown": 2.0, "Depth 8": 3.0}
