"""What each tree predicts on its own."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import check_room
from gpuforest._arrays.operations import take
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest, each_output
from gpuforest._prediction.routing import find_leaves


def tree_means(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """float64 (rows, trees, outputs)"""
    width = forest.n_trees * forest.n_outputs
    check_room(kernels.backend, X.shape[0], width, "The trees' predictions", n_copies=3)
    forest = forest.at(kernels.backend)
    row = forest.leaf_values.first_value[:-1] + find_leaves(kernels, forest, X)
    return take(forest.leaf_values.values, row) * forest.units.target


def tree_classes(
    kernels: Kernels, forest: Forest, X: Array, n_classes: int | tuple[int, ...]
) -> list[Array]:
    """For each output, int64 (rows, trees): the index of the first most likely class."""
    backend = kernels.backend
    check_room(backend, X.shape[0], forest.n_trees, "The trees' predictions", n_copies=3)
    if forest.sparse_values is not None:
        forest = forest.as_votes(n_classes)
    xp, forest = backend.xp, forest.at(backend)
    answers, leaf = forest.leaf_values, find_leaves(kernels, forest, X)
    best = [xp.argmax(shares, axis=1) for shares in each_output(answers.values, n_classes)]
    if not answers.label.shape[0]:
        return [take(each, answers.first_value[:-1] + leaf) for each in best]
    first_leaf = forest.routes.first_split[:-1] + backend.arange(forest.n_trees)
    label = xp.astype(take(answers.label, first_leaf + leaf), xp.int64)
    if not answers.values.shape[0]:
        return [label]
    row = xp.where(label < 0, answers.first_value[:-1] + ~label, 0)
    return [xp.where(label < 0, take(best[0], row), label)]
