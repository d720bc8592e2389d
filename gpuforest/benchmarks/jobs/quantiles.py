"""Quantile regression, beside quantile-forest."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss

from gpuforest import RandomForestQuantileRegressor
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import load_table

_LEVELS = [0.05, 0.5, 0.95]
_SETTINGS: dict[str, dict[str, Any]] = {
    "full trees": {},
    "leaves of 5, all kept": {"min_samples_leaf": 5, "max_samples_leaf": None},
    "leaves of 5, one kept": {"min_samples_leaf": 5, "max_samples_leaf": 1},
}


def races(scale: float, threads: int) -> Iterator[Race]:
    table = load_table("regression", scale * 0.6)
    n_rows = len(table.y) // 3
    X, y, new, truth = table.X[:n_rows], table.y[:n_rows], table.X[n_rows:], table.y[n_rows:]

    def loss_of(model: Any) -> float:
        pairs = zip(model.predict(new, _LEVELS).T, _LEVELS, strict=True)
        return sum(mean_pinball_loss(truth, each, alpha=q) for each, q in pairs) / len(_LEVELS)

    def fit_and_predict(model: Any) -> object:
        return clone(model).fit(X, y).predict(new, _LEVELS)

    for title, own in _SETTINGS.items():
        settings: dict[str, Any] = {"n_jobs": threads, "random_state": 0} | own
        ours, peers = RandomForestQuantileRegressor(device="cpu", **settings).fit(X, y), {}
        if find_spec("quantile_forest"):
            kind = import_module("quantile_forest").RandomForestQuantileRegressor
            peers["quantile-forest"] = kind(**settings).fit(X, y)
        losses = " against ".join(f"{loss_of(model):.4f}" for model in (ours, *peers.values()))
        yield Race(
            f"3 quantiles of {len(new):,} rows; {title}",
            partial(ours.predict, new, _LEVELS),
            {name: partial(peer.predict, new, _LEVELS) for name, peer in peers.items()},
            f"Pinball loss {losses}",
        )
        if not own:
            others = {name: partial(fit_and_predict, peer) for name, peer in peers.items()}
            title = f"The same, after a fit on {n_rows:,} rows"
            yield Race(title, partial(fit_and_predict, ours), dict(others))
