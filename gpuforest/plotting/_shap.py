"""SHAP values as swarms of points: of every column, or of one against its own values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.lines import Line2D
from scipy.stats import rankdata

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest.export._outline import check_count
from gpuforest.inspection import ShapValues, shap_values
from gpuforest.inspection._effects import positions_of, real_values
from gpuforest.plotting._axes import (
    BLUE,
    GREY,
    INK,
    MOST_VECTOR_POINTS,
    largest,
    note,
    prepared,
    with_rows,
)
from gpuforest.plotting._scales import Scale, level_name
from gpuforest.plotting._sources import chosen_output, quantity, result_of
from gpuforest.plotting._text import PLAIN, wrapped

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#a573b0", "#f08000"])
_UNORDERED = "#009e73"
_SWARM_BINS = 120
_MARGIN = 0.08


def plot_shap(
    source: Any,
    X: Any = None,
    *,
    feature: str | int | None = None,
    output: object = None,
    max_features: int | None = 15,
    max_levels: int | None = 20,
    ax: Axes | None = None,
) -> Axes:
    """A point for each row and column: how far the column moved the row's prediction.

    Columns are ranked by their mean absolute value. Colour shows the rank of the row's own value.

    Parameters
    ----------
    source : ShapValues, or fitted model
        The result of `shap_values`, or the model to pass to it with `X`.
    X : table of shape (rows, columns), default=None
    feature : str or int, default=None
        Show this column alone, against its values or level by level.
    output : class label or output's number, default=None
        By default the second of two, or else the one that moves most.
    max_features : int or None, default=15
    max_levels : int or None, default=20
        With a categorical `feature`, how many of its commonest levels to show.
    ax : matplotlib Axes, default=None
    """
    check_count("max_features", max_features, 1)
    check_count("max_levels", max_levels, 1)
    result = result_of(source, ShapValues, shap_values, X=X)
    values, names = np.atleast_3d(to_host(result.values)), result.output_names.tolist()
    chosen = chosen_output(names, output, np.abs(values).sum(axis=(0, 1)))
    values, measure = values[:, :, chosen], f"(effect on {quantity(names[chosen])})"
    if feature is None:
        ax = _draw_columns(ax, result, values, max_features)
    else:
        (at,) = positions_of([feature], result._schema)
        if not result._schema.columns[at].categories:
            ax = _draw_numbers(ax, result, at, values[:, at])
            ax.set_ylabel(f"SHAP value\n{wrapped(measure, 40)}", **PLAIN)
            return ax
        ax = _draw_levels(ax, result, at, values[:, at], max_levels)
    ax.axvline(0, color=INK, linewidth=0.8, zorder=0.9)
    ax.set_xlabel(wrapped(f"SHAP value {measure}", 50), **PLAIN)
    return ax


def _draw_columns(ax: Axes | None, result: ShapValues, values: Array, most: int | None) -> Axes:
    shown = largest(np.abs(values).mean(axis=0), most)
    ax = with_rows(ax, result.feature_names[shown].tolist(), more_width=0.9)
    data, is_unordered = result.data[:, shown].T, result.is_categorical[shown]
    is_missing = np.isnan(data)
    ranks = rankdata(data, axis=1, nan_policy="omit")
    low, high = (end.reduce(ranks, axis=1, keepdims=True) for end in (np.fmin, np.fmax))
    shares = np.divide(ranks - low, high - low, out=np.full(data.shape, 0.5), where=high > low)
    colours = _LOW_TO_HIGH(shares)
    colours[is_unordered], colours[is_missing] = to_rgba(_UNORDERED), to_rgba(GREY)
    rows = np.arange(len(shown)).repeat(len(values))
    _draw_swarms(ax, rows, values[:, shown].T.ravel(), colours.reshape(-1, 4))

    if not is_unordered.all():
        scale = ScalarMappable(Normalize(0, 1), _LOW_TO_HIGH)
        bar = ax.figure.colorbar(scale, ax=ax, aspect=40, pad=0.02)
        bar.set_ticks([0, 1], labels=["Low", "High"])
        bar.set_label("Value", labelpad=-14)
        bar.ax.tick_params(length=0)
        bar.ax.spines[:].set_visible(False)
    keys = {"Category": _UNORDERED} if is_unordered.any() else {}
    keys |= {"Missing": GREY} if is_missing.any() else {}
    if keys:
        dots = [Line2D([], [], color=each, marker="o", ms=4, ls="") for each in keys.values()]
        above: Any = {
            "loc": "lower left",
            "bbox_to_anchor": (0, 1),
            "borderaxespad": 0,
            "borderpad": 0.1,
        }
        tight: Any = {"handletextpad": 0, "columnspacing": 0.5}
        ax.legend(dots, list(keys), ncols=2, frameon=False, fontsize="small", **above, **tight)
    if len(shown) < values.shape[1]:
        note(ax, f"Top {len(shown)} of {values.shape[1]:,}")
    return ax


def _draw_levels(
    ax: Axes | None, result: ShapValues, at: int, values: Array, most: int | None
) -> Axes:
    is_new = result._schema.columns[at].is_new(result.data[:, at])
    numbers: Array = np.where(is_new, np.inf, result.data[:, at])
    _, first, index, counts = np.unique(
        numbers, return_index=True, return_inverse=True, return_counts=True
    )
    shown = np.sort(largest(counts, most))
    if result.is_categorical[at]:
        shown = shown[largest((np.bincount(index, values) / counts)[shown], None)]
    cells = _values_of(result, at)
    names = ["(new)" if is_new[row] else level_name(cells[row]) for row in first[shown]]
    ax = with_rows(ax, names, 0.3)
    row = np.full(len(counts), -1)
    row[shown] = np.arange(len(shown))
    is_shown = row[index] >= 0
    colours = np.tile(to_rgba(BLUE), (int(is_shown.sum()), 1))
    _draw_swarms(ax, row[index][is_shown], values[is_shown], colours)
    ax.set_ylabel(wrapped(result.feature_names[at], max(20, 2 * len(shown)), 3), **PLAIN)
    if len(shown) < len(counts):
        note(ax, f"Commonest {len(shown)} of {len(counts):,} levels")
    return ax


def _draw_numbers(ax: Axes | None, result: ShapValues, at: int, values: Array) -> Axes:
    ax, cells = prepared(ax), _values_of(result, at)
    scale = Scale.of(result.feature_names[at], cells)
    x, style = scale.positions(cells), _point_style(len(values), len(values))
    has_place = np.isfinite(x)
    ax.scatter(x[has_place], values[has_place], color=BLUE, **style)
    ax.axhline(0, color=INK, linewidth=0.8, zorder=0.9)
    scale.label(ax.xaxis)
    if not has_place.all():
        ax.margins(x=_MARGIN)
        left = np.full((~has_place).sum(), _MARGIN / 3)
        ax.scatter(
            left, values[~has_place], color=GREY, transform=ax.get_yaxis_transform(), **style
        )
        ax.update_datalim(np.column_stack([left, values[~has_place]]), updatex=False)
        note(ax, f"Grey, at the left: missing{' or infinite' * bool(np.isinf(x).any())}")
    return ax


def _draw_swarms(ax: Axes, rows: Array, x: Array, colours: Array) -> None:
    """Points of like value stack to either side of their row's line."""
    order = np.random.default_rng(0).permutation(len(x))  # So that no colour hides another.
    rows, x, colours = rows[order], x[order], colours[order]
    bins = np.digitize(x, np.linspace(x.min(), x.max(), _SWARM_BINS))
    cell = rows * (_SWARM_BINS + 1) + bins
    within = rankdata(cell, method="ordinal") - rankdata(cell, method="min")
    steps = (within + 1) // 2 * np.where(within % 2, 1, -1)
    tallest = np.full(rows.max() + 1, 4.0)  # A few points need not fill the row.
    np.maximum.at(tallest, rows, steps)
    style = _point_style(int(np.bincount(rows).max()), len(x))
    ax.scatter(x, rows + 0.38 * steps / tallest[rows], c=colours, **style)


def _point_style(n_together: int, n_points: int) -> dict[str, Any]:
    size = float(np.clip(250 / np.sqrt(n_together), 4, 20))
    return {"s": size, "alpha": 0.8, "linewidths": 0, "rasterized": n_points > MOST_VECTOR_POINTS}


def _values_of(result: ShapValues, at: int) -> Any:
    return real_values(result._schema.columns[at], result.data[:, at])
