"""A fitted model in Treelite, through version 4 of its documented serial format.

Treelite's model builder takes several calls for each node. The format takes whole arrays.
"""

import json
import struct
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuforest._arrays import Array
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._model.forest import Forest
from gpuforest._model.tree_view import TreeView
from gpuforest._tables.profile import Profile
from gpuforest.export._models import averaged_forest, check_sizes

_FORMAT = (4, 0, 0)
_FLOAT64 = 3
_REGRESSOR, _CLASSIFIER, _ISOLATION = 1, 2, 4
_LEAF, _NUMERIC, _CATEGORICAL = 0, 1, 2
_BELOW, _AT_MOST = 2, 3
_EVERY = -1


@on_snapshot
def to_treelite(model: Any, *, sparse: bool | None = None) -> Any:
    """A `treelite.Model` with the same trees and node numbers, in float64.

    It takes `encode(model, X)`, as float32 or float64, and every row reaches the same leaves
    as in `model`. `treelite.gtil.predict` gives an array of shape (rows, outputs, classes),
    which holds class probabilities, the predicted target, or the negated `score_samples`.

    Parameters
    ----------
    model : fitted gpuforest estimator
    sparse : bool or None, default=None
        Treelite cannot tell an absent entry of a sparse matrix from a missing value. With True,
        both go where zero does, so that sparse input is exact. With False, both are missing, so
        that dense input with NaN is exact. None follows the input that `model` was fitted on.

    Raises
    ------
    ValueError
        If Treelite cannot express the model exactly. The message says why.
    """
    forest = averaged_forest(model, "Treelite")
    check_sizes(forest, "Treelite", n_copies=3)  # As parts, joined, and read back.
    if sparse is None:
        sparse = _expects_sparse_input(model._profile)
    import treelite

    n_classes = tuple(map(len, model._classes))
    usual_length = 1.0
    if isinstance(model, IsolationForest):
        forest, usual_length = _for_float32_ratio(forest, model._usual_length)
    parts = _header(model, forest, usual_length)
    for index in range(forest.n_trees):
        parts.append(_tree(forest.tree(index), model._schema.n_encoded, n_classes, sparse))
    return treelite.Model.deserialize_bytes(b"".join(parts))


def _expects_sparse_input(profile: Profile | None) -> bool:
    if profile is None or not profile.is_sparse:
        return False
    if profile.n_missing.any():
        raise ValueError(
            "The model was fitted on a sparse matrix that holds NaN, and Treelite cannot tell NaN "
            "from an absent entry. Pass sparse=False, and give Treelite dense input."
        )
    return True


def _for_float32_ratio(forest: Forest, usual_length: float) -> tuple[Forest, float]:
    """Treelite holds the usual path length as float32, so the leaves make up for its rounding."""
    lengths = forest.leaf_values.values
    rounded = float(np.float32(usual_length or 1.0))
    lengths = lengths * (rounded / usual_length) if usual_length else np.ones_like(lengths)
    return forest.replace(values=lengths), rounded


def _header(model: Any, forest: Forest, usual_length: float) -> list[bytes]:
    widths = [len(classes) for classes in model._classes] or [1] * forest.n_outputs
    n_outputs, width, n_trees = len(widths), max(widths), forest.n_trees
    task, transform, attributes = _REGRESSOR, "identity", {}
    if isinstance(model, IsolationForest):
        task, transform = _ISOLATION, "exponential_standard_ratio"
        attributes = {"sklearn_iforest_offset": model.offset_}
    elif is_classifier(model):
        task, transform = _CLASSIFIER, "identity_multiclass"
    return [
        struct.pack("<3i2BQ", *_FORMAT, _FLOAT64, _FLOAT64, n_trees),
        # True asks for the mean of the trees.
        struct.pack("<iB?i", model._schema.n_encoded, task, True, n_outputs),
        _array(widths, "<i4"),
        _array([n_outputs, width], "<i4"),
        _array([_EVERY if n_outputs > 1 else 0] * n_trees, "<i4"),
        _array([_EVERY if width > 1 else 0] * n_trees, "<i4"),
        _array(list(transform.encode()), "u1"),
        struct.pack("<2f", 1.0, usual_length),
        _array(np.zeros(n_outputs * width), "<f8"),  # Base scores.
        _array(list(json.dumps(attributes).encode()), "u1"),
        struct.pack("<i", 0),  # No optional fields.
    ]


def _tree(tree: Forest, n_columns: int, n_classes: tuple[int, ...], sparse: bool) -> bytes:
    view = TreeView(tree, n_columns, n_classes, "squared_error")
    is_leaf, on_categories = view.children_left < 0, view.is_categorical
    is_numeric, missing_left = ~is_leaf & ~on_categories, view.missing_go_to_left.astype(bool)
    if sparse:
        missing_left = np.where(is_numeric, view.threshold >= 0, missing_left)
    # nvForest reads `<= inf` as `< inf`. With the children swapped, `< -inf` is the same test.
    is_swapped = is_numeric & (view.threshold == np.inf)
    children = np.stack([view.children_left, view.children_right])
    left, right = np.where(is_swapped, children[::-1], children)

    values = view.value.reshape(view.node_count, -1)
    has_vector = is_leaf & (values.shape[1] > 1)
    set_size = np.zeros(view.node_count, np.int64)
    set_size[on_categories] = tree.routes.set_sizes
    set_goes_right = np.zeros(view.node_count, bool)
    set_goes_right[on_categories] = ~tree.routes.categories_left
    everywhere = _array(np.ones(view.node_count), "?")
    fields = [
        struct.pack("<i?", view.node_count, bool(on_categories.any())),
        _array(np.select([is_leaf, on_categories], [_LEAF, _CATEGORICAL], _NUMERIC), "i1"),
        _array(left, "<i4"),
        _array(right, "<i4"),
        _array(np.where(is_leaf, -1, view.feature), "<i4"),
        _array(missing_left ^ is_swapped, "?"),
        _array(np.where(is_leaf & ~has_vector, values[:, 0], 0.0), "<f8"),
        _array(np.select([is_swapped, is_numeric], [-np.inf, view.threshold], 0.0), "<f8"),
        _array(is_numeric * np.where(is_swapped, _BELOW, _AT_MOST), "i1"),
        _array(set_goes_right, "?"),
        _ragged(values[has_vector], has_vector * values.shape[1], "<f8"),
        _ragged(tree.routes.categories, set_size, "<u4"),
        _array(view.n_node_samples, "<u8") + everywhere,
        _array(view.weighted_n_node_samples, "<f8") + everywhere,
        _array([], "<f8") + _array([], "?"),  # No gains.
        struct.pack("<2i", 0, 0),  # No optional fields.
    ]
    return b"".join(fields)


def _array(values: Any, dtype: str) -> bytes:
    array = np.asarray(values, dtype)
    return struct.pack("<Q", array.size) + array.tobytes()


def _ragged(values: Array, lengths: Array, dtype: str) -> bytes:
    ends = np.cumsum(lengths)
    return _array(values, dtype) + _array(ends - lengths, "<u8") + _array(ends, "<u8")
