"""Predictions for an encoded table: a matrix on the kernels' backend, or a CSR array."""

from typing import Any

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, check_room, to_host
from gpuforest._arrays.operations import running_total, take
from gpuforest._arrays.threads import even_slices
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest, each_output
from gpuforest._model.outline import outline_of
from gpuforest._prediction.routing import add_leaf_values, find_leaves

_VALUES_PER_THREAD = 2**20
_GPU_VALUES_AT_ONCE = 2**25


def mean_predictions(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """float64 (rows, outputs): the class probabilities or the target, averaged over the trees."""
    check_room(kernels.backend, X.shape[0], forest.n_outputs, "The predictions")
    totals = kernels.backend.zeros((X.shape[0], forest.n_outputs), "float64")
    add_leaf_values(kernels, forest.at(kernels.backend), X, range(forest.n_trees), None, totals)
    totals /= forest.n_trees
    if forest.units.target != 1.0:
        totals *= forest.units.target
    return totals


def best_classes(
    kernels: Kernels, forest: Forest, X: Array, n_classes: int | tuple[int, ...]
) -> list[Array]:
    """For each output, int64 (rows): the index of the first most probable class."""
    xp, is_host = kernels.backend.xp, kernels.backend.is_host
    at_once = _VALUES_PER_THREAD * kernels.n_threads if is_host else _GPU_VALUES_AT_ONCE
    if X.shape[0] * forest.n_outputs <= at_once or X.shape[0] == 1:
        outputs = each_output(mean_predictions(kernels, forest, X), n_classes)
        return [each.argmax(axis=1) if xp is np else xp.argmax(each, axis=1) for each in outputs]
    blocks = [
        best_classes(kernels, forest, X[rows, :], n_classes)
        for rows in even_slices(X.shape[0], at_once // forest.n_outputs)
    ]
    return [xp.concat(each) for each in zip(*blocks, strict=True)]


def leaf_nodes(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """int64 (rows, trees): each row's leaf, numbered among all of its tree's nodes by level."""
    check_room(kernels.backend, X.shape[0], forest.n_trees, "The leaves", n_copies=3)
    forest = forest.at(kernels.backend)
    return forest.routes.node_numbers(find_leaves(kernels, forest, X))


def tree_means(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """float64 (rows, trees, outputs): what each tree of a regressor predicts."""
    width = forest.n_trees * forest.n_outputs
    check_room(kernels.backend, X.shape[0], width, "The trees' predictions", n_copies=3)
    forest = forest.at(kernels.backend)
    leaves = find_leaves(kernels, forest, X)
    _, row = forest.decode_leaves(kernels.backend.arange(forest.n_trees), leaves)
    return take(forest.leaf_values.values, row) * forest.units.target


def tree_classes(
    kernels: Kernels, forest: Forest, X: Array, n_classes: int | tuple[int, ...]
) -> list[Array]:
    """For each output, int64 (rows, trees): the index of the first most probable class."""
    backend = kernels.backend
    check_room(backend, X.shape[0], forest.n_trees, "The trees' predictions", n_copies=3)
    if forest.sparse_values is not None:
        forest = forest.as_votes(n_classes)
    xp, forest = backend.xp, forest.at(backend)
    values, leaves = forest.leaf_values.values, find_leaves(kernels, forest, X)
    label, row = forest.decode_leaves(backend.arange(forest.n_trees), leaves)
    if not values.shape[0]:
        return [label]
    best = (xp.argmax(each, axis=1) for each in each_output(values, n_classes))
    return [xp.where(label < 0, take(each, row), label) for each in best]


def decision_paths(kernels: Kernels, forest: Forest, X: Array) -> tuple[Any, Array]:
    """A CSR matrix (rows, nodes) of ones on the host, and each tree's first node in it."""
    outline = outline_of(forest.at(HOST).routes)
    node = (to_host(leaf_nodes(kernels, forest, X)) + outline.first_node[:-1]).ravel()
    bounds = running_total(outline.depth[node] + 1)
    indices = np.empty(bounds[-1], np.int32 if outline.first_node[-1] < 2**31 else np.int64)
    position = bounds[1:] - 1
    while node.size:  # All the paths are written together, from their leaves up.
        indices[position] = node
        node = outline.parent[node]
        goes_on = node >= 0
        node, position = node[goes_on], position[goes_on] - 1
    contents = np.ones(len(indices), np.intp), indices, bounds[:: forest.n_trees].copy()
    return sparse.csr_matrix(contents, (X.shape[0], outline.first_node[-1])), outline.first_node
