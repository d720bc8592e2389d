"""A job that times whole processes, from their imports to their exit."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from gpuforest._kernels.warm_up import ALWAYS_COMPILE
from gpuforest.benchmarks.jobs.timing import Benchmark

_FIT = """
import numpy as np
from {module} import RandomForest{kind} as Forest
rng = np.random.default_rng(0)
X = rng.normal(size=(4500, 13))
X[:, 6:] = np.round(2 * X[:, 6:])
y = X[:, 0] * X[:, 1] + X[:, 7] / 2 + rng.normal(size=4500)
y = y > 0 if hasattr(Forest, "predict_proba") else y
model = Forest(n_jobs={threads}, random_state=0).fit(X, y)
model.predict(X)
"""
_SAVE = {
    "gpuforest": "import gpuforest; gpuforest.save(model, 'ours')",
    "sklearn.ensemble": "import pickle; pickle.dump(model, open('theirs', 'wb'))",
}
_LOAD = {
    "gpuforest": "import gpuforest; model = gpuforest.load('ours')",
    "sklearn.ensemble": "import pickle; model = pickle.load(open('theirs', 'rb'))",
}
_PREDICT_ONE_ROW = "model.predict([[0.0] * 13])"
_ONE_TREE = """
from sklearn.datasets import load_breast_cancer
from gpuforest import RandomForestClassifier
RandomForestClassifier(1, kernels={!r}).fit(*load_breast_cancer(return_X_y=True))
"""


def startup(scale: float, threads: int) -> Iterator[Benchmark]:
    """Whole new processes that fit or load a forest, with an empty cache and with a warm one."""
    with tempfile.TemporaryDirectory() as folder:

        def run(code: str, is_warm: bool = False) -> None:
            cache = folder if is_warm else tempfile.mkdtemp(dir=folder)
            variables = os.environ | {"NUMBA_CACHE_DIR": cache, ALWAYS_COMPILE: ""}
            command = [sys.executable, "-c", code]
            subprocess.run(command, check=True, capture_output=True, cwd=folder, env=variables)

        fit = partial(_FIT.format, threads=threads)
        scripts = {
            "Fit a classifier and predict": [fit(module=m, kind="Classifier") for m in _SAVE],
            "Fit a regressor and predict": [fit(module=m, kind="Regressor") for m in _SAVE],
            "Load and predict a row": [f"{load}; {_PREDICT_ONE_ROW}" for load in _LOAD.values()],
        }
        for module, save in _SAVE.items():
            run(fit(module=module, kind="Classifier") + save)
        for is_warm in (False, True):
            if is_warm:
                run("import gpuforest; gpuforest.precompile()", is_warm)
            for title, (ours, theirs) in scripts.items():
                title += f"; 100 trees on 4,500 x 13, {'warm' if is_warm else 'empty'} cache"
                others = {"sklearn": partial(run, theirs)}
                yield Benchmark(title, partial(run, ours, is_warm), others)
        compiled, portable = (_ONE_TREE.format(each) for each in ("compiled", "portable"))
        others = {"without compiling": partial(run, portable)}
        yield Benchmark("Compile a fit, with an empty cache", partial(run, compiled), others)
