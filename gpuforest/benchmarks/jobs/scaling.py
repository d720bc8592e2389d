"""How a fit's time and memory follow the threads, rows, columns, classes and trees."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.datasets import make_classification

from gpuforest import DecisionTreeClassifier, RandomForestClassifier
from gpuforest.benchmarks import memory
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import MIN_ROWS


def races(scale: float, threads: int) -> Iterator[Race]:
    base = {"rows": max(MIN_ROWS, round(50_000 * scale)), "columns": 25, "classes": 4, "trees": 20}

    def fit(n_jobs: int, rows: int, columns: int, classes: int, trees: int) -> Callable[[], object]:
        X, y = make_classification(
            rows, columns, n_informative=15, n_classes=classes, flip_y=0.2, random_state=0
        )
        model = RandomForestClassifier(trees) if trees > 1 else DecisionTreeClassifier()
        model.set_params(n_jobs=n_jobs, device="cpu", random_state=0)
        return partial(model.fit, X.astype(np.float32), y)

    for rows, trees in ((base["rows"] // 10, 100), (4 * base["rows"], 100), (10 * base["rows"], 1)):
        size = base | {"rows": max(MIN_ROWS, rows), "trees": trees}
        title = f"{threads} threads; {trees} tree(s) of {size['rows']:,} rows"
        yield Race(title, fit(threads, **size), {"one thread": fit(1, **size)})

    small = fit(threads, **base)
    for name, count in base.items():
        large = fit(threads, **base | {name: 10 * count})
        note = f"Peak memory {_peak(large)} against {_peak(small)}"
        yield Race(f"{10 * count:,} {name}", large, {f"{count:,}": small}, note)


def _peak(fit: Callable[[], object]) -> str:
    with memory.host_peak() as peak:
        fit()
    return "unknown" if peak.bytes is None else f"{peak.bytes / 2**20:.0f} MiB"
