"""One contender's time, peak memory and loss on one split. This runs inside its own process."""

import contextlib
import ctypes
import gc
import platform
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from gpuforest._arrays import gpu
from gpuforest.benchmarks.contenders import Contender
from gpuforest.benchmarks.tables import Dataset

_PREDICT_CALLS = 3
_PREDICT_SECONDS = 0.5  # A slower prediction is not repeated.
_PEER_WARM_UP_ROWS = 300
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_DEVICE_POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Case:
    """A table and the forest to grow on it."""

    table: Dataset
    trees: int
    max_depth: int | None
    threads: int
    test_fraction: float = 0.2
    estimator: str = "forest"

    @property
    def test_rows(self) -> int:
        return round(len(self.table.y) * self.test_fraction)

    def split(self, contender: Contender, seed: int = 0) -> list[Any]:
        """X_train, X_test, y_train and y_test; NaN is imputed if the contender needs that."""
        X = self.table.X if contender.is_peer or self.table.frame is None else self.table.frame
        X_train, X_test, y_train, y_test = train_test_split(
            X, self.table.y, test_size=self.test_rows, random_state=seed
        )
        if self.needs_filling(contender):
            imputer = SimpleImputer(strategy="median", keep_empty_features=True).fit(X_train)
            X_train, X_test = imputer.transform(X_train), imputer.transform(X_test)
        parts = X_train, X_test, y_train, y_test
        return [np.ascontiguousarray(p) if isinstance(p, np.ndarray) else p for p in parts]

    def needs_filling(self, contender: Contender) -> bool:
        X = self.table.X
        return not contender.takes_nan and not sparse.issparse(X) and bool(np.isnan(X).any())

    def reason_to_skip(self, contender: Contender) -> str | None:
        """Why the contender cannot run this case, if it cannot."""
        if self.estimator not in contender.estimators:
            return "it has no such estimator"
        if sparse.issparse(self.table.X) and not contender.takes_sparse:
            return "it takes no sparse table"
        if self.max_depth and not contender.takes_depth:
            return "it has no depth limit"
        return None

    def build(self, contender: Contender, seed: int = 0, **parameters: Any) -> Any:
        return contender.build(
            self.estimator,
            self.table.is_classification,
            n_estimators=self.trees,
            max_depth=self.max_depth,
            n_jobs=self.threads,
            random_state=seed,
            **parameters,
        )

    def predict(self, model: Any, X: Any) -> NDArray[Any]:
        """Class probabilities, targets or anomaly scores, on the host."""
        if self.estimator == "isolation":
            return -np.asarray(model.score_samples(X))
        predict = model.predict_proba if self.table.is_classification else model.predict
        return np.asarray(predict(X))


@dataclass(frozen=True)
class Measurement:
    fit_seconds: float
    predict_seconds: float
    host_bytes: int | None
    device_bytes: int | None
    loss: float  # Brier score, mean squared error or `isolation_loss`
    accuracy: float | None


def describe_depth(max_depth: int | None) -> str:
    return f"depth {max_depth}" if max_depth else "fully grown"


def describe_time(seconds: float) -> str:
    unit, size = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / size:.4g} {unit}"


def seconds_of(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def warm_up(contender: Contender, case: Case) -> None:
    """Import, compile and start threads, so that none of it is timed."""
    X_train, X_test, y_train, _ = case.split(contender)
    # gpuforest chooses kernels by node size, so only the whole table compiles all that it needs.
    rows = slice(_PEER_WARM_UP_ROWS if contender.is_peer else None)
    model = replace(case, trees=2).build(contender)
    case.predict(model.fit(X_train[rows], y_train[rows]), X_test[rows])


def measure(contender: Contender, case: Case, seed: int, with_memory: bool) -> Measurement:
    """Fit and predict. Peak memory covers the fit, and so includes the fitted model."""
    X_train, X_test, y_train, y_test = case.split(contender, seed)
    model = case.build(contender, seed)
    found: dict[str, Any] = {"host_bytes": None, "device_bytes": None}

    def fit() -> None:
        start = perf_counter()
        model.fit(X_train, y_train)
        if contender.on_gpu:
            gpu.synchronize()
        found["fit_seconds"] = perf_counter() - start

    def fit_on_gpu() -> None:
        found["device_bytes"] = device_peak(fit)

    if with_memory:
        found["host_bytes"] = host_peak(fit_on_gpu if contender.on_gpu else fit)
    else:
        fit()
    contender.check_fitted(model)

    predict_seconds: list[float] = []
    while len(predict_seconds) < _PREDICT_CALLS and sum(predict_seconds) < _PREDICT_SECONDS:
        start = perf_counter()
        predicted = case.predict(model, X_test)
        predict_seconds.append(perf_counter() - start)

    if case.estimator == "isolation":
        loss, accuracy = isolation_loss(predicted, y_test, case.table.is_classification), None
    elif case.table.is_classification:
        loss, accuracy = brier_and_accuracy(predicted, np.unique(y_train), y_test)
    else:
        loss, accuracy = float(np.mean((predicted - y_test) ** 2)), None
    return Measurement(predict_seconds=min(predict_seconds), loss=loss, accuracy=accuracy, **found)


def isolation_loss(scores: NDArray[Any], y: NDArray[Any], is_classification: bool) -> float:
    """1 - AUC, where the anomalies are the rarest class, or the top twentieth of the targets."""
    labels, counts = np.unique(y, return_counts=True)
    is_rare = y == labels[counts.argmin()] if is_classification else y >= np.quantile(y, 0.95)
    return 1 - float(roc_auc_score(is_rare, scores))


def brier_and_accuracy(
    probabilities: NDArray[Any], classes: NDArray[Any], y: NDArray[Any]
) -> tuple[float, float]:
    """The Brier score is summed over classes. One that training never saw has probability 0."""
    is_true = y[:, None] == classes
    errors = np.sum((probabilities - is_true) ** 2, axis=1, dtype=np.float64) + ~is_true.any(axis=1)
    return float(errors.mean()), float(np.mean(classes[probabilities.argmax(axis=1)] == y))


def host_peak(work: Callable[[], object]) -> int | None:
    """The most resident bytes that a call adds. It is None without Linux and glibc."""
    before = None
    if _GLIBC:
        gc.collect()
        _GLIBC.malloc_trim(0)
        with contextlib.suppress(OSError, IndexError):  # Not every kernel has the mark.
            Path("/proc/self/clear_refs").write_text("5")  # This resets it.
            before = _high_water_mark()
    work()
    return None if before is None else max(0, _high_water_mark() - before)


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def peak_mebibytes(work: Callable[[], object]) -> str:
    return "unknown" if (peak := host_peak(work)) is None else f"{peak / 2**20:,.0f} MiB"


def release_device_memory() -> None:
    """Return CuPy's cached blocks to the driver."""
    import cupy

    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()


def device_peak(work: Callable[[], object]) -> int:
    """Device bytes, polled from the driver so that every allocator is counted alike."""
    release_device_memory()
    memory_info, finished = gpu.cuda().runtime.memGetInfo, threading.Event()
    free = [memory_info()[0]]

    def poll() -> None:
        while not finished.wait(_DEVICE_POLL_SECONDS):
            free.append(memory_info()[0])

    threading.Thread(target=poll).start()
    try:
        work()
    finally:
        finished.set()
    return free[0] - min(*free, memory_info()[0])
