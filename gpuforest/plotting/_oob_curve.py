"""The out-of-bag loss against the number of trees."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpuforest.inspection import OOBCurve, oob_curve
from gpuforest.plotting._axes import add_legend, prepared, series_style
from gpuforest.plotting._sources import result_of

_NAMED = "gpuforest-curve"


def plot_oob_curve(
    source: Any,
    X: Any = None,
    y: Any = None,
    *,
    measure: str = "loss",
    label: object = None,
    ax: Axes | None = None,
) -> Axes:
    """How the out-of-bag loss falls as trees are added. Draw on one `ax` to compare forests.

    Parameters
    ----------
    source : OOBCurve, or fitted forest
        The result of `oob_curve`, or the forest to pass to it with `X` and `y`.
    X, y : the training set, default=None
    measure : "loss" or "error_rate", default="loss"
        The loss is the Brier score or the mean squared error.
    label : str, default=None
        The curve's name in a legend.
    ax : matplotlib Axes, default=None
    """
    if measure not in ("loss", "error_rate"):
        raise ValueError(f"measure must be 'loss' or 'error_rate', not {measure!r}.")
    curve = result_of(source, OOBCurve, oob_curve, X=X, y=y)
    if (values := getattr(curve, measure)) is None:
        raise ValueError("A regressor has no error rate. Use measure='loss'.")
    ax = prepared(ax)
    colour, marker = series_style(len(ax.lines) ^ 1)  # Blue first.
    (line,) = ax.plot(curve.n_trees, values, color=colour, marker=marker, markevery=[-1], ms=4)
    ax.set_xlabel("Trees")
    ax.set_ylabel(f"{curve.measure if measure == 'loss' else 'Error rate'}, out of bag")
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    if measure == "error_rate":
        ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    ax.grid(axis="y", color="#e5e5e5")
    if label is not None:
        line.set(label=str(label), gid=f"{_NAMED}-{len(ax.lines)}")
        named = [each for each in ax.lines if (each.get_gid() or "").startswith(_NAMED)]
        add_legend(ax, named, [each.get_label() for each in named], loc="upper right")
    return ax
