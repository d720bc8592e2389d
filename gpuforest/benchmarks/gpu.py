"""What `--gpu` runs: equality with the CPU first, then the fits that are worth a GPU."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpuforest.benchmarks.compare import Comparison
from gpuforest.benchmarks.contenders import CONTENDERS, Contender
from gpuforest.benchmarks.measure import Case, stage_seconds
from gpuforest.benchmarks.tables import load_table
from gpuforest.benchmarks.workers import Failure, Workers

TOTAL_SECONDS = 540
TOLERANCE = 1e-12

# Table, scale and criterion. 200,000 training rows give nodes of every size, and so reach every
# kernel; the last two checks have histograms that outgrow shared memory.
_CHECKS = (
    ("tall", 1.25, "gini"),
    ("tall", 1.25, "entropy"),
    ("tall", 1.25, "misclassification"),
    ("regression", 5.0, "squared_error"),
    ("many_classes", 2.0, "gini"),
    ("wide", 1.0, "gini"),
)
_CHECK_TREES = 6

# Table, scale and depth. A third of the rows is held out, so "tall" is 1,000,000 + 500,000.
_FITS = (
    ("tall", 7.5, 16),
    ("tall", 7.5, None),
    ("regression", 15.0, 16),
    ("many_classes", 6.0, 16),
    ("wide", 6.0, None),
)


def check_equality(
    candidate: Contender, workers: Workers, threads: int, scale: float
) -> Iterator[tuple[str, list[str]]]:
    """Each check's name, and how the candidate differs from the compiled CPU kernels in it."""
    for name, table_scale, criterion in _CHECKS:
        table = load_table(name, table_scale * scale)
        missing = np.random.default_rng(0).random(table.X.shape) < 0.1
        missing[:, ::2] = False
        table = replace(table, X=np.where(missing, np.float32(np.nan), table.X))
        case = Case(table, _CHECK_TREES, None, threads)
        try:
            found = workers.call(differences_from_cpu, candidate, case, criterion)
        except Failure as failure:
            found = [str(failure)]
        yield f"{name}, {case.train_rows:,} rows, {criterion}", found


def differences_from_cpu(candidate: Contender, case: Case, criterion: str) -> list[str]:
    """Fit without weights and with them, since the two can take different kernels."""
    X_train, X_test, y_train, _ = case.split(candidate, seed=0)
    weights = np.random.default_rng(0).exponential(size=len(y_train))
    weights[::10] = 0
    found = []
    for label, sample_weight in (("unweighted", None), ("weighted", weights)):
        expected, actual = (
            case.build(contender, seed=0, criterion=criterion).fit(
                X_train, y_train, sample_weight=sample_weight
            )
            for contender in (CONTENDERS["gpuforest-cpu"], candidate)
        )
        names = list(actual._forest.differences(expected._forest))
        predictions = case.predict(actual, X_test), case.predict(expected, X_test)
        if not np.allclose(*predictions, rtol=TOLERANCE, atol=TOLERANCE):
            names.append("predictions")
        if names:
            found.append(f"{label} fits differ in {', '.join(names)}")
    return found


def cases(trees: int, threads: int, scale: float) -> Iterator[Case]:
    for name, table_scale, max_depth in _FITS:
        yield Case(load_table(name, table_scale * scale), trees, max_depth, threads, 1 / 3)


def add_stages(comparison: Comparison, candidate: Contender, case: Case, workers: Workers) -> None:
    """Time the stages in a fit of their own, because the device is synchronised between them."""
    for row in comparison.rows:
        if row.contender == candidate and not row.failure:
            try:
                comparison.stage_seconds = workers.call(stage_seconds, candidate, case)
            except Failure as failure:
                row.failure = f"while timing the stages: {failure}"
