"""Seeded tables and settings, chosen to be awkward."""

from dataclasses import dataclass, field

import numpy as np

CRITERIA = ["gini", "entropy", "misclassification", "squared_error"]

_EXTREMES = [-np.inf, -1e308, -1.0, -0.0, 0.0, 1e-300, 1.0, np.nextafter(1, 2), 1.7e308, np.inf]

COLUMNS = {
    "constant": lambda rng, n: np.full(n, 2.5),
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "few": lambda rng, n: rng.integers(-3, 4, n),
    "tied": lambda rng, n: np.where(rng.random(n) < 0.85, 0, rng.normal(size=n)),
    "distinct": lambda rng, n: rng.normal(size=n),
    "extreme": lambda rng, n: rng.choice(_EXTREMES, n),
    "gappy": lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
    "one_or_missing": lambda rng, n: rng.choice([1, np.nan], n),
    "missing": lambda rng, n: np.full(n, np.nan),
}

LIMITS = {
    "max_depth": lambda rng, n: int(rng.integers(1, 6)),
    "max_leaf_nodes": lambda rng, n: int(rng.integers(2, 25)),
    "min_samples_split": lambda rng, n: int(rng.integers(3, 30)),
    "min_samples_leaf": lambda rng, n: int(rng.integers(2, 12)),
    "min_weight_fraction_leaf": lambda rng, n: rng.uniform(0.005, 0.15),
    "min_impurity_decrease": lambda rng, n: rng.uniform(0.002, 0.02),
    "max_samples": lambda rng, n: int(rng.integers(n // 4, n // 2)),
    "bootstrap": lambda rng, n: False,
}

# With a 1 among them, these are exact multiples of the least, so no weight is rounded.
WEIGHTS = {
    "none": lambda rng, n: None,
    "small": lambda rng, n: np.r_[1.0, rng.integers(0, 6, n - 1)],
    "vast": lambda rng, n: np.r_[1.0, rng.integers(0, 8, n - 1) * 2 ** rng.integers(0, 40, n - 1)],
}


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    settings: dict = field(default_factory=dict)

    def fit(self, backend, n_estimators=2, **overrides):
        settings = self.settings | overrides
        make = backend.regressor if settings["criterion"] == "squared_error" else backend.classifier
        return backend.fit(make(n_estimators, **settings), self.X, self.y, self.weights)


def table(rng, n_rows, kinds):
    return np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(float)


def target(rng, X, criterion, n_classes=3):
    """Part signal and part noise, so that trees are neither shallow nor arbitrary."""
    signal = np.nan_to_num(np.clip(X, -2, 2), nan=1.5) @ rng.normal(size=X.shape[1])
    score = signal + rng.normal(size=len(X))
    if criterion == "squared_error":
        return score
    return np.argsort(np.argsort(score)) * n_classes // len(X)


def make_case(seed, criterion, n_rows, kinds=COLUMNS, weights="none", n_classes=3, **settings):
    rng = np.random.default_rng(seed)
    X = table(rng, n_rows, kinds)
    settings = {"criterion": criterion, "max_features": 2, "random_state": seed} | settings
    return Case(X, target(rng, X, criterion, n_classes), WEIGHTS[weights](rng, n_rows), settings)


def random_case(seed):
    """Any twelve seeds in a row cover every criterion with every kind of weight."""
    rng = np.random.default_rng([seed, 1])
    n_rows, n_columns = int(rng.choice([12, 60, 150, 320])), int(rng.integers(1, 10))
    kinds = [rng.choice(["distinct", "gappy", "few"]), *rng.choice(list(COLUMNS), n_columns - 1)]
    limits = {name: draw(rng, n_rows) for name, draw in LIMITS.items() if rng.random() < 0.2}
    return make_case(
        seed,
        CRITERIA[seed % 4],
        n_rows,
        kinds,
        weights=list(WEIGHTS)[seed % 3],
        n_classes=int(rng.choice([2, 2, 3, 5, 9])),
        max_features=int(rng.integers(1, n_columns + 1)),
        **limits,
    )


def plain_table(n_rows=120, n_columns=4, seed=0):
    """Normal columns, a noisy target that the first two drive, and that target's sign."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = 2 * X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=n_rows)
    return X, y, (y > 0).astype(int)


def column(values):
    return np.array(values, float)[:, None]
