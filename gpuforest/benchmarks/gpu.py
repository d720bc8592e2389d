"""What `--gpu` runs: equality with the CPU first, then the fits that are worth a GPU."""

import math
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuforest.benchmarks.compare import Comparison, compare
from gpuforest.benchmarks.contenders import CONTENDERS, Contender
from gpuforest.benchmarks.measure import Case, measure, stage_seconds
from gpuforest.benchmarks.tables import load_table
from gpuforest.benchmarks.workers import STOPPED, Failure, Workers

TOTAL_SECONDS = 540
TREES = 100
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


class _Fit(NamedTuple):
    table: str
    scale: float
    max_depth: int | None
    test_share: float = 1 / 3
    share_of_trees: float = 1.0


# The most wanted come first, in case the time runs out.
_FITS = (
    _Fit("tall", 7.5, 16),  # 1,000,000 + 500,000 rows
    _Fit("tall", 7.5, None),
    _Fit("regression", 15.0, 16),
    _Fit("many_classes", 6.0, 16),
    _Fit("wide", 6.0, None),
    _Fit("tall", 52.5, 16, 1 / 21, 0.2),  # 10,000,000 + 500,000 rows
)
_N_REPEATED_FITS = 2
_SECONDS_BESIDE = 30.0
"""For one fit by any contender but the candidate, so that a slow one cannot spend the whole run."""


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


def comparisons(
    candidate: Contender, contenders: list[Contender], workers: Workers, options: Namespace
) -> Iterator[Comparison]:
    workers.ration = lambda function, contender: (
        _SECONDS_BESIDE if function is measure and contender != candidate else math.inf
    )
    for number, fit in enumerate(_FITS):
        if workers.seconds_left() <= 0:  # Even making a table may take half a minute.
            raise SystemExit(f"The time ran out with {len(_FITS) - number} table(s) left.")
        table = load_table(fit.table, fit.scale * options.scale)
        trees = math.ceil((options.trees or TREES) * fit.share_of_trees)
        case = Case(table, trees, fit.max_depth, options.threads, fit.test_share)
        repeats = options.repeats if number < _N_REPEATED_FITS else 1
        comparison = compare(case, contenders, workers, options.seeds, repeats)
        for row in comparison.rows:
            if row.contender != candidate and (row.failure or "").startswith(STOPPED):
                row.failure, row.skipped = None, row.failure
        _add_stages(comparison, candidate, case, workers)
        yield comparison


def _add_stages(comparison: Comparison, candidate: Contender, case: Case, workers: Workers) -> None:
    """Time the stages in a fit of their own, because the device is synchronised between them."""
    for row in comparison.rows:
        if row.contender == candidate and not row.failure:
            try:
                comparison.stage_seconds = workers.call(stage_seconds, candidate, case)
            except Failure as failure:
                row.failure = f"while timing the stages: {failure}"
