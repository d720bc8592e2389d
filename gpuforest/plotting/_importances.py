"""Columns, ranked by how much they matter."""

from typing import Any

from matplotlib.axes import Axes

from gpuforest._estimators.fitted import check_counts
from gpuforest.inspection import Importances, impurity_importance, oob_permutation_importance
from gpuforest.plotting._axes import INK, largest, note, with_rows
from gpuforest.plotting._sources import result_of


def plot_importances(
    source: Any,
    X: Any = None,
    y: Any = None,
    *,
    max_features: int | None = 20,
    ax: Axes | None = None,
) -> Axes:
    """A bar for each column's importance, with its standard deviation over the trees.

    Parameters
    ----------
    source : Importances, or fitted model
        The result of `impurity_importance` or `oob_permutation_importance`. A model stands for the
        first, or with `X` and `y` for the second.
    X, y : the training set, default=None
    max_features : int or None, default=20
        How many of the most important columns to show.
    ax : matplotlib Axes, default=None
    """
    check_counts(1, max_features=max_features)
    if hasattr(source, "fit") and X is None and y is None:
        source = impurity_importance(source)
    result = result_of(source, Importances, oob_permutation_importance, X=X, y=y)
    shown = largest(result.importances_mean, max_features)
    has_spread = result.importances.shape[1] > 1
    ax = with_rows(ax, result.feature_names[shown].tolist())
    ax.barh(
        range(len(shown)),
        result.importances_mean[shown],
        height=0.7,
        color="#56b4e9",
        xerr=result.importances_std[shown] if has_spread else None,
        error_kw={"ecolor": INK, "linewidth": 0.9},
    )
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_xlabel(result.measure + "\n(mean ± SD over trees)" * has_spread)
    if len(shown) < len(result.feature_names):
        note(ax, f"Top {len(shown)} of {len(result.feature_names):,}")
    return ax
