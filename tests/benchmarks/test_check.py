import json
import os
import subprocess
import sys
import time
from argparse import Namespace

import numpy as np
import pytest

import gpuforest
from gpuforest.__main__ import main
from gpuforest._rules.criteria import CRITERIA
from gpuforest.benchmarks.check import cases, command, timing
from gpuforest.benchmarks.check.cases import Check
from gpuforest.benchmarks.contenders import Contender

STAND_IN = Contender("stand-in", "gpuforest", {"device": "cpu", "kernels": "portable"})
GOOD = Check("good")


def only_on_the_stand_in(model, fault):
    return {"value": fault() if model.kernels == "portable" else np.zeros(2)}


def crashes(model, data):
    return only_on_the_stand_in(model, lambda: os._exit(1))


def hangs(model, data):
    return only_on_the_stand_in(model, lambda: time.sleep(600))


def differs(model, data):
    return only_on_the_stand_in(model, lambda: np.array([0, 1e-11]))


def has_another_shape(model, data):
    return only_on_the_stand_in(model, lambda: np.zeros(1))


def poisons_its_process(model, data):
    """As after a fault in a kernel, no later fit in this process works."""

    def poison():
        type(model).fit = None
        raise RuntimeError("an illegal memory access")

    return only_on_the_stand_in(model, poison)


def fails_on_the_cpu(model, data):
    return {"value": np.float64(1 / (model.kernels == "portable"))}


@pytest.fixture
def check(monkeypatch, tmp_path):
    """Run the command on these cases and one timing. Give its exit status and its report."""

    def run(*chosen, candidate=STAND_IN, time_limit=1000):
        monkeypatch.setattr(cases, "FITS", chosen)
        monkeypatch.setattr(cases, "ANALYSES", ())
        monkeypatch.setattr(timing, "HEADLINE", {"predict": timing.HEADLINE["predict"]})
        path = tmp_path / "report.json"
        options = Namespace(json=path, profile=False, scale=0.0001, time_limit=time_limit)
        return command.run(options, candidate), json.loads(path.read_text())

    return run


def statuses(report):
    return {name: step["status"] for name, step in report["steps"].items()}


def test_every_step_has_a_name_of_its_own():
    names = [case.name for case in cases.FITS + cases.ANALYSES]
    assert len(set(names)) == len(names)


def test_every_estimator_and_criterion_has_a_case():
    public = {getattr(gpuforest, name) for name in gpuforest.__all__}
    assert {case.estimator for case in cases.FITS} == {e for e in public if hasattr(e, "fit")}
    covered = set()
    for case in cases.FITS:
        model = case.estimator(**case.parameters)
        covered |= {CRITERIA[model.criterion].formula} if hasattr(model, "criterion") else set()
    assert covered == {criterion.formula for criterion in CRITERIA.values()}


def test_a_run_that_passes(check):
    status, report = check(GOOD)
    assert (status, report["status"]) == (0, "passed")
    assert statuses(report) == dict.fromkeys(["GPU", "good", "time to predict"], "passed")
    compared = report["steps"]["good"]["details"]["compared"]
    assert compared == ["forest", "predict", "predict_proba", "apply"]
    assert len(report["steps"]["time to predict"]["details"]["seconds"]) >= 2


def test_no_failure_cancels_the_rest(check):
    reasons = {
        crashes: "crashed, with exit code 1",
        poisons_its_process: "RuntimeError: an illegal memory access",
        differs: "differs from the CPU in value",
        has_another_shape: "differs from the CPU in value",
        fails_on_the_cpu: "on the CPU, ZeroDivisionError",
    }
    status, report = check(*(Check(fault.__name__, results=fault) for fault in reasons), GOOD)
    assert (status, report["status"]) == (1, "failed")
    for fault, reason in reasons.items():
        step = report["steps"][fault.__name__]
        assert step["status"] == "failed"
        assert reason in step["summary"]
    assert "in poison" in str(report["steps"]["poisons_its_process"]["details"]["traceback"])
    assert statuses(report)["good"] == statuses(report)["time to predict"] == "passed"


def test_a_hang_fails_its_own_step_alone(check, monkeypatch):
    class Impatient(command.Workers):
        def call(self, function, contender, *arguments):
            if contender == STAND_IN:
                seconds = 0.5 if hung in arguments else np.inf
                self.limit_for = lambda _, own: seconds if own == STAND_IN else np.inf
            return super().call(function, contender, *arguments)

    hung = Check("hangs", results=hangs)
    monkeypatch.setattr(command, "Workers", Impatient)
    status, report = check(hung, GOOD)
    assert status == 1
    assert report["steps"]["hangs"]["summary"] == "stopped at the time limit of 0.5 s"
    assert statuses(report)["good"] == statuses(report)["time to predict"] == "passed"


def test_another_forest_is_a_failure(check):
    other = Contender("stand-in", "gpuforest", STAND_IN.options | {"min_samples_leaf": 20})
    status, report = check(GOOD, candidate=other)
    assert status == 1
    assert "the forest's threshold" in report["steps"]["good"]["summary"]


def test_comparisons_that_run_out_of_time_leave_some_for_the_timings(check, monkeypatch):
    monkeypatch.setattr(command, "_EQUALITY_FRACTION", 0)
    status, report = check(GOOD)
    assert (status, report["status"]) == (3, "incomplete")
    assert statuses(report) == {"GPU": "passed", "good": "not run", "time to predict": "passed"}


def test_the_report_is_whole_after_each_step(check, monkeypatch, tmp_path):
    def interrupt(*_):
        yield "good", command.Outcome("passed", "", {})
        raise KeyboardInterrupt

    monkeypatch.setattr(command.equality, "outcomes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        check(GOOD, Check("next"))
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["status"] == "incomplete"
    assert list(statuses(report).values()) == ["passed", "passed", "not run", "not run"]


def test_with_no_gpu_it_says_why_and_passes_nothing(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.chdir(tmp_path)
    assert main(["check", "--profile"]) == 3
    assert "GPU: CuPy cannot" in capsys.readouterr().out
    report = json.loads((tmp_path / "gpuforest-check.json").read_text())
    assert set(statuses(report).values()) == {"not run"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: COMMAND"),
        (["check", "--scale", "0"], "must be positive"),
        (["check", "--json", "no/such/folder.json"], "no folder"),
        (["check", "--json", "."], "is a folder"),
    ],
)
def test_bad_options_name_the_cause(capsys, arguments, message):
    with pytest.raises(SystemExit):
        main(arguments)
    assert message in capsys.readouterr().err


@pytest.mark.only_on("cuda")
def test_the_whole_command_on_reduced_sizes(backend, tmp_path):
    path = tmp_path / "report.json"
    options = ["--profile", "--scale", "0.0005", "--time-limit", "3000", "--json", path]
    status = subprocess.call([sys.executable, "-m", "gpuforest", "check", *options])
    report = json.loads(path.read_text())
    assert {name: s for name, s in report["steps"].items() if s["status"] != "passed"} == {}
    assert status == 0
    assert {case.name for case in cases.FITS + cases.ANALYSES} < set(report["steps"])
    kernels = report["steps"]["kernels to predict"]["details"]["kernels"]
    assert kernels["route._add_leaf_values"]["launches"] == 1
    stages = report["steps"]["kernels to fit fully grown"]["details"]["stages"]
    assert list(stages) == ["encode", "grow", "assemble"]
    assert min(stages.values()) > 0
