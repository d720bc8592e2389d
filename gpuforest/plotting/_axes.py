"""Axes in the look that the plots share, with their scales, legends and notes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from gpuforest._arrays import Array
from gpuforest._tables.formatting import show_number, text_width
from gpuforest.export._colours import colour
from gpuforest.plotting._text import PLAIN, labels_of, wrapped

BLUE, GREY, INK = "#0072b2", "#999999", "#333333"
_MOST_VECTOR_POINTS = 5_000
"""More points than this go into a PDF or SVG as an image, which keeps the file small."""
_SERIES = (0, 6, 2, 3, 5, 1)  # The first hues are those of a tree's classes. Yellow is too pale.
_MARKERS = "^osDv"
_LEGEND_ROWS = 14
_UNITS: dict[Any, str] = {"D": "days", "h": "hours", "m": "minutes", "s": "seconds"}


def new_axes(width: float, height: float) -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def prepared(ax: Axes | None, width: float = 5.5, height: float = 3.6) -> Axes:
    ax = new_axes(width, height) if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    for formatter in (ax.xaxis.get_major_formatter(), ax.yaxis.get_major_formatter()):
        if isinstance(formatter, ScalarFormatter):  # A power of ten, and not "1e9".
            formatter.set_useMathText(True)
            formatter.set_useOffset(False)
    return ax


def with_rows(ax: Axes | None, names: Sequence[object], more_width: float = 0.0) -> Axes:
    """Axes with a named row at 0, 1, 2 and so on, from the top."""
    return with_labels(ax, labels_of(names, 30, 2 if ax is None else 1), more_width)


def with_labels(ax: Axes | None, labels: list[str], more_width: float = 0.0) -> Axes:
    """As `with_rows`, for labels that are already short."""
    is_new = ax is None
    longest = max(text_width(line) for label in labels for line in label.split("\n"))
    is_tall = np.array(["\n" in label for label in labels])
    pitch = 0.38 if (is_tall[1:] & is_tall[:-1]).any() else 0.29 if is_tall.any() else 0.24
    ax = prepared(ax, 4.4 + 0.075 * longest + more_width, max(2.0, 1.0 + pitch * len(labels)))
    ax.set_yticks(range(len(labels)), labels, **PLAIN)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    if not is_new:  # The caller chose the height, so the names shrink to fit.
        room = 72 * ax.bbox.height / ax.figure.dpi / len(labels)
        ax.tick_params(axis="y", labelsize=min(float(ax.get_yticklabels()[0].get_fontsize()), room))
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#e5e5e5")
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    return ax


def note(ax: Axes, text: str) -> None:
    """Say what the plot leaves out, in a corner that leaves the title free."""
    above: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "bottom"}
    ax.annotate(text, (1, 1), (0, 2), ha="right", color="#666666", fontsize="small", **above)


def series_style(number: int) -> tuple[str, str]:
    """A colour and a marker, which repeat together only after thirty series."""
    return colour(_SERIES[number % len(_SERIES)]), _MARKERS[number % len(_MARKERS)]


def point_style(size: float, alpha: float, n_points: int) -> dict[str, Any]:
    is_image = n_points > _MOST_VECTOR_POINTS
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": is_image}


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[object], **options: Any) -> Any:
    """Add a legend beside the axes, where it hides no data, unless `options` place it."""
    beside = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0), "borderaxespad": 0.3}
    n_columns = -(-len(handles) // _LEGEND_ROWS)
    look: Any = {"ncols": n_columns, "handletextpad": 0.4, "columnspacing": 0.8}
    look |= options or beside
    blanks = ["-"] * len(handles)  # matplotlib would drop a name that starts with an underscore.
    legend = ax.legend(handles, blanks, frameon=False, fontsize="small", **look)
    labels = labels_of(names, 22, 2 if len(names) <= _LEGEND_ROWS // 2 else 1)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def largest(sizes: Array, count: int | None) -> Array:
    """The positions of the `count` largest, largest first."""
    return np.argsort(-sizes, kind="stable")[:count]


class Scale(NamedTuple):
    """How a column's numbers, dates or durations lie along an axis."""

    name: str
    is_date: bool = False
    is_whole: bool = False
    unit: Any = None
    """NumPy's code for the unit that durations are shown in."""

    @classmethod
    def of(cls, name: str, values: Array) -> "Scale":
        if values.dtype.kind == "m":
            reach = np.abs(values[~np.isnat(values)]).max(initial=np.timedelta64(0, "D"))
            unit = next((unit for unit in _UNITS if reach >= np.timedelta64(3, unit)), "s")
            return cls(f"{name} ({_UNITS[unit]})", unit=unit)
        if values.dtype.kind == "M":
            return cls(name, is_date=True)
        numbers = values.astype(np.float64)
        return cls(name, is_whole=np.array_equal(numbers, numbers.round(), equal_nan=True))

    def positions(self, values: Array) -> Array:
        """NaN where a value is missing."""
        if self.is_date:
            return dates.date2num(values)
        return values / np.timedelta64(1, self.unit) if self.unit else values.astype(np.float64)

    def label(self, axis: Axis) -> None:
        axis.set_label_text(wrapped(self.name, 44), **PLAIN)
        if self.is_date:
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=self.is_whole))


def category_name(value: Any) -> str:
    if value is None or value != value:
        return "(missing)"
    return show_number(float(value), 6) if isinstance(value, float) else str(value)
