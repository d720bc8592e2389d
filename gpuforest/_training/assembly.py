"""Turning a grown batch into a forest: tree by tree, with real thresholds and leaf answers."""

import math

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total, take, take_each, where_true
from gpuforest._arrays.place import place_of
from gpuforest._kernels.contract import MIXED, Batch, Codebook, Slices, Splits, Summaries
from gpuforest._model.forest import Answers, Forest, Routes, Statistics, Units
from gpuforest._rules.buckets import NO_CODE
from gpuforest._rules.primitives import to_float
from gpuforest._rules.routing import threshold_between
from gpuforest._training.grown import Grown


def assemble(
    grown: Grown, batch: Batch, codebook: Codebook, n_classes: int, units: Units
) -> Forest:
    place = place_of(grown.nodes.tree)
    xp = place.xp
    nodes, splits = grown
    n_trees = nodes.tree.shape[0] - 2 * splits.gain.shape[0]
    if n_trees > 1:
        splits = take_each(splits, xp.argsort(nodes.tree[nodes.is_split], stable=True))
        nodes = take_each(nodes, xp.argsort(nodes.tree, stable=True))
    trees = place.arange(n_trees + 1, "int32")
    first_node = xp.searchsorted(nodes.tree, trees)
    first_split = (first_node - trees) // 2

    splits_before = running_total(nodes.is_split)[:-1] - take(first_split, nodes.tree)
    number = place.arange(nodes.tree.shape[0]) - take(first_node, nodes.tree)
    reference = xp.where(nodes.is_split, splits_before, ~(number - splits_before))
    children = xp.astype(reference, xp.int32)[number > 0]
    thresholds = _thresholds(splits, codebook)
    routes = Routes(first_split, splits.column, thresholds, splits.missing_left, children)

    leaf_nodes = where_true(~nodes.is_split)
    leaves = take_each(Slices(nodes.start, nodes.size), leaf_nodes)
    summaries = batch.summarise(leaves)
    first_leaf = first_split + trees
    if n_classes:
        tree = take(nodes.tree, leaf_nodes)
        answers = _class_answers(batch, leaves, summaries, tree, first_leaf, n_classes)
        variance = place.empty(0, "float64")
    else:
        answers = Answers(first_leaf, place.empty(0, "int32"), summaries.value[:, None])
        variance = summaries.variance
    statistics = Statistics(splits.gain, leaves.size, summaries.weight, variance)
    return Forest(routes._asdict() | answers._asdict() | statistics._asdict(), units)


def _thresholds(splits: Splits, codebook: Codebook) -> Array:
    """The middle of each node's own gap. No real value crosses a split on "missing or not"."""
    xp = place_of(splits.column).xp
    before_first = take(codebook.first, splits.column) - 1
    only_missing = splits.right_code == NO_CODE
    left = take(codebook.greatest, before_first + splits.left_code)
    right = take(codebook.least, before_first + xp.where(only_missing, 1, splits.right_code))
    return xp.where(only_missing, math.inf, threshold_between(left, right))


def _class_answers(
    batch: Batch, leaves: Slices, summaries: Summaries, tree: Array, first_leaf: Array, width: int
) -> Answers:
    place = place_of(tree)
    xp = place.xp
    is_mixed = summaries.value == MIXED
    mixed_before = running_total(is_mixed)
    first_value = take(mixed_before, first_leaf)
    row = xp.astype(mixed_before[:-1] - take(first_value, tree), xp.int32)
    label = xp.where(is_mixed, ~row, xp.astype(summaries.value, xp.int32))
    mixed = where_true(is_mixed)
    if not mixed.shape[0]:
        return Answers(first_value, label, place.empty((0, width), "float64"))
    weights = batch.class_weights(take_each(leaves, mixed))
    shares = to_float(weights) / to_float(xp.sum(weights, axis=1, keepdims=True))
    return Answers(first_value, label, shares)
