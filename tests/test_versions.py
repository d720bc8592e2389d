import re
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gpuforest
from gpuforest._arrays import gpu


@pytest.fixture
def report(capsys):
    def read():
        gpuforest.show_versions()
        return dict(re.findall(r"^  (\S.*?): +(.*)", capsys.readouterr().out, re.MULTILINE))

    return read


def test_every_dependency_is_listed(report):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    facts = report()
    assert {re.match(r"[\w-]+", each)[0] for each in project["dependencies"]} <= set(facts)
    assert facts["numpy"] == np.__version__
    assert facts["gpuforest"] == gpuforest.__version__


def test_a_broken_gpu_is_explained(report, monkeypatch):
    monkeypatch.setattr(gpu, "problem", lambda _=None: "There is no driver.")
    assert report()["Status"] == "Only the CPU will be used. There is no driver."


@pytest.mark.parametrize(("problem", "status"), [(None, "Ready"), ("No NVVM.", "work. No NVVM.")])
def test_each_gpu_is_described(report, monkeypatch, problem, status):
    device = {"name": b"H100", "major": 9, "minor": 0, "totalGlobalMem": 80 * 2**30}
    runtime = SimpleNamespace(
        driverGetVersion=lambda: 13010,
        runtimeGetVersion=lambda: 12090,
        getDeviceCount=lambda: 2,
        getDeviceProperties=lambda _: device,
    )
    monkeypatch.setattr(gpu, "cuda", lambda: SimpleNamespace(runtime=runtime))
    monkeypatch.setattr(gpu, "problem", lambda _: None)
    monkeypatch.setattr(gpu, "count", lambda: 2)
    monkeypatch.setattr(gpu, "compiler_problem", lambda: problem)
    facts = report()
    assert facts["Status"].endswith(status)
    assert (facts["CUDA driver"], facts["CUDA runtime"]) == ("13.1", "12.9")
    assert facts["cuda:0"] == facts["cuda:1"] == "H100, sm_90, 80 GiB"
