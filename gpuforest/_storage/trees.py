"""A forest's arrays in the form that a file holds, and back.

Whatever follows from level order is left out: the children, and the numbers of category sets and
of rows of leaf values. They are rebuilt from counts and flags, so they cannot point outside a tree.
"""

import itertools
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total
from gpuforest._storage.packing import pack, require, unpack

_DTYPES = {
    "n_splits": "int64",
    "child_is_split": "bool",
    "column": "int32",
    "threshold": "float64",
    "missing_left": "bool",
    "n_categories": "int64",
    "categories": "int32",
    "categories_left": "bool",
    "label": "int32",
    "values": "float64",
    "gain": "float64",
    "n_rows": "int32",
    "weight": "float64",
    "impurity": "float64",
    "n_entries": "int64",
    "entry_class": "int32",
    "entry_value": "float64",
}
_SPLITS_AT_ONCE = 2**14  # Their children stay in the processor's cache between passes.


def pack_forest(forest: dict[str, Any]) -> dict[str, Any]:
    arrays = forest["arrays"]
    stored = arrays | {
        "n_splits": np.diff(arrays["first_split"]),
        "child_is_split": arrays["children"] >= 0,
        "threshold": arrays["threshold"][arrays["column"] >= 0],
        "n_categories": np.diff(arrays["first_category"]),
        "label": np.maximum(arrays["label"], -1) + 1,
        "values": arrays["values"].reshape(-1),
    }
    if "first_entry" in arrays:
        stored["n_entries"] = np.diff(arrays["first_entry"])
    packed = {name: pack(stored[name]) for name in _DTYPES if name in stored}
    return forest | {"arrays": packed, "width": arrays["values"].shape[1]}


def unpack_forest(stored: dict[str, Any]) -> dict[str, Any]:
    width, units = stored["width"], stored["units"]
    arrays = {name: unpack(packed, _DTYPES[name]) for name, packed in stored["arrays"].items()}
    n_splits = arrays.pop("n_splits")
    require(len(n_splits), "there are no trees")
    arrays["first_split"] = first_split = bounds_of(n_splits, 0, len(arrays["column"]))
    n_leaves = first_split[-1] + len(n_splits)
    arrays["children"] = _children(first_split, arrays.pop("child_is_split"))
    arrays["first_category"] = bounds_of(arrays.pop("n_categories"), 1, len(arrays["categories"]))
    arrays["threshold"] = _with_set_numbers(arrays)
    require(len(arrays["label"]) in (0, n_leaves), "the labels do not match the leaves")
    arrays["first_value"] = _number_rows_of_values(first_split, arrays["label"])
    require(width >= 1, "the leaves have no values")
    n_dense = arrays["first_value"][-1]
    if "n_entries" in arrays:
        arrays["first_entry"], n_dense = _first_entries(arrays, n_dense, width), 0
    arrays["values"] = arrays["values"].reshape(n_dense, width)

    sizes = dict.fromkeys(("missing_left", "gain"), first_split[-1])
    sizes |= dict.fromkeys(("n_rows", "weight"), n_leaves)
    sizes["impurity"] = n_leaves if len(arrays["impurity"]) else 0
    for name, size in sizes.items():
        require(len(arrays[name]) == size, f"{name} has the wrong length")
    require(arrays["weight"].min() >= 0, "a leaf has no rows")
    require(np.isfinite(arrays["values"]).all(), "a leaf's value is not finite")
    require(all(type(unit) is float and 0 < unit < np.inf for unit in units), "a unit is wrong")
    return {"arrays": arrays, "units": units}


def _first_entries(arrays: dict[str, Array], n_rows: int, width: int) -> Array:
    """Check sparse leaf values, and return where each row's entries start."""
    sizes, classes, values = arrays.pop("n_entries"), arrays["entry_class"], arrays["entry_value"]
    require(len(arrays["label"]), "the labels do not match the leaves")
    require(len(sizes) == n_rows and len(classes) == len(values), "the leaves are miscounted")
    require(classes.min(initial=0) >= 0 and classes.max(initial=0) < width, "a class is unknown")
    require(np.isfinite(values).all(), "a leaf's value is not finite")
    return bounds_of(sizes, 1, len(classes))


def bounds_of(sizes: Array, least: int, total: int) -> Array:
    """Where runs of these sizes start. They must fill `total` elements."""
    bounds = running_total(sizes)
    in_range = sizes.min(initial=least) >= least and sizes.max(initial=0) <= total
    require(in_range and bounds[-1] == total, "counts do not add up")
    return bounds


def _children(first_split: Array, is_split: Array) -> Array:
    require(len(is_split) == 2 * first_split[-1], "a split lacks a child")
    children = np.empty(len(is_split), np.int32)
    bounds = 2 * np.unique(first_split)  # A tree that is one leaf has no children.
    starts = np.searchsorted(bounds, np.arange(0, bounds[-1], 2 * _SPLITS_AT_ONCE))
    for first, last in itertools.pairwise(sorted({*starts.tolist(), len(bounds) - 1})):
        own = bounds[first : last + 1]
        _link(own - own[0], is_split[own[0] : own[-1]], children[own[0] : own[-1]])
    return children


def _link(bounds: Array, is_split: Array, children: Array) -> None:
    """Fill in `children` for some trees, whose entries in it start at `bounds`."""
    sizes, last = np.diff(bounds).astype(np.int32), bounds[1:] - 1
    node = np.arange(1, len(children) + 1, dtype=np.int32)
    node -= bounds[:-1].astype(np.int32).repeat(sizes)
    children[:] = is_split
    children[bounds[1:-1]] -= sizes[:-1] // 2 - 1  # So that each tree counts from zero.
    n_splits = np.cumsum(children, out=children)
    # Each split but a root must be listed as a child before its own children, so no loop forms.
    n_early = np.count_nonzero(2 * n_splits[1::2] < node[1::2])
    is_tree = np.array_equal(n_splits[last], sizes // 2 - 1) and n_early == len(sizes)
    require(is_tree, "the nodes do not form trees")
    node *= ~is_split
    children -= node


def _with_set_numbers(arrays: dict[str, Array]) -> Array:
    numeric, n_sets = arrays["threshold"], len(arrays["first_category"]) - 1
    on_categories = arrays["column"] < 0
    is_complete = np.count_nonzero(on_categories) == n_sets == len(on_categories) - len(numeric)
    require(is_complete and not np.isnan(numeric).any(), "a split has no threshold or set")
    if not n_sets:
        return numeric
    threshold = np.empty(len(on_categories))
    threshold[np.flatnonzero(on_categories)] = np.arange(n_sets)
    threshold[np.flatnonzero(~on_categories)] = numeric
    return threshold


def _number_rows_of_values(first_split: Array, label: Array) -> Array:
    """Turn stored labels into those of `LeafValues`, in place, and return `first_value`."""
    first_leaf = first_split + np.arange(len(first_split))
    if not len(label):
        return first_leaf
    require(label.min() >= 0, "a leaf has a negative class")
    mixed = np.flatnonzero(label == 0)
    first_value = np.searchsorted(mixed, first_leaf).astype(np.int64)
    label -= 1
    label[mixed] = ~(np.arange(len(mixed)) - first_value[:-1].repeat(np.diff(first_value)))
    return first_value
