"""The look that the plots share, and the parts that several of them have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import ScalarFormatter

from gpuforest._arrays import Array
from gpuforest.export._colours import colour
from gpuforest.plotting._text import PLAIN, labels_of

BLUE, GREY, INK = "#0072b2", "#999999", "#333333"
MOST_VECTOR_POINTS = 5_000
"""More points than this go into a PDF or SVG as an image, which keeps the file small."""
_SERIES = (0, 6, 2, 3, 5, 1)  # The first hues are those of a tree's classes. Yellow is too pale.
_MARKERS = "^osDv"
_LEGEND_ROWS = 14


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
    is_new = ax is None
    labels = labels_of(names, 30, 2 if is_new else 1)
    longest = max(len(line) for label in labels for line in label.split("\n"))
    is_tall = np.array(["\n" in label for label in labels])
    pitch = 0.38 if (is_tall[1:] & is_tall[:-1]).any() else 0.29 if is_tall.any() else 0.24
    ax = prepared(ax, 4.4 + 0.075 * longest + more_width, max(2.0, 1.0 + pitch * len(labels)))
    ax.set_yticks(range(len(labels)), labels, **PLAIN)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    if not is_new:  # The caller chose the height, so the names must make do with it.
        room = 72 * ax.bbox.height / ax.figure.dpi / len(labels)
        ax.tick_params(axis="y", labelsize=min(float(ax.get_yticklabels()[0].get_fontsize()), room))
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#e5e5e5")
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    return ax


def note(ax: Axes, text: str) -> None:
    """Say what the plot leaves out. The title stays free."""
    ax.annotate(
        text,
        (1, 1),
        (0, 2),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="right",
        va="bottom",
        color="#666666",
        fontsize="small",
    )


def series_style(number: int) -> tuple[str, str]:
    """A colour and a marker. Thirty pairs differ."""
    return colour(_SERIES[number % len(_SERIES)]), _MARKERS[number % len(_MARKERS)]


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[object], **options: Any) -> Any:
    """Beside the axes, where it hides no data, unless `options` say otherwise."""
    n_columns = -(-len(handles) // _LEGEND_ROWS)
    beside = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0), "borderaxespad": 0.3}
    legend = ax.legend(
        handles,
        ["-"] * len(handles),  # matplotlib would drop a name that starts with an underscore.
        frameon=False,
        fontsize="small",
        ncols=n_columns,
        handletextpad=0.4,
        columnspacing=0.8,
        **options or beside,
    )
    labels = labels_of(names, 22, 2 if len(names) <= _LEGEND_ROWS // 2 else 1)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def largest(sizes: Array, count: int | None) -> Array:
    """The positions of the `count` largest, largest first."""
    return np.argsort(-sizes, kind="stable")[:count]
