"""Jobs that time `gpuforest.inspection`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn.inspection

from gpuforest import inspection
from gpuforest.benchmarks.contenders import CONTENDERS
from gpuforest.benchmarks.jobs.timing import Benchmark, fitted, if_installed, sklearn_twin
from gpuforest.benchmarks.measure import Case, peak_mebibytes

# For each table and fraction of its rows: the columns, and the grid points for each.
_DEPENDENCE_CASES = {
    ("regression", 1.0): {
        "the strongest column": ([3], 100),
        "a middling column": ([2], 100),
        "a noise column": ([10], 100),
        "two columns": ([0, 1], 30),
    },
    ("tall", 0.05): {"one column": ([0], 100)},
}
# The table, the fraction of its rows, the trees, and the rows to explain.
_SHAP_CASES = [
    ("regression", 0.2, 50, 64),
    ("regression", 0.2, 50, 1),
    ("tall", 0.1, 50, 64),
    ("many_classes", 0.2, 20, 64),
]


def partial_dependence(scale: float, threads: int) -> Iterator[Benchmark]:
    """Beside scikit-learn's fastest method on the same trees.

    That is "recursion" for a regressor, which never looks at the rows, and "brute" for a
    classifier. A stronger column means less work for "recursion", and more for an exact mean.
    """
    for (name, fraction), cases in _DEPENDENCE_CASES.items():
        table, model = fitted(name, fraction * scale, threads, 50)
        method = "brute" if table.is_classification else "recursion"
        ours = partial(inspection.partial_dependence, model, table.X, verbose=False)
        twin = sklearn_twin(model, threads)
        theirs = partial(sklearn.inspection.partial_dependence, twin, table.X, method=method)
        for what, (columns, n_points) in cases.items():
            yield Benchmark(
                f"Partial dependence on {what} of {name}, {len(table.X):,} rows, 50 trees",
                partial(ours, columns, grid_resolution=n_points),
                {f"scikit-learn, {method}": partial(theirs, columns, grid_resolution=n_points)},
            )


def permutation(scale: float, threads: int) -> Iterator[Benchmark]:
    """Out-of-bag permutation importance, beside scikit-learn's with 5 repeats on the same rows."""
    ours = partial(inspection.oob_permutation_importance, verbose=False)
    theirs = partial(sklearn.inspection.permutation_importance, n_repeats=5, random_state=0)
    for name, fraction in (("tall", 0.04), ("regression", 0.1)):
        table, model = fitted(name, fraction * scale, threads)
        X, y = table.X, table.y
        peer = Case(table, 100, None, threads).build(CONTENDERS["sklearn"]).fit(X, y)
        title = f"Permutation importance, {name}, {len(X):,} x {X.shape[1]}, 100 trees"
        others = {"scikit-learn": partial(theirs, peer, X, y)}
        yield Benchmark(title, partial(ours, model, X, y), others)


def proximity(scale: float, threads: int) -> Iterator[Benchmark]:
    """Each row's ten closest rows, and the embedding, where a dense matrix would take 320 GB."""
    table, model = fitted("tall", scale, threads)
    analyses = {
        "Top-10 proximities": partial(inspection.proximity, model, top_k=10, verbose=False),
        "Proximity embedding": partial(inspection.proximity_embedding, model, verbose=False),
    }
    for title, analyse in analyses.items():
        analyse(table.X[:20])  # Compile first, so that the compiler's memory is not counted.
        call = partial(analyse, table.X)
        note = f"Peak memory {peak_mebibytes(call)}"
        yield Benchmark(f"{title}, {len(table.y):,} rows, 100 trees", call, note=note)


def shap(scale: float, threads: int) -> Iterator[Benchmark]:
    """SHAP values of fully grown forests, beside the shap package on the same trees."""
    for name, fraction, n_trees, n_rows in _SHAP_CASES:
        table, model = fitted(name, fraction * scale, threads, n_trees)
        rows, others, note = table.X[:n_rows], {}, ""
        ours = partial(inspection.shap_values, model, rows, verbose=False)
        if package := if_installed("shap"):
            theirs = package.TreeExplainer(sklearn_twin(model, threads)).shap_values
            others["shap"] = partial(theirs, rows, check_additivity=False)
            error = np.abs(ours().values[:2] - theirs(rows[:2])).max()
            note = f"they differ by {error:.0e} at most"
        title = f"SHAP for {len(rows)} of {name}'s {len(table.X):,} rows, {n_trees} trees"
        yield Benchmark(title, ours, others, note)
