"""Small jobs use the portable kernels until compiling pays."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import gpuforest
from gpuforest import RandomForestClassifier, inspection
from gpuforest._arrays.backend import NoRoomError
from gpuforest._arrays.threads import check_cancelled, each_in_threads
from gpuforest._kernels import caching, warm_up
from gpuforest._kernels.warm_up import Workload


class Machine:
    """An installation with a clock of its own, on which compiling only leaves a file."""

    def __init__(self, monkeypatch, folder):
        self.monkeypatch, self.folder, self.now = monkeypatch, folder, 0.0
        monkeypatch.setenv(warm_up.ALWAYS_COMPILE, "")
        monkeypatch.setattr(caching, "_folders", lambda: ([folder], folder))
        monkeypatch.setattr(warm_up, "process_time", lambda: self.now)
        monkeypatch.setattr(warm_up, "perf_counter", lambda: 5 * self.now)  # It is busy.
        monkeypatch.setattr(warm_up, "_is_imported", lambda: self.has_imported)
        self.restart()

    def restart(self):
        self.has_imported, self.in_memory = False, set()
        warm_up._spent_before_compiling.cache_clear()
        self.monkeypatch.setattr(warm_up, "_spent_in_process", caching.SpentTime())
        self.monkeypatch.setattr(warm_up, "_compiled", set())

    def fit(self, seconds, estimate=None, kernels=("_encode", "split_nodes-1", "summarise")):
        """The letter p for portable, c for compiled, or w if it had to wait for the compiler."""

        def load(name):
            file = self.folder / f"{name}.kernel"
            if name in self.in_memory or file.exists():
                return False
            warm_up.before_compiling(name)
            self.in_memory.add(name)
            if self.folder.exists():
                file.touch()
            return True

        def compiled():
            self.has_imported = True
            waits = [any(each_in_threads(load, [name], 1, slow=True)) for name in kernels]
            return "w" if any(waits) else "c"

        def portable():
            for _ in range(8):
                check_cancelled()
                self.now += seconds / 8
            return "p"

        return warm_up.run(Workload("split_nodes", estimate or seconds), compiled, portable)

    def fits(self, n_fits, seconds, restarts=False, **options):
        outcomes = ""
        for _ in range(n_fits):
            if restarts:
                self.restart()
            outcomes += self.fit(seconds, **options)
        return outcomes


@pytest.fixture
def machine(monkeypatch, tmp_path):
    (tmp_path / "cache").mkdir()
    yield Machine(monkeypatch, tmp_path / "cache")
    warm_up._spent_before_compiling.cache_clear()


def test_a_large_job_compiles_at_once(machine):
    assert machine.fits(2, 11) + machine.fit(0.01) == "wcc"


@pytest.mark.parametrize("restarts", [False, True])
def test_small_jobs_add_up_in_one_process_and_across_many(machine, restarts):
    assert machine.fits(4, 2, restarts) == "pppp"
    assert not machine.has_imported
    assert machine.fits(3, 2, restarts) == "wcc"


def test_a_warm_cache_leaves_only_the_import_to_pay(machine):
    machine.fit(11)
    assert machine.fits(100, 0.125, restarts=True) == "p" * 100
    assert machine.fits(4, 0.125) == "ppcc"


def test_other_types_earn_their_own_wait_and_a_quick_kernel_needs_less(machine):
    assert machine.fits(3, 4) == "ppw"
    assert machine.fits(4, 4, kernels=["split_nodes-2"]) == "ppwc"
    assert machine.fits(5, 0.25, kernels=["split_nodes-2", "count_missing"]) == "pppwc"


def test_a_job_that_was_far_underestimated_gives_up_and_compiles(machine):
    assert machine.fit(32, estimate=0.1) == "w"
    assert machine.now == 12


def test_a_job_too_large_for_the_portable_kernels_compiles(machine):
    def refuse():
        raise NoRoomError

    assert warm_up.run(Workload("split_nodes", 0.1), lambda: "compiled", refuse) == "compiled"


def test_a_cache_that_vanishes_leaves_each_process_to_count_alone(machine):
    machine.folder.rmdir()
    assert machine.fits(6, 2, restarts=True) == "pppppp"
    assert machine.fits(5, 2) == "pppwc"


@pytest.mark.parametrize("damage", [b"", b"\xff", b": nan", b": -1e9"])
def test_a_damaged_tally_starts_again(machine, damage):
    machine.fit(8)
    (file,) = machine.folder.iterdir()
    file.write_bytes(damage)
    assert machine.fits(3, 4, restarts=True) == "ppw"


def test_each_main_kernel_exists():
    source = "".join(map(Path.read_text, Path(warm_up.__file__).parent.glob("cpu/*.py")))
    for name in warm_up._SECONDS_TO_COMPILE:
        assert f"\ndef {name}" in source


def results(X, y):
    model = RandomForestClassifier(20, max_depth=2, oob_score=True, random_state=0).fit(X, y)
    return model.kernels_, [
        model.oob_decision_function_,
        model.predict_proba(X),
        inspection.oob_permutation_importance(model, X, y).importances,
        inspection.shap_values(model, X[:2]).values,
        inspection.partial_dependence(model, X[:5], 0, grid_resolution=3).average,
    ]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_small_jobs_give_the_results_of_the_compiled_kernels(request, container):
    X = np.random.default_rng(0).integers(0, 5, (60, 3)).astype(float)
    y = X[:, 0] + X[:, 1] > 4
    compiled, expected = results(container(X), y)
    request.getfixturevalue("machine").monkeypatch.setattr(
        "gpuforest._kernels.cpu.CpuKernels", None
    )
    portable, actual = results(container(X), y)
    assert (compiled, portable) == ("compiled", "portable")
    for own, other in zip(actual[:3], expected, strict=False):
        np.testing.assert_array_equal(own, other)
    for own, other in zip(actual[3:], expected[3:], strict=True):
        np.testing.assert_allclose(own, other, atol=1e-14)


def run_python(code, folder, **variables):
    variables |= {
        warm_up.ALWAYS_COMPILE: "",
        "PYTHONPATH": str(Path(gpuforest.__file__).parents[1]),
    }
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


FIRST_USE = """
import sys, threading, gpuforest
from sklearn.datasets import load_iris
X, y = load_iris(return_X_y=True)
model = gpuforest.RandomForestClassifier(20, oob_score=True, random_state=0)
gpuforest.save(model.fit(X, y), "model")
model = gpuforest.load("model")
print(model.kernels_, model.predict(X[:1]), "numba" in sys.modules, threading.active_count())
"""


def test_a_first_use_is_silent_and_does_not_import_numba(tmp_path):
    done = run_python(FIRST_USE, tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
    assert (done.stdout, done.stderr) == ("portable [0] False 1\n", "")


WITH_A_STALE_CACHE = """
import gpuforest
from gpuforest._kernels import caching, warm_up

model = gpuforest.DecisionTreeRegressor(kernels="portable").fit([[0], [1]], [3, 4])
model.set_params(kernels="auto")
(caching.cache_folder() / "_route_rows-stale.kernel").touch()
warm_up._SECONDS_TO_IMPORT, warm_up._Stopwatch.seconds = 1.0, 0.75
warm_up._Stopwatch.has_run_out = lambda _: False
for _ in range(7):
    print(model.predict([[1]]), len(list(caching.cache_folder().glob("*.kernel"))) - 1, end=" ")
"""


def test_real_predictions_pass_over_a_stale_cache_and_compile_in_the_end(tmp_path):
    done = run_python(WITH_A_STALE_CACHE, tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
    assert done.stdout == "[4.] 0 " * 5 + "[4.] 1 " * 2  # Two calls pay for the import.
    assert done.stderr.count("is compiling") == 1
