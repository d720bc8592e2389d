"""Generated studies whose true curves and effects are known."""

import numpy as np


def survival_target(event, time):
    return np.rec.fromarrays([np.asarray(event, bool), time], names=["event", "time"])


def lifetimes(n_rows, seed=0):
    """X, y and each row's constant hazard, which follows column 0. A third are censored."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 4))
    hazard = np.exp(1.5 * X[:, 0])
    event, censoring = rng.exponential(1 / hazard), rng.exponential(2.0, n_rows)
    return X, survival_target(event <= censoring, np.minimum(event, censoring)), hazard


def trial(n_rows, seed=0):
    """X, y, the treatment and the true effect, which column 0 moves. Column 1 confounds."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 4))
    effect, treated = 1.0 + 2.0 * (X[:, 0] > 0.5), rng.random(n_rows) < 0.25 + 0.5 * X[:, 1]
    return X, 4 * X[:, 1] + effect * treated + rng.normal(size=n_rows), treated, effect
