"""scikit-learn's compiled `Tree`: building one, and whether categorical splits fit into one."""

from typing import Any

import numpy as np
import sklearn
from sklearn.tree import _tree

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._model.tree_view import TreeView
from gpuforest._rules.routing import rounded_down
from gpuforest.export import _category_runs
from gpuforest.export._encoding import tells_new_from_missing

HAS_CATEGORIES = "left_cat_bitset" in _tree.NODE_DTYPE.names
"""Since scikit-learn 1.10."""
MOST_CATEGORIES = 256

_SPLIT_LEAF, _SPLIT_NUMERIC, _SPLIT_BITSET = -1, 0, 1
_COPIED_FIELDS = ("impurity", "n_node_samples", "weighted_n_node_samples", "missing_go_to_left")
MOST_ADDED_NODES = 2_000_000


def compiled_tree(view: TreeView, source: Any, values: Array, n_codes: Array) -> Any:
    """`source` is `view`, or its nodes rewritten. `n_codes` is -1 where a column has no sets."""
    nodes = np.zeros(len(values), _tree.NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = source.children_left, source.children_right
    nodes["feature"] = source.feature
    nodes["threshold"] = rounded_down(source.threshold, np.float32)
    for name in _COPIED_FIELDS:
        nodes[name] = getattr(source, name)
    arguments = [view.n_features, view.n_classes.copy(), view.n_outputs]
    if HAS_CATEGORIES:
        nodes["split_kind"] = np.where(source.children_left < 0, _SPLIT_LEAF, _SPLIT_NUMERIC)
        if source is view:
            _add_category_sets(nodes, view, n_codes)
        arguments.append(n_codes)
    tree = _tree.Tree(*arguments)
    sizes = {"max_depth": source.max_depth, "node_count": len(nodes)}
    tree.__setstate__(sizes | {"nodes": nodes, "values": values})
    return tree


def _add_category_sets(nodes: Array, view: TreeView, n_codes: Array) -> None:
    own = np.flatnonzero(view.is_categorical)
    goes_left = np.empty((len(own), MOST_CATEGORIES), bool)
    for row, node in zip(goes_left, own.tolist(), strict=True):
        codes, go_left = view.level_set(node)
        row[:] = not go_left
        row[codes] = go_left
    goes_left &= np.arange(MOST_CATEGORIES) < n_codes[view.feature[own], None]
    nodes["left_cat_bitset"][own] = np.packbits(goes_left, axis=1, bitorder="little").view("<u4")
    nodes["split_kind"][own] = _SPLIT_BITSET
    nodes["threshold"][own] = -np.inf  # As in scikit-learn's own trees.


def code_counts(model: Any) -> Array:
    """How many codes `encode` has for each column's categories, including any for new ones."""
    counts = np.array([len(column.categories) for column in model._schema.columns], np.intp)
    counts = counts[model._schema.sources]
    return counts + tells_new_from_missing(model) if model._schema.categorical else counts


def native_code_counts(model: Any) -> Array:
    """The number of codes of each column with a categorical split, and -1 for the others."""
    if problem := _native_problem(model):
        raise ValueError(
            f"{problem} To export, fit with categorical_features=None, which orders the "
            "categories, or encode them as numbers."
        )
    is_used = np.isin(np.arange(model._schema.n_encoded), _split_columns(model))
    return np.where(is_used, code_counts(model), -1)


def check_rewriting(model: Any) -> None:
    """Refuse a model whose category sets cannot all become thresholds, before building any."""
    if not _split_columns(model):
        return
    forest, n_codes, n_added = model._forest.at(HOST), code_counts(model), 0.0
    if isinstance(model, IsolationForest):
        most, reason = 0, "lengthen the paths that the scores measure"
    else:
        most, reason = MOST_ADDED_NODES, f"add more than {MOST_ADDED_NODES:,} nodes"
    for tree in map(forest.tree, range(forest.n_trees)):
        view = TreeView(tree, model._schema.n_encoded, 0, "squared_error")
        runs = _category_runs.run_ends(tree, view, n_codes)
        n_added += _category_runs.count_nodes(tree, runs) - view.node_count
        if n_added > most:
            native = _native_problem(model) or (
                "If the export is only to predict, pass categories='native': shap and plot_tree "
                "misread that form."
            )
            raise ValueError(
                f"The model has categorical splits, and writing them as thresholds would {reason}. "
                "Fit with categorical_features=None, which orders the categories, or explain the "
                f"model itself with gpuforest.inspection.shap_values. {native}"
            )


def _split_columns(model: Any) -> list[int]:
    routes = model._forest.at(HOST).routes
    return np.unique(routes.feature[routes.is_categorical]).tolist()


def _native_problem(model: Any) -> str | None:
    counts = code_counts(model)
    for at in _split_columns(model):
        n_known = len(model._schema.columns[at].categories)
        if not HAS_CATEGORIES:
            reason = f"the trees of scikit-learn {sklearn.__version__} have none (1.10 adds them)"
        elif counts[at] > MOST_CATEGORIES:
            reason = (
                f"scikit-learn's hold at most {MOST_CATEGORIES} categories, where this "
                f"column has {n_known}{' and needs one for new ones' * int(counts[at] - n_known)}"
            )
        else:
            continue
        return f"There are categorical splits on column {model._schema.quoted(at)}, and {reason}."
    return None
