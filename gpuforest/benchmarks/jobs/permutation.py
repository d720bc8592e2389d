"""Out-of-bag permutation importance, beside scikit-learn's with 5 repeats on the same rows."""

from collections.abc import Iterator
from functools import partial

from sklearn import ensemble
from sklearn.inspection import permutation_importance

import gpuforest
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import load_table
from gpuforest.inspection import oob_permutation_importance

_SHARE_OF_ROWS = {"tall": 0.04, "regression": 0.1}


def races(scale: float, threads: int) -> Iterator[Race]:
    for name, share in _SHARE_OF_ROWS.items():
        table = load_table(name, share * scale)
        kind = "RandomForest" + ("Classifier" if table.is_classification else "Regressor")
        ours, theirs = (
            getattr(library, kind)(n_jobs=threads, random_state=0).fit(table.X, table.y)
            for library in (gpuforest, ensemble)
        )
        rows, columns = table.X.shape
        yield Race(
            f"Permutation importance, {name}, {rows:,} x {columns}, 100 trees",
            partial(oob_permutation_importance, ours, table.X, table.y, verbose=False),
            {
                "scikit-learn": partial(
                    permutation_importance, theirs, table.X, table.y, n_repeats=5, random_state=0
                )
            },
        )
