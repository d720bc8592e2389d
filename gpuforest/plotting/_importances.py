"""Columns, ranked by how much they matter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpuforest._estimators.fitted import check_counts
from gpuforest.inspection import (
    Importances,
    ImpurityImportances,
    impurity_importance,
    oob_permutation_importance,
)
from gpuforest.plotting._axes import INK, largest, note, with_rows
from gpuforest.plotting._sources import result_of

_IMPURITY_CAVEAT = (
    " on the training rows\n"
    "It overrates columns with many distinct values.\n"
    "Pass X and y for permutation importance."
)


def plot_importances(
    source: Any,
    X: Any = None,
    y: Any = None,
    *,
    max_features: int | None = 20,
    ax: Axes | None = None,
) -> Axes:
    """A bar for each column's importance. Pass `X` and `y` for the kind that can be trusted.

    With the training rows, this is out-of-bag permutation importance, and a whisker is one
    standard error over the trees. Without them it is impurity importance, which ranks IDs and
    other columns of many distinct values too high, and the plot says so.

    Parameters
    ----------
    source : fitted model, or Importances
        A model, or the result of `oob_permutation_importance` or `impurity_importance`.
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
    is_impurity = isinstance(result, ImpurityImportances)
    has_whiskers = not is_impurity and not np.isnan(result.std_error).any()
    ax = with_rows(ax, result.feature_names[shown].tolist())
    ax.barh(
        range(len(shown)),
        result.importances_mean[shown],
        height=0.7,
        color="#b5b5b5" if is_impurity else "#56b4e9",
        xerr=result.std_error[shown] if has_whiskers else None,
        error_kw={"ecolor": INK, "linewidth": 0.9},
    )
    ax.axvline(0, color=INK, linewidth=0.8)
    if is_impurity:
        ax.set_xlabel(result.measure + _IMPURITY_CAVEAT)
    else:
        whiskers = " ± SE" * has_whiskers
        ax.set_xlabel(f"{result.measure}{whiskers}\n(out-of-bag permutation importance)")
    if len(shown) < len(result.feature_names):
        note(ax, f"Top {len(shown)} of {len(result.feature_names):,}")
    return ax
