"""SHAP values of fully grown forests, beside the shap package on the same trees."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import load_table
from gpuforest.export import to_sklearn
from gpuforest.inspection import shap_values

# Each table with its share of the usual rows, the trees, and the rows to explain.
_CASES = [
    ("regression", 0.2, 50, 64),
    ("regression", 0.2, 50, 1),
    ("tall", 0.1, 50, 64),
    ("many_classes", 0.2, 20, 64),
]


def races(scale: float, threads: int) -> Iterator[Race]:
    for name, share, n_trees, n_rows in _CASES:
        yield _race(name, share * scale, n_trees, n_rows, threads)


def _race(name: str, scale: float, n_trees: int, n_rows: int, threads: int) -> Race:
    table = load_table(name, scale)
    kind = RandomForestClassifier if table.is_classification else RandomForestRegressor
    model = kind(n_trees, n_jobs=threads, random_state=0, device="cpu").fit(table.X, table.y)
    rows = table.X[:n_rows]
    title = f"SHAP for {len(rows)} of {name}'s {len(table.X):,} rows, {n_trees} trees"

    def ours() -> np.ndarray:
        return shap_values(model, rows, verbose=False).values

    if not find_spec("shap"):
        return Race(title, ours, {})
    explainer = import_module("shap").TreeExplainer(
        to_sklearn(model, allow_rounding=True)
    )  # This is not timed.
    gap = np.abs(ours()[:2] - explainer.shap_values(rows[:2])).max()
    peers = {"shap": lambda: explainer.shap_values(rows, check_additivity=False)}
    return Race(title, ours, dict(peers), f"they differ by {gap:.0e} at most")
