"""Partial dependence of fully grown forests, beside scikit-learn at its fastest on the same trees.

That is "recursion" for a regressor, which never looks at the rows, and "brute" for a classifier.
The stronger a column, the less work for "recursion" and the more for an exact mean.
"""

from collections.abc import Iterator
from functools import partial

from sklearn import inspection

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import load_table
from gpuforest.export import to_sklearn
from gpuforest.inspection import partial_dependence

# Each table with its share of the usual rows; and columns, with the points for each.
_CASES = {
    ("regression", 1.0): {
        "the strongest column": ([3], 100),
        "a middling column": ([2], 100),
        "a noise column": ([10], 100),
        "two columns": ([0, 1], 30),
    },
    ("tall", 0.05): {"one column": ([0], 100)},
}


def races(scale: float, threads: int) -> Iterator[Race]:
    for (name, share), cases in _CASES.items():
        table = load_table(name, share * scale)
        kind = RandomForestClassifier if table.is_classification else RandomForestRegressor
        model = kind(50, n_jobs=threads, random_state=0, device="cpu").fit(table.X, table.y)
        peer = to_sklearn(model, allow_rounding=True).set_params(n_jobs=threads)
        method = "brute" if table.is_classification else "recursion"
        for what, (columns, n_points) in cases.items():
            ours = partial(partial_dependence, model, verbose=False)
            theirs = partial(inspection.partial_dependence, peer, method=method)
            yield Race(
                f"Partial dependence on {what} of {name}, {len(table.X):,} rows, 50 trees",
                partial(ours, table.X, columns, grid_resolution=n_points),
                {
                    f"scikit-learn, {method}": partial(
                        theirs, table.X, columns, grid_resolution=n_points
                    )
                },
            )
