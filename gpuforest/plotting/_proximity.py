"""Rows as points, close together where the forest treats them alike."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier, is_regressor

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._tables.targets import read_target
from gpuforest.inspection import proximity_embedding
from gpuforest.plotting import _axes
from gpuforest.plotting._axes import BLUE, GREY, category_name, largest
from gpuforest.plotting._text import PLAIN, wrapped

_MOST_CLASSES = 28


def plot_proximity(source: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The proximity plot: `plot_proximity(model, X, y)`, or `plot_proximity(embedding, y)`.

    Parameters
    ----------
    source : fitted model, or array of shape (rows, 2 or more)
        The model to pass to `proximity_embedding` with `X`, or the result.
    X : table of shape (rows, columns), default=None
    y : array of shape (rows,), default=None
        Colours the points: classes get a legend, and numbers a colour bar.
    ax : matplotlib Axes, default=None
    """
    is_model = hasattr(source, "fit")
    if (X is None) if is_model else (X is not None and y is not None):
        raise TypeError("Pass a fitted model with X, or a proximity_embedding with no X.")
    y = y if is_model or X is None else X
    points = np.asarray(to_host(proximity_embedding(source, X) if is_model else source))
    if points.ndim != 2 or points.shape[1] < 2 or points.shape[0] == points.shape[1] > 3:
        raise ValueError(
            f"Expected the result of proximity_embedding, of shape (rows, 2), not {points.shape}."
        )
    values = None if y is None else read_target(y, len(points), warn_of_column=False)
    if values is not None and values.ndim > 1:
        raise ValueError("y colours the points, so it must be one column.")

    style = _axes.point_style(float(np.clip(12_000 / len(points), 4, 24)), 0.7, len(points))
    if values is None:
        ax = _axes.prepared(ax, 4.6, 4.0)
        ax.scatter(points[:, 0], points[:, 1], color=BLUE, **style)
    elif _is_quantity(source if is_model else None, values):
        ax = _axes.prepared(ax, 5.6, 4.0)
        _draw_numbers(ax, points, values.astype(np.float64), getattr(y, "name", None), style)
    else:
        ax = _draw_classes(ax, points, values, style)
    ax.set(xlabel="Proximity coordinate 1", ylabel="Proximity coordinate 2")
    ax.set_aspect("equal", adjustable="datalim")
    ax.locator_params(nbins=5)
    return ax


def _is_quantity(model: Any, values: Array) -> bool:
    if values.dtype.kind not in "iuf" or (model is not None and is_classifier(model)):
        return False
    if (model is not None and is_regressor(model)) or (values != np.round(values)).any():
        return True
    return len(np.unique(values)) > _MOST_CLASSES


def _draw_numbers(ax: Axes, points: Array, values: Array, name: Any, style: dict[str, Any]) -> None:
    # A few outliers would leave every other point one colour, and a sorted table would hide some.
    low, high = np.percentile(values, [1, 99], method="nearest")
    low, high = (low, high) if low < high else (values.min(), values.max())
    order = np.random.default_rng(0).permutation(len(values))
    x, y = points[order, :2].T
    dots = ax.scatter(x, y, c=values[order], vmin=low, vmax=high, **style)
    ends = ("neither", "min", "max", "both")[(values.min() < low) + 2 * (values.max() > high)]
    bar: Any = ax.figure.colorbar(dots, ax=ax, extend=ends, aspect=30)
    bar.solids.set_alpha(1.0)
    bar.set_label(wrapped("y" if name is None else name, 44), **PLAIN)


def _draw_classes(ax: Axes | None, points: Array, values: Array, style: dict[str, Any]) -> Axes:
    classes, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    named = np.sort(largest(counts, _MOST_CLASSES - (len(classes) > _MOST_CLASSES)))
    names = [category_name(label) for label in classes[named]]
    series = [(index == at, *_axes.series_style(number)) for number, at in enumerate(named)]
    if len(named) < len(classes):
        names.append(f"{len(classes) - len(named):,} others")
        series.append((~np.isin(index, named), GREY, "o"))
    legend_width = (0.5 + 0.065 * min(22, max(map(len, names)))) * (1 + (len(names) > 14))
    ax = _axes.prepared(ax, 4.6 + legend_width, 4.0)
    handles = [  # The rarer a class, the nearer the top.
        ax.scatter(*points[own, :2].T, color=colour, marker=marker, zorder=2 - own.mean(), **style)
        for own, colour, marker in series
    ]
    for key in _axes.add_legend(ax, handles, names).legend_handles:
        key.set(sizes=[30], alpha=1.0)
    return ax
