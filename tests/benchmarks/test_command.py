import json

import pytest

from gpuforest.benchmarks import command
from gpuforest.benchmarks.contenders import CONTENDERS, Contender
from gpuforest.benchmarks.tables import GENERATED

TINY = ["--scale", "0.002", "--trees", "2", "--threads", "1", "--repeats", "1"]
CPU = CONTENDERS["gpuforest-cpu"]


def stand_in(**options):
    return Contender("stand-in", "gpuforest", {"device": "cpu", "kernels": "portable"} | options)


@pytest.fixture(autouse=True)
def no_real_tables(monkeypatch):
    monkeypatch.delenv("GPUFOREST_DATA", raising=False)


def test_markdown_and_json(capsys, tmp_path):
    path = tmp_path / "results.json"
    command.main([*TINY, "--tables", "generated", "--contenders", "sklearn", "--json", str(path)])
    printed = capsys.readouterr().out
    assert "320 training and 80 test rows, 28 columns, 2 classes; 2 trees" in printed
    assert "## Geometric means" in printed
    tables = json.loads(path.read_text())["tables"]
    assert [table["table"] for table in tables] == list(GENERATED)
    assert all(table["rows"][0]["measurement"]["loss"] > 0 for table in tables)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tables", "tal"], "no table 'tal'"),
        (["--tables", "real"], "set GPUFOREST_DATA"),
        (["--trees", "0"], "must be positive"),
        (["--json", "no/such/folder.json"], "no folder"),
        (["--gpu", "--max-depth", "3"], "its own tables"),
        (["--gpu", "--raw"], "its own tables"),
        (["--estimator", "isolation", "--max-depth", "3"], "its own depth"),
    ],
)
def test_bad_options_name_the_cause(capsys, arguments, message):
    with pytest.raises(SystemExit):
        command.main(arguments)
    assert message in capsys.readouterr().err


def test_gpu_run_without_a_gpu_gives_the_reason(monkeypatch):
    monkeypatch.setattr(command, "gpu_problem", lambda: "CuPy is not installed")
    with pytest.raises(SystemExit, match="CuPy is not installed"):
        command.main(["--gpu"])


def test_gpuforest_runs_by_default(capsys):
    command.main([*TINY, "--tables", "breast_cancer"])
    assert "| gpuforest-cpu" in capsys.readouterr().out


def test_frames_sparse_tables_and_skipped_peers(capsys):
    contenders = ["--contenders", "onedal", "sklearn", "gpuforest-cpu"]
    command.main([*TINY, "--raw", "--tables", "text", *contenders])
    printed = capsys.readouterr().out
    assert "onedal was skipped: it takes no sparse table" in printed
    assert "failed" not in printed
    assert "got the frame" not in printed
    command.run(command.parse([*TINY, "--raw", "--tables", "strings"]), [stand_in()])
    assert "gpuforest got the frame" in capsys.readouterr().out


def test_gpuforest_gpu_run_checks_equality_then_times_tables(capsys, monkeypatch):
    monkeypatch.setattr(command.cases, "FITS", command.cases.FITS[:2])
    candidate = stand_in()
    command.run(command.parse(["--gpu", *TINY, "--scale", "0.0005"]), [candidate], candidate)
    printed = capsys.readouterr().out
    assert printed.count("same forest and results") == 2
    assert printed.rindex("same forest") < printed.index("## tall, depth 16")
    assert printed.count("| Fit (s)") == 6
    assert "5,000 training and 250 test rows" in printed
    assert "Fit: the GPU" in printed
    assert "Predict: the GPU" in printed


def test_gpuforest_gpu_run_stops_at_a_difference(capsys, monkeypatch):
    monkeypatch.setattr(command.cases, "FITS", command.cases.FITS[:1])
    candidate = stand_in(min_samples_leaf=20)
    with pytest.raises(SystemExit, match="does not match the CPU"):
        command.run(command.parse(["--gpu", *TINY]), [CPU, candidate], candidate)
    printed = capsys.readouterr().out
    assert "differs from the CPU in the forest's" in printed
    assert "Fit (s)" not in printed
