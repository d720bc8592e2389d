"""A survival forest's curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpuforest._arrays.backend import to_host
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.fitted import check_model
from gpuforest._estimators.survival_forest import RandomSurvivalForest
from gpuforest.plotting._axes import BLUE, INK, add_legend, largest, note, prepared, series_style

_MOST_TIMES = 500
_MOST_NAMED_CURVES = 6
_MOST_CURVES = 200


@on_snapshot
def plot_survival(
    model: Any,
    X: Any,
    *,
    labels: Sequence[object] | None = None,
    measure: str = "survival",
    ax: Axes | None = None,
) -> Axes:
    """The predicted curve of each row. More than six rows are drawn thinly, with their mean.

    Parameters
    ----------
    model : fitted RandomSurvivalForest
    X : the rows to draw
    labels : list of str, default=None
        Each row's name in the legend. With None, a pandas frame's index or else the row's number.
    measure : "survival" or "cumulative_hazard", default="survival"
    ax : matplotlib Axes, default=None
    """
    check_model(model)
    if not isinstance(model, RandomSurvivalForest):
        raise TypeError(f"Expected a RandomSurvivalForest, not {type(model).__name__}.")
    if measure not in ("survival", "cumulative_hazard"):
        raise ValueError(f"measure must be 'survival' or 'cumulative_hazard', not {measure!r}.")
    times = np.append(0.0, _spread(model.unique_times_, _MOST_TIMES))
    curves = to_host(getattr(model, f"predict_{measure}_function")(X, times))
    if labels is not None and len(labels) != len(curves):
        raise ValueError(f"labels has {len(labels):,} names, but X has {len(curves):,} rows.")

    ax = prepared(ax)
    if labels is not None or len(curves) <= _MOST_NAMED_CURVES:
        if labels is None:
            labels = X.index if hasattr(X, "iloc") else [f"Row {at}" for at in range(len(curves))]
        lines = [
            ax.step(times, curve, where="post", color=series_style(at)[0])[0]
            for at, curve in enumerate(curves)
        ]
        add_legend(ax, lines, list(labels))
    else:
        shown = _spread(largest(curves.mean(axis=1), None), _MOST_CURVES)
        thin = ax.step(times, curves[shown].T, where="post", color=BLUE, alpha=0.25, lw=0.6)
        mean = ax.step(times, curves.mean(axis=0), where="post", color=INK, lw=2)
        add_legend(ax, [thin[0], *mean], ["Each row", "Mean"])
        if len(shown) < len(curves):
            note(ax, f"{len(shown)} of {len(curves):,} rows")
    is_survival = measure == "survival"
    ax.set(xlabel="Time", ylabel="Survival probability" if is_survival else "Cumulative hazard")
    ax.set(xlim=(0, None), ylim=(0, 1.02 if is_survival else None))
    ax.grid(axis="y", color="#e5e5e5")
    return ax


def _spread(values: Any, most: int) -> Any:
    """At most `most` of the values, evenly spaced, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).astype(int)]
