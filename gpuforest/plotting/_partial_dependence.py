"""The mean prediction against one column, or as a map over two."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._estimators.fitted import check_counts
from gpuforest.inspection import PartialDependence, partial_dependence
from gpuforest.plotting import _axes
from gpuforest.plotting._axes import BLUE, INK, Scale, category_name, largest
from gpuforest.plotting._sources import chosen_output, quantity, result_of
from gpuforest.plotting._text import PLAIN, labels_of, wrapped

_MOST_SERIES = 6
_MOST_MARKED_POINTS = 25
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def plot_partial_dependence(
    source: Any,
    X: Any = None,
    features: Any = None,
    *,
    output: object = None,
    max_levels: int | None = 20,
    ax: Axes | None = None,
) -> Axes:
    """A curve for a numeric column, a dot for each category, or a map for two columns.

    Parameters
    ----------
    source : PartialDependence, or fitted model
        The result of `partial_dependence`, or the model to pass to it with `X` and `features`.
    X : table of shape (rows, columns), default=None
    features : str, int, or a pair of them, default=None
    output : class label or output's number, default=None
        By default, the six outputs that move most, or in a map the one that does.
    max_levels : int or None, default=20
        Of more categories than this, those with the highest and lowest means are shown.
    ax : matplotlib Axes, default=None
    """
    check_counts(1, max_levels=max_levels)
    result = result_of(source, PartialDependence, partial_dependence, X=X, features=features)
    average, names = np.asarray(to_host(result.average)), result.output_names.tolist()
    moves = np.ptp(average.reshape(len(names), -1), axis=1)
    if output is None and average.ndim == 2:
        shown = np.sort(largest(moves, _MOST_SERIES))
    else:
        shown = np.array([chosen_output(names, output, moves)])
    measure = quantity(names[shown[0]])
    if len(shown) > 1:
        measure = "prediction" if measure == names[shown[0]] else "probability"
    measure = wrapped(f"Mean {measure}", 36)
    if average.ndim == 3:
        return _draw_map(ax, result, average[shown[0]], measure, max_levels)

    is_partial = output is None and len(shown) < len(names)
    notes = [f"{len(shown)} of {len(names):,} outputs"] * is_partial
    more_width = 1.4 * (len(shown) > 1)
    if _is_discrete(result, 0):
        rows = _categories_to_show(average[shown[np.argmax(moves[shown])]], max_levels)
        ax = _axes.with_rows(ax, list(map(category_name, result.grid_values[0][rows])), more_width)
        handles = _draw_dots(ax, average[shown][:, rows])
        ax.set_xlabel(measure, **PLAIN)
        ax.set_ylabel(wrapped(result.feature_names[0], max(20, 2 * len(rows)), 3), **PLAIN)
        notes += _omission_notes(len(rows), average.shape[1])
    else:
        ax = _axes.prepared(ax, 5.5 + more_width)
        handles = _draw_curves(ax, result, average[shown])
        ax.set_ylabel(measure, **PLAIN)
    if len(shown) > 1:
        _axes.add_legend(ax, handles, result.output_names[shown].tolist())
    if notes:
        _axes.note(ax, "; ".join(notes))
    return ax


def _is_discrete(result: PartialDependence, feature: int) -> bool:
    """Whether a feature's points are categories, or have a missing or infinite one among them."""
    values = result.grid_values[feature]
    if result.is_categorical[feature]:
        return True
    return not np.isfinite(Scale.of("", values).positions(values)).all()


def _categories_to_show(means: Array, most: int | None) -> Array:
    if most is None or len(means) <= most:
        return np.arange(len(means))
    return np.delete(largest(means, None), slice((most + 1) // 2, len(means) - most // 2))


def _omission_notes(n_shown: int, n_categories: int) -> list[str]:
    note = f"Highest and lowest {n_shown} of {n_categories:,} categories"
    return [note] if n_shown < n_categories else []


def _styles(count: int) -> list[tuple[str, str]]:
    return [(BLUE, "o")] if count == 1 else list(map(_axes.series_style, range(count)))


def _draw_dots(ax: Axes, means: Array) -> list[Any]:
    ax.grid(axis="y", color="#e5e5e5")
    handles = []
    for own, (colour, marker) in zip(means, _styles(len(means)), strict=True):
        handles += ax.plot(own, range(len(own)), color=colour, marker=marker, linestyle="")
    return handles


def _draw_curves(ax: Axes, result: PartialDependence, means: Array) -> list[Any]:
    scale = Scale.of(result.feature_names[0], result.grid_values[0])
    x = scale.positions(result.grid_values[0])
    order, handles = np.argsort(x), []
    for own, (colour, marker) in zip(means, _styles(len(means)), strict=True):
        marker = marker if len(x) <= _MOST_MARKED_POINTS else ""
        handles += ax.plot(x[order], own[order], color=colour, marker=marker, markersize=4)
    deciles = scale.positions(result.deciles[0]) if len(result.deciles[0]) else x[:0]
    deciles = deciles[(x.min() <= deciles) & (deciles <= x.max())]
    ax.vlines(deciles, 0, 0.03, transform=ax.get_xaxis_transform(), color=INK, linewidth=0.8)
    ax.margins(y=0.08)
    ax.grid(axis="y", color="#e5e5e5")
    scale.label(ax.xaxis)
    return handles


def _draw_map(
    ax: Axes | None, result: PartialDependence, means: Array, measure: str, max_levels: int | None
) -> Axes:
    is_discrete = [_is_discrete(result, feature) for feature in (0, 1)]
    across, up = (1, 0) if is_discrete == [True, False] else (0, 1)  # Names read best in rows.
    points, notes = [], []
    for feature, values in enumerate(result.grid_values):
        if is_discrete[feature]:
            points.append(_categories_to_show(means.mean(axis=1 - feature), max_levels))
            notes += _omission_notes(len(points[-1]), len(values))
        else:
            points.append(np.argsort(values))
    grids = [values[own] for values, own in zip(result.grid_values, points, strict=True)]
    means = means[np.ix_(*points)].transpose(up, across)

    if is_discrete[up]:
        names = labels_of(list(map(category_name, grids[across])), 20, 1)
        is_slanted = is_discrete[across] and len(names) * max(map(len, names)) > 40
        more_width = 1.4 + 0.24 * max(0, len(names) - 14) * is_discrete[across]
        is_new = ax is None
        ax = _axes.with_rows(ax, list(map(category_name, grids[up])), more_width)
        if is_new:
            figure: Any = ax.figure
            figure.set_figheight(max(3.2, figure.get_figheight()) + 1.0 * is_slanted)
        ax.set_ylim(len(grids[up]) - 0.5, -0.5)
        ax.set_ylabel(wrapped(result.feature_names[up], 36), **PLAIN)
        y = np.arange(len(grids[up]) + 1) - 0.5
    else:
        ax = _axes.prepared(ax, 5.8, 4.2)
        y = _edges(ax.yaxis, result.feature_names[up], grids[up])
    if is_discrete[across]:
        ax.set_xticks(range(len(names)), names, **_SLANTED if is_slanted else {}, **PLAIN)
        ax.set_xlabel(wrapped(result.feature_names[across], 44), **PLAIN)
        x = np.arange(len(names) + 1) - 0.5
    else:
        x = _edges(ax.xaxis, result.feature_names[across], grids[across])
    ax.grid(False)
    mesh = ax.pcolormesh(x, y, means, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, aspect=30).set_label(measure, **PLAIN)
    if notes:
        _axes.note(ax, "\n".join(notes))
    return ax


def _edges(axis: Axis, name: str, values: Array) -> Array:
    """Edges halfway between the points. This also gives the axis the column's name and scale."""
    scale = Scale.of(name, values)
    scale.label(axis)
    centres = scale.positions(values)
    halves = np.diff(centres) / 2 if len(centres) > 1 else np.array([0.5])
    inner = centres[:-1] + halves[: len(centres) - 1]
    return np.concatenate([[centres[0] - halves[0]], inner, [centres[-1] + halves[-1]]])
