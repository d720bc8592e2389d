"""One model in many threads, and one compile cache in many processes."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuforest
from gpuforest import export, inspection
from tests.backends import CPU
from tests.cases import plain_table
from tests.trees import assert_same_forest

X, y, sign = plain_table(500)


def test_many_threads_predict_from_one_model():
    model = CPU.classifier(50, voting="hard", n_jobs=2).fit(X, sign)
    expected = pickle.loads(pickle.dumps(model)).predict_proba(X)  # The model's caches stay cold.
    sizes, start = [1, 7, 100, 500] * 2, threading.Barrier(8)

    def predict(n_rows):
        start.wait()
        return [model.predict_proba(X[:n_rows]) for _ in range(10)]

    with ThreadPoolExecutor(8) as pool:
        for n_rows, results in zip(sizes, pool.map(predict, sizes), strict=True):
            np.testing.assert_array_equal(results, [expected[:n_rows]] * 10)


CALLS = {
    "predict": lambda model, X, y: model.predict(X),
    "predict_log_proba": lambda model, X, y: model.predict_log_proba(X),
    "predict_trees": lambda model, X, y: model.predict_trees(X),
    "score": lambda model, X, y: model.score(X, y),
    "feature_importances_": lambda model, X, y: model.feature_importances_,
    "estimators_": lambda model, X, y: model.estimators_[0].predict(X),
    "oob_curve": lambda model, X, y: inspection.oob_curve(model, X, y).loss,
    "shap_values": lambda model, X, y: inspection.shap_values(model, X).values,
    "partial_dependence": lambda model, X, y: inspection.partial_dependence(model, X, 0).average,
    "proximity": lambda model, X, y: inspection.proximity(model, X),
    "to_text": lambda model, X, y: export.to_text(model),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_refit_during_a_call_does_not_reach_it(monkeypatch, name):
    """The refit lands when the call first asks whether its model is fitted."""
    data, call = (X[:60], sign[:60]), CALLS[name]
    model = CPU.classifier(3, max_depth=3, kernels="portable").fit(*data)
    expected = call(model, *data)

    def refit(_):
        monkeypatch.undo()
        model.fit(X[:30, :1], np.array(list("abc") * 10))

    monkeypatch.setattr(type(model), "_check_fitted", refit)
    np.testing.assert_array_equal(call(model, *data), expected)
    assert model.n_features_in_ == 1


def fit(seed):
    return CPU.regressor(4, random_state=seed, n_jobs=2).fit(X, y)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"] if os.name == "posix" else ["spawn"])
def test_processes_fit_at_once_after_their_parent_used_threads(method):
    expected = list(map(fit, range(4)))
    with multiprocessing.get_context(method).Pool(2) as pool:
        for model, own in zip(pool.map_async(fit, range(4)).get(300), expected, strict=True):
            assert_same_forest(model, own)


DRAW = """
import numpy as np
from gpuforest._kernels.cpu.inputs import draw_counts

def draw():
    print(draw_counts(np.array([1]), 5, 99, 1).sum(), flush=True)
"""

FORK_WHILE_COMPILING = """
import os, signal, threading, time
from numba.core.compiler_lock import global_compiler_lock

def compile_slowly():
    with global_compiler_lock:
        begun.set()
        time.sleep(0.3)

begun = threading.Event()
threading.Thread(target=compile_slowly).start()
begun.wait()
for _ in range(2):
    if not os.fork():
        signal.alarm(100)
        draw()
        os._exit(0)
draw()
os.wait(), os.wait()
"""


@pytest.fixture
def run(tmp_path):
    """Run code on a fresh install, in which nothing is compiled and no home can be written."""
    package, ignored = tmp_path / "gpuforest", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gpuforest.__file__).parent, package, ignore=ignored)
    (package / "__init__.py").write_text("")  # Spares each process the import of scikit-learn.
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(package / "__init__.py"))
    settings = os.environ | homes | {"NUMBA_CACHE_DIR": ""}

    def run(code):
        command = [sys.executable, "-c", DRAW + code]
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.replace("\n", ""), "is compiling" in done.stderr

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_cache_is_filled_by_several_processes_at_once(run):
    assert run(FORK_WHILE_COMPILING) == ("999999", True)
    assert run("draw()") == ("99", False)


@pytest.mark.skipif(sys.platform != "linux", reason="knows where Linux keeps caches")
def test_an_install_where_nothing_can_be_written(run, tmp_path):
    (tmp_path / "gpuforest/_kernels/__pycache__").touch()  # A file stops even root.
    assert run("draw()") == ("99", True)
    assert not list(tmp_path.rglob("*.kernel"))


def test_a_fit_that_outlives_the_main_thread(monkeypatch):
    expected = fit(0)
    monkeypatch.setattr(threading.main_thread(), "is_alive", lambda: False)
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)
    assert_same_forest(fit(0), expected)
