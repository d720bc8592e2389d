"""Whether a model's splits on categories fit into scikit-learn's trees, in either form."""

from typing import Any

import numpy as np
import sklearn

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._model.tree_view import TreeView
from gpuforest.export import _level_runs, _sklearn_tree
from gpuforest.export._models import column_name
from gpuforest.export._new_categories import tells_new_from_missing

MOST_ADDED_NODES = 2_000_000


def level_counts(model: Any) -> Array:
    """How many numbers `encode` has for each column's categories, a new one's included."""
    counts = np.array([len(column.categories) for column in model._schema.columns], np.intp)
    return counts + tells_new_from_missing(model) if model._schema.categorical else counts


def native_level_counts(model: Any) -> Array:
    """The number of levels of each column with a split on categories, and -1 for the others."""
    if problem := _native_problem(model):
        raise ValueError(
            f"{problem} To export, fit with categorical_features=None, which orders the levels, "
            "or encode them as numbers."
        )
    is_used = np.isin(np.arange(model.n_features_in_), _split_columns(model))
    return np.where(is_used, level_counts(model), -1)


def check_rewriting(model: Any) -> None:
    """Refuse a model whose sets of levels cannot all become thresholds, before building any."""
    if not _split_columns(model):
        return
    forest, n_levels, n_added = model._forest.at(HOST), level_counts(model), 0.0
    if isinstance(model, IsolationForest):
        most, reason = 0, "lengthen the paths that the scores measure"
    else:
        most, reason = MOST_ADDED_NODES, f"add more than {MOST_ADDED_NODES:,} nodes"
    for tree in map(forest.tree, range(forest.n_trees)):
        view = TreeView(tree, model.n_features_in_, 0, "squared_error")
        cuts = _level_runs.cuts_of(tree, view, n_levels)
        n_added += _level_runs.count_nodes(tree, cuts) - view.node_count
        if n_added > most:
            native = _native_problem(model) or (
                "If the export is only to predict, pass categories='native': shap and plot_tree "
                "misread that form."
            )
            raise ValueError(
                f"The model has categorical splits, and writing them as thresholds would {reason}. "
                "Fit with categorical_features=None, which orders the levels, or explain the model "
                f"itself with gpuforest.inspection.shap_values. {native}"
            )


def _split_columns(model: Any) -> list[int]:
    column = model._forest.at(HOST).routes.column
    return np.unique(~column[column < 0]).tolist()


def _native_problem(model: Any) -> str | None:
    counts = level_counts(model)
    for at in _split_columns(model):
        n_levels = len(model._schema.columns[at].categories)
        if not _sklearn_tree.HAS_CATEGORIES:
            reason = f"the trees of scikit-learn {sklearn.__version__} have none (1.10 adds them)"
        elif counts[at] > _sklearn_tree.MOST_LEVELS:
            reason = (
                f"scikit-learn's hold at most {_sklearn_tree.MOST_LEVELS} levels, where this "
                f"column has {n_levels}{' and needs one for new ones' * int(counts[at] - n_levels)}"
            )
        else:
            continue
        name = column_name(model._schema, at)
        return f"There are categorical splits on column {name}, and {reason}."
    return None
