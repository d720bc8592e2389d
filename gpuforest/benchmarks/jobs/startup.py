"""A whole new process that imports, fits digits and predicts."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from gpuforest.benchmarks.jobs import Race

_SCRIPT = """
from sklearn.datasets import load_digits
from {} import RandomForestClassifier
X, y = load_digits(return_X_y=True)
RandomForestClassifier(n_jobs={}).fit(X, y){}
"""


def races(scale: float, threads: int) -> Iterator[Race]:
    def run(module: str, then: str = ".predict(X)", **variables: str) -> None:
        command = [sys.executable, "-c", _SCRIPT.format(module, threads, then)]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)

    def run_first_ever(then: str) -> None:
        with tempfile.TemporaryDirectory() as empty:
            run("gpuforest", then, NUMBA_CACHE_DIR=empty)

    peers = {"sklearn": partial(run, "sklearn.ensemble")}
    yield Race("Once compiled", partial(run, "gpuforest"), dict(peers))
    yield Race("The first import and fit ever", partial(run_first_ever, ""), {})
    yield Race("The same, and the first prediction", partial(run_first_ever, ".predict(X)"), {})
