"""What TreeSHAP needs to know of each split, whatever the row. See `_kernels/shapley.py`."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, to_host
from gpuforest._kernels.shapley import quadrature
from gpuforest._model.forest import LeafValues, Routes
from gpuforest._rules.primitives import element, maximum, minimum, product, to_int, unsigned
from gpuforest._rules.registry import rule


class Survey(NamedTuple):
    """For a run of trees. An *edge* is `2 * split + side`, with 1 for the right side."""

    first_tree: int
    extent: Array
    """int32 (trees, 2): the most splits on a path, and the most distinct columns."""
    entry: Array
    """int32 (splits): the edge, within its tree, that leads to the split."""
    earlier: Array
    """int32 (splits): `2 * level + side` of the last turn on the same column, or 0."""
    level: Array
    """int32 (splits): 1 at a root."""
    n_columns: Array
    """int32 (splits): the distinct columns from the root to here."""
    outputs: Array
    """int64 (splits): has the `output_bit` of each output that some leaf below is not zero in."""
    weight: Array
    share: Array
    prior: Array


class Points(NamedTuple):
    """Each tree's `quadrature`, padded."""

    size: Array
    point: Array
    weight: Array


def blank_survey(backend: Backend, trees: range, n_splits: int) -> Survey:
    fields = backend.empty_fields(n_splits, ("int32",) * 4 + ("int64",) + ("float64",) * 3)
    return Survey(trees.start, backend.zeros((len(trees), 2), "int32"), *fields)


def points_for(backend: Backend, survey: Survey) -> Points:
    rules = [quadrature(n_columns) for n_columns in to_host(survey.extent)[:, 1].tolist()]
    size = np.array([len(points) for points, _ in rules], np.int32)
    table = np.zeros((2, len(rules), size.max()))
    for tree, own in enumerate(rules):
        table[:, tree, : size[tree]] = own
    return Points(*map(backend.put, (size, *table)))


@rule
def output_bit(output: int) -> int:
    return 1 << (to_int(output) & 63)


@rule
def column_of(routes: Routes, split: int) -> int:
    column = to_int(element(routes.column, split))
    return maximum(column, ~column)


@rule
def survey_tree(
    routes: Routes, answers: LeafValues, leaf_weight: Array, tree: int, survey: Survey
) -> None:
    survey_steps(routes, answers, leaf_weight, tree, survey, (0, 2**62))


@rule
def survey_steps(
    routes: Routes,
    answers: LeafValues,
    leaf_weight: Array,
    tree: int,
    survey: Survey,
    steps: tuple[int, int],
) -> None:
    """A range of a tree's steps. It has one for each split going up, and then one going down."""
    first = element(routes.first_split, tree)
    n_splits = element(routes.first_split, tree + 1) - first
    base = first - element(routes.first_split, survey.first_tree)
    for step in range(steps[0], minimum(steps[1], n_splits)):
        split = n_splits - 1 - step  # Children come after their parents.
        left, total, outputs = 0.0, 0.0, 0
        for side in range(2):
            left, child = total, to_int(element(routes.children, 2 * (first + split) + side))
            if child >= 0:
                survey.entry[unsigned(base + child)] = 2 * split + side
                total += element(survey.weight, base + child)
                outputs |= element(survey.outputs, base + child)
            else:
                total += element(leaf_weight, first + tree + ~child)
                outputs |= _outputs_of(answers, tree, first + tree, ~child)
        own = unsigned(base + split)
        survey.weight[own], survey.share[own], survey.outputs[own] = total, left / total, outputs

    extent = survey.extent[tree - survey.first_tree]
    for split in range(maximum(steps[0] - n_splits, 0), minimum(steps[1] - n_splits, n_splits)):
        _look_up_path(routes, first, base, split, survey)
        extent[0] = maximum(extent[0], element(survey.level, base + split))
        extent[1] = maximum(extent[1], element(survey.n_columns, base + split))


@rule
def _outputs_of(answers: LeafValues, tree: int, first_leaf: int, leaf: int) -> int:
    if answers.label.shape[0]:
        label = to_int(element(answers.label, first_leaf + leaf))
        if label >= 0:
            return output_bit(label)
        leaf = ~label
    outputs, row = 0, unsigned(element(answers.first_value, tree) + leaf)
    for output in range(answers.values.shape[1]):
        outputs |= output_bit(output) if answers.values[row, output] != 0.0 else 0
    return outputs


@rule
def _look_up_path(routes: Routes, first: int, base: int, split: int, survey: Survey) -> None:
    """Fill in what follows from the splits above, which are done."""
    level, n_columns, earlier, prior = 1, 1, 0, 1.0
    if split:
        parent = base + (element(survey.entry, base + split) >> 1)
        level += element(survey.level, parent)
        n_columns += element(survey.n_columns, parent)
    column, above = column_of(routes, first + split), split
    while above and not earlier:
        edge = to_int(element(survey.entry, base + above))
        above, side = edge >> 1, edge & 1
        if column_of(routes, first + above) == column:
            share = element(survey.share, base + above)
            prior = product(element(survey.prior, base + above), 1.0 - share if side else share)
            earlier, n_columns = 2 * element(survey.level, base + above) + side, n_columns - 1
    own = unsigned(base + split)
    survey.level[own], survey.n_columns[own] = level, n_columns
    survey.earlier[own], survey.prior[own] = earlier, prior
