"""The tables on which `--gpu` times the GPU beside the CPU, the portable kernels and cuML."""

import math
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

from gpuforest.benchmarks.compare import Comparison, compare
from gpuforest.benchmarks.contenders import Contender
from gpuforest.benchmarks.measure import Case, measure
from gpuforest.benchmarks.tables import load_table
from gpuforest.benchmarks.workers import STOPPED, Workers

TOTAL_SECONDS = 540
TREES = 100


class _Fit(NamedTuple):
    table: str
    scale: float
    max_depth: int | None
    test_fraction: float = 1 / 3
    fraction_of_trees: float = 1.0


# The most important come first, in case the time runs out.
_FITS = (
    _Fit("tall", 7.5, 16),  # 1,000,000 + 500,000 rows
    _Fit("tall", 7.5, None),
    _Fit("regression", 15.0, 16),
    _Fit("many_classes", 6.0, 16),
    _Fit("wide", 6.0, None),
    _Fit("tall", 52.5, 16, 1 / 21, 0.2),  # 10,000,000 + 500,000 rows
)
_N_REPEATED_FITS = 2
_SECONDS_FOR_OTHERS = 30.0
"""The limit for one fit by another contender, so that a slow one cannot take the whole run."""


def comparisons(
    candidate: Contender, contenders: list[Contender], workers: Workers, options: Namespace
) -> Iterator[Comparison]:
    workers.limit_for = lambda function, contender: (
        _SECONDS_FOR_OTHERS if function is measure and contender != candidate else math.inf
    )
    for number, fit in enumerate(_FITS):
        if workers.seconds_left() <= 0:  # Even making a table may take half a minute.
            raise SystemExit(f"The time ran out with {len(_FITS) - number} table(s) left.")
        table = load_table(fit.table, fit.scale * options.scale)
        trees = math.ceil((options.trees or TREES) * fit.fraction_of_trees)
        case = Case(table, trees, fit.max_depth, options.threads, fit.test_fraction)
        repeats = options.repeats if number < _N_REPEATED_FITS else 1
        comparison = compare(case, contenders, workers, options.seeds, repeats)
        for row in comparison.rows:
            if row.contender != candidate and (row.failure or "").startswith(STOPPED):
                row.failure, row.skipped = None, row.failure
        yield comparison
