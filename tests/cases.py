"""Seeded tables and settings, chosen to be awkward."""

from dataclasses import dataclass, field

import numpy as np

from tests.recipes import Trainer
from tests.reference_tree import REGRESSION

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

LEVELS = {
    "few_levels": lambda rng, n: rng.choice([0, 3, 4, 9, 70], n),
    "some_levels": lambda rng, n: rng.integers(0, 25, n),
    "gappy_levels": lambda rng, n: rng.choice([0, 1, 2, 3, 4, 5, np.nan], n),
    "one_level": lambda rng, n: rng.choice([7, np.nan], n),
    "ids": lambda rng, n: rng.integers(0, 4 * n, n),
    "gappy_ids": lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.integers(0, 60, n)),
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

    def train(self, backend, n_estimators=2, **overrides):
        trainer = Trainer(backend, n_estimators, **self.settings | overrides)
        return trainer.fit(self.X, self.y, self.weights)


def table(rng, n_rows, kinds):
    return np.column_stack([(COLUMNS | LEVELS)[kind](rng, n_rows) for kind in kinds]).astype(float)


def target(rng, X, criterion, n_classes=3):
    """Part signal and part noise, so that trees are neither shallow nor arbitrary."""
    signal = np.nan_to_num(np.clip(X, -2, 2), nan=1.5) @ rng.normal(size=X.shape[1])
    score = signal + rng.normal(size=len(X))
    if criterion == "squared_error":
        return score
    if criterion == "poisson":
        return np.exp(np.clip(score, -6, 6) / 2) * (rng.random(len(X)) < 0.7)
    return np.argsort(np.argsort(score)) * n_classes // len(X)


def make_case(
    seed, criterion, n_rows, kinds=COLUMNS, weights="none", n_classes=3, n_outputs=1, **settings
):
    rng = np.random.default_rng(seed)
    X = table(rng, n_rows, kinds)
    settings = {"criterion": criterion, "max_features": 2, "random_state": seed} | settings
    drivers = X.copy()
    if categorical := tuple(index for index, kind in enumerate(kinds) if kind in LEVELS):
        settings["categorical"] = categorical
        drivers[:, categorical] = np.sin(5 * X[:, categorical])
    y = [target(rng, drivers, criterion, n_classes + output) for output in range(n_outputs)]
    y = y[0] if n_outputs == 1 else np.column_stack(y)
    return Case(X, y, WEIGHTS[weights](rng, n_rows), settings)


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


def random_mixture(seed, may_have_levels=True):
    """Like `random_case`, with any of the features that `Case.train` can add."""
    rng = np.random.default_rng([seed, 2])
    criterion = [*CRITERIA, "poisson"][seed % 5]
    n_rows = int(rng.choice([12, 60, 150, 320]))
    kinds = [rng.choice(["distinct", "gappy", "few"]), *rng.choice(list(COLUMNS), rng.integers(5))]
    if may_have_levels and rng.random() < 0.5:
        kinds += list(rng.choice(list(LEVELS), rng.integers(1, 4)))
    settings = {name: draw(rng, n_rows) for name, draw in LIMITS.items() if rng.random() < 0.15}
    settings["max_features"] = int(rng.integers(1, len(kinds) + 1))
    settings["random_splits"] = bool(rng.random() < 0.3)
    settings["ccp_alpha"] = rng.uniform(0.001, 0.02) if rng.random() < 0.2 else 0.0
    settings["balanced"] = criterion not in REGRESSION and bool(rng.random() < 0.3)
    if rng.random() < 0.3:
        directions = [0 if kind in LEVELS else int(rng.integers(-1, 2)) for kind in kinds[1:]]
        settings |= {"monotonic": (int(rng.choice([-1, 1])), *directions), "n_classes": 2}
    else:
        settings["n_classes"] = int(rng.choice([2, 3, 5, 9]))
        if criterion != "misclassification" and rng.random() < 0.4:
            settings["n_outputs"] = int(rng.integers(2, 4))
    return make_case(seed, criterion, n_rows, kinds, list(WEIGHTS)[seed % 3], **settings)


def widest_codes(seed, criterion, n_samples, **settings):
    """A table with more levels than 16 bits can number, of which a tree takes a few rows."""
    case = make_case(seed, criterion, 66_000, ["ids", "few_levels", "gappy"], **settings)
    case.X[:, 0] = np.random.default_rng(seed).permutation(66_000)
    case.X[:300, 0] = np.nan
    case.settings["max_samples"] = n_samples
    return case


def plain_table(n_rows=120, n_columns=4, seed=0):
    """Normal columns, a noisy target that the first two drive, and that target's sign."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = 2 * X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=n_rows)
    return X, y, (y > 0).astype(int)


def column(values):
    return np.array(values, float)[:, None]
