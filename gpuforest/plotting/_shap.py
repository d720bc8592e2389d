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
from gpuforest._estimators.fitted import check_counts
from gpuforest.inspection import ShapValues, shap_values
from gpuforest.inspection._common import positions_of, real_values
from gpuforest.plotting import _axes
from gpuforest.plotting._axes import BLUE, GREY, INK, Scale, category_name, largest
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
        Show this column alone, against its values or category by category.
    output : class label or output's number, default=None
        By default the second of two, or else the one that moves most.
    max_features : int or None, default=15
    max_levels : int or None, default=20
        With a categorical `feature`, how many of its most frequent categories to show.
    ax : matplotlib Axes, default=None
    """
    check_counts(1, max_features=max_features, max_levels=max_levels)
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
        ax = _draw_categories(ax, result, at, values[:, at], max_levels)
    ax.axvline(0, color=INK, linewidth=0.8, zorder=0.9)
    ax.set_xlabel(wrapped(f"SHAP value {measure}", 50), **PLAIN)
    return ax


def _draw_columns(ax: Axes | None, result: ShapValues, values: Array, most: int | None) -> Axes:
    shown = largest(np.abs(values).mean(axis=0), most)
    ax = _axes.with_rows(ax, result.feature_names[shown].tolist(), more_width=0.9)
    data, is_unordered = result.data[:, shown].T, result.is_categorical[shown]
    is_missing = np.isnan(data)
    ranks = rankdata(data, axis=1, nan_policy="omit")
    low, high = (end.reduce(ranks, axis=1, keepdims=True) for end in (np.fmin, np.fmax))
    fractions = np.divide(ranks - low, high - low, out=np.full(data.shape, 0.5), where=high > low)
    colours = _LOW_TO_HIGH(fractions)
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
        above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "ncols": 2}
        _axes.add_legend(ax, dots, list(keys), borderpad=0.1, handletextpad=0, **above)
    if len(shown) < values.shape[1]:
        _axes.note(ax, f"Top {len(shown)} of {values.shape[1]:,}")
    return ax


def _draw_categories(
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
    real = real_values(result._schema.columns[at], result.data[:, at])
    names = ["(new)" if is_new[row] else category_name(real[row]) for row in first[shown]]
    ax = _axes.with_rows(ax, names, 0.3)
    row = np.full(len(counts), -1)
    row[shown] = np.arange(len(shown))
    is_shown = row[index] >= 0
    colours = np.tile(to_rgba(BLUE), (int(is_shown.sum()), 1))
    _draw_swarms(ax, row[index][is_shown], values[is_shown], colours)
    ax.set_ylabel(wrapped(result.feature_names[at], max(20, 2 * len(shown)), 3), **PLAIN)
    if len(shown) < len(counts):
        _axes.note(ax, f"Most frequent {len(shown)} of {len(counts):,} categories")
    return ax


def _draw_numbers(ax: Axes | None, result: ShapValues, at: int, values: Array) -> Axes:
    ax, real = _axes.prepared(ax), real_values(result._schema.columns[at], result.data[:, at])
    scale = Scale.of(result.feature_names[at], real)
    x, style = scale.positions(real), _point_style(len(values), len(values))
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
        _axes.note(ax, f"Grey, at the left: missing{' or infinite' * bool(np.isinf(x).any())}")
    return ax


def _draw_swarms(ax: Axes, rows: Array, x: Array, colours: Array) -> None:
    """Draw points in rows. Those of similar value stack on both sides of their row's line."""
    order = np.random.default_rng(0).permutation(len(x))  # So that no colour hides another.
    rows, x, colours = rows[order], x[order], colours[order]
    bins = np.digitize(x, np.linspace(x.min(), x.max(), _SWARM_BINS))
    stack = rows * (_SWARM_BINS + 1) + bins
    within = rankdata(stack, method="ordinal") - rankdata(stack, method="min")
    steps = (within + 1) // 2 * np.where(within % 2, 1, -1)
    tallest = np.full(rows.max() + 1, 4.0)  # A few points need not fill the row.
    np.maximum.at(tallest, rows, steps)
    style = _point_style(int(np.bincount(rows).max()), len(x))
    ax.scatter(x, rows + 0.38 * steps / tallest[rows], c=colours, **style)


def _point_style(n_together: int, n_points: int) -> dict[str, Any]:
    return _axes.point_style(float(np.clip(250 / np.sqrt(n_together), 4, 20)), 0.8, n_points)
