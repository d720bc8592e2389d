"""One prediction as a waterfall, from the baseline through each column's effect."""

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._estimators.fitted import check_counts
from gpuforest._tables.formatting import show_percentage, show_value, text_width
from gpuforest.inspection import ShapValues
from gpuforest.plotting._axes import BLUE, GREY, INK, largest, with_labels
from gpuforest.plotting._sources import chosen_output, quantity
from gpuforest.plotting._text import PLAIN, labels_of, wrapped

_RAISES, _LOWERS = "#d55e00", BLUE
_LABEL_WIDTH = 36
_MINUS = "\N{MINUS SIGN}"


class Figures(NamedTuple):
    """How the numbers of one plot are written."""

    is_probability: bool
    decimals: int
    """Enough for three digits of the largest effect."""

    def total(self, number: float) -> str:
        if self.is_probability:  # The sum of the effects can miss 0 or 1 by a rounding error.
            return show_percentage(round(number, 9))
        is_plain = self.decimals <= 6 and abs(number) < 1e15
        return format(number, f"z,.{self.decimals}f" if is_plain else "z.4g").replace("-", _MINUS)

    def effect(self, number: float) -> str:
        size = f"{100 * abs(number):.1f}" if self.is_probability else self.total(abs(number))
        sign = "" if not size.strip("0.") else "+" if number > 0 else _MINUS
        return sign + size + " points" * self.is_probability


def plot_explanation(
    values: ShapValues,
    row: int = 0,
    *,
    output: object = None,
    max_features: int | None = 10,
    ax: Axes | None = None,
) -> Axes:
    """Why one row got its prediction: a waterfall from the baseline, with the row's own values.

    The baseline is the mean prediction over the training rows. Each bar is one column's SHAP value,
    largest first, and the bars add up to the prediction.

    Parameters
    ----------
    values : ShapValues
        The result of `gpuforest.inspection.shap_values`.
    row : int, default=0
        The position of the row among those that were explained.
    output : class label or output's number, default=None
        By default the second of two classes, the most probable of more, or the first output.
    max_features : int or None, default=10
        How many columns get a bar of their own. One more bar sums the rest.
    ax : matplotlib Axes, default=None
    """
    if not isinstance(values, ShapValues):
        raise TypeError(
            "Pass the result of gpuforest.inspection.shap_values(model, X). Got "
            f"{type(values).__name__}."
        )
    check_counts(1, max_features=max_features)
    if not isinstance(row, Integral) or isinstance(row, bool):
        raise TypeError(f"row must be an integer position, not {row!r}.")
    if not -len(values.data) <= row < len(values.data):
        raise IndexError(f"There is no row {row}: the positions are 0 to {len(values.data) - 1}.")
    row, names = int(row) % len(values.data), values.output_names.tolist()
    effects = to_host(values.values[row, ...]).reshape(len(values.feature_names), -1)
    baselines = to_host(values.base_values[row, ...]).reshape(-1)
    is_probability = quantity(names[0]) != names[0]
    chosen = 0
    if is_probability or output is not None:
        chosen = chosen_output(names, output, baselines + effects.sum(axis=0))
    effects, baseline = effects[:, chosen], float(baselines[chosen])

    shown = largest(np.abs(effects), max_features)
    labels, steps = _labels(values, row, shown, ax is None), effects[shown]
    if n_others := len(effects) - len(shown):
        labels.append(f"{n_others:,} other column{'s' * (n_others > 1)}")
        steps = np.append(steps, np.delete(effects, shown).sum())
    size = float(np.abs(steps).max() or abs(baseline) or 1.0)
    figures = Figures(is_probability, max(0, 2 - math.floor(math.log10(size))))

    is_new, ax = ax is None, with_labels(ax, ["Baseline (average)", *labels, "Prediction"], 0.8)
    if is_new:
        ax.figure.set_figheight(1.3 + 0.36 * (len(labels) + 2))
    _draw(ax, baseline, steps, figures)
    name = "mean prediction" if values._is_mean and len(names) == 1 else quantity(names[chosen])
    if is_probability and names[chosen].replace(".", "").isdigit():
        name = f"probability of class {names[chosen]}"
    name = wrapped(name[0].upper() + name[1:], 36)
    title = f"{name}: {figures.total(baseline + effects.sum())}"
    ax.set_title(title, loc="left", fontweight="bold", **PLAIN)
    ax.set_xlabel(name + " (shorter is more unusual)" * (names == ["path length"]), **PLAIN)
    return ax


def _labels(values: ShapValues, row: int, columns: Array, has_room: bool) -> list[str]:
    """Each column as "name = value". The two are shortened apart, so that both always show."""
    width = _LABEL_WIDTH if has_room else _LABEL_WIDTH // 2 + 4
    names, labels = values.feature_names[columns].tolist(), []
    for at, name in zip(columns, labels_of(names, width, 1), strict=True):
        (cell,) = values._column(at, slice(row, row + 1))
        value = "is missing" if cell is None else f"= {wrapped(show_value(cell), width, 1)}"
        is_long = has_room and text_width(f"{name} {value}") > _LABEL_WIDTH
        labels.append(name + ("\n" if is_long else " ") + value)
    return labels


def _draw(ax: Axes, baseline: float, steps: Array, figures: Figures) -> None:
    totals = baseline + np.append(0.0, np.cumsum(steps))
    rows, last = np.arange(1, len(steps) + 1), len(steps) + 1
    colours = np.where(steps > 0, _RAISES, _LOWERS).tolist()
    ax.barh(rows, steps, 0.62, totals[:-1], color=colours)
    ax.vlines(totals, np.append(0, rows - 0.31), np.append(rows + 0.31, last), GREY, lw=0.8)
    ax.plot(totals[0], 0, "o", color="white", markeredgecolor=INK, markersize=8)
    ax.plot(totals[-1], last, "o", color=INK, markersize=8)

    def write(text: str, x: float, y: int, offset: float, colour: str, weight: str) -> None:
        style = {"color": colour, "weight": weight, "va": "center_baseline", **PLAIN}
        ax.annotate(text, (x, y), (offset, 0), textcoords="offset points", **style)

    write(figures.total(totals[0]), totals[0], 0, 8, INK, "bold")
    write(figures.total(totals[-1]), totals[-1], last, 8, INK, "bold")
    for at, step in enumerate(steps.tolist()):
        write(figures.effect(step), totals[at : at + 2].max(), at + 1, 4, INK, "normal")
    for at in (0, last):
        ax.get_yticklabels()[at].set_fontweight("bold")

    span = float(np.ptp(totals) or abs(baseline) or 1.0)
    ax.set_xlim(totals.min() - 0.05 * span, totals.max() + 0.3 * span)  # With room for figures.
    if figures.is_probability:
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{100 * x:zg}%"))
        ax.locator_params(axis="x", nbins=7)
        low, high = ax.get_xlim()
        ax.set_xticks([x for x in ax.get_xticks() if max(low, 0) <= x <= min(high, 1 + 1e-9)])
    elif figures.decimals == 0:
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: figures.total(x)))
        ax.locator_params(axis="x", nbins=4)
