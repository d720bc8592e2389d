"""Isolation trees on a wide table, in time that does not depend on its width.

A node of such a tree reads one column: the first in its order that varies. So each level encodes a
table of one column, in which a row has the value that its own node reads. The trees are the same
as on the whole encoded table.
"""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total, take_each
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import (
    Codebook,
    EncodedTable,
    Frontier,
    Kernels,
    NodeConstraints,
    Samples,
    Slices,
    Splits,
)
from gpuforest._model.forest import Forest
from gpuforest._rules import draws
from gpuforest._rules.binning import MAX_CODE, NO_CODE
from gpuforest._rules.packing import row_of, with_count
from gpuforest._training import levels
from gpuforest._training.assembly import assemble
from gpuforest._training.codebook import make_codebook
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.recipe import Job, Recipe
from gpuforest._training.samplers import Sampler
from gpuforest._training.table import Encoded, make_table
from gpuforest._training.targets import Targets
from gpuforest._training.task import Task

_CELLS_WORTH_A_SAMPLE = 4  # Encoding this many cells costs about as much as a sample in a level.
_CELLS_AT_ONCE = 2**18
_BYTES_PER_SAMPLE, _BYTES_PER_COLUMN, _BYTES_PER_CELL = 1000, 200, 40


def are_quicker(kernels: Kernels, X: Array, recipe: Recipe, budget: int) -> bool:
    """Whether `grow` suits a table of `recipe.sampled_tables`.

    A category set refers to the codes of a whole column, and so does the threshold that is drawn
    beside an infinite value.
    """
    assert recipe.sampled_tables is not None
    assert recipe.stopping.max_depth is not None
    if not isinstance(X, np.ndarray) or not kernels.backend.is_host or recipe.categorical:
        return False
    n_read = len(recipe.seeds) * recipe.sampler.n_draws * recipe.stopping.max_depth
    return (
        _CELLS_WORTH_A_SAMPLE * n_read < X.shape[0] * recipe.sampled_tables.columns_per_tree
        and _trees_at_once(X, recipe, budget) > 0
        and not np.isinf([np.fmin.reduce(X, None), np.fmax.reduce(X, None)]).any()
    )


def _trees_at_once(X: Array, recipe: Recipe, budget: int) -> int:
    """As many as the budget allows, while each value in a level can have a code of its own."""
    room = budget - _BYTES_PER_COLUMN * X.shape[1] - _BYTES_PER_CELL * _CELLS_AT_ONCE
    return min(MAX_CODE, room // _BYTES_PER_SAMPLE) // recipe.sampler.n_draws


def grow(kernels: Kernels, X: Array, targets: Targets, recipe: Recipe, budget: int) -> Forest:
    task = Task(kernels.backend, targets, recipe.criterion, True, recipe.sampler.row_numbers)
    job = Job(kernels, _one_column(kernels, np.zeros(1, X.dtype), task, recipe), task, recipe)

    def grow_batch(trees: range) -> Forest:
        seeds = recipe.seeds[trees.start : trees.stop]
        samples, roots = _draw(recipe.sampler, seeds)
        batch = DrawnColumnBatch(job, X, samples)
        grown = levels.grow(job, batch, roots, seeds).by_tree(len(seeds))
        with_values = job._replace(table=job.table._replace(codebook=batch.codebook()))
        return assemble(with_values, grown, batch.samples, seeds, None)

    batches = even_ranges(len(recipe.seeds), _trees_at_once(X, recipe, budget))
    return Forest.join(map(grow_batch, batches))


def _draw(sampler: Sampler, seeds: Array) -> tuple[Samples, Slices]:
    """As `Kernels.list_drawn`, without a count for every row of the table."""
    rows = np.stack([sampler.rows(seed) for seed in seeds[:, None]])
    is_new = np.diff(rows, prepend=-1) != 0
    entry = with_count(rows[is_new], np.diff(np.flatnonzero(is_new), append=rows.size))
    bounds = running_total(is_new.sum(axis=1)).astype(np.int32)
    return Samples(entry, np.zeros(len(entry)), np.empty(0)), Slices(bounds[:-1], np.diff(bounds))


def _one_column(kernels: Kernels, values: Array, task: Task, recipe: Recipe) -> EncodedTable:
    """The codes always have one type, so that the kernels are compiled once."""
    X = values[:, None]
    codebook = make_codebook(X, (), 1)
    encoded = Encoded(kernels.encode(X, codebook, "uint16"), codebook, X.shape)
    return make_table(kernels, encoded, task, recipe, 0)


class DrawnColumnBatch:
    """A `Batch` that encodes a table for each level. All the columns share one codebook."""

    def __init__(self, job: Job, X: Array, samples: Samples) -> None:
        self._job, self._X, self.samples = job, X, samples
        self._values: list[Array] = []

    def codebook(self) -> Codebook:
        values = np.concatenate(self._values)
        return Codebook(np.zeros(self._X.shape[1] + 1, np.int64), values, values)

    def split(self, frontier: Frontier, limits: NodeConstraints) -> Splits:
        kernels, recipe, entry = self._job.kernels, self._job.recipe, self.samples.entry
        rows, column = self._rows_of(frontier), self._first_varying(frontier)
        values = np.zeros(len(entry), self._X.dtype)
        values[rows.index] = self._X[rows.row, column[rows.node]]
        table = _one_column(kernels, values, self._job.task, recipe)

        by_position = self.samples._replace(entry=entry - row_of(entry) + np.arange(len(entry)))
        self._level = kernels.start(table, recipe.splitting, by_position, 1)
        keys = draws.key_for_column_zero(frontier.key, column)
        splits = self._level.split(frontier._replace(key=keys), limits)
        moved = self._level.samples
        entry[rows.index] = entry[row_of(moved.entry[rows.index])]
        self.samples.target[rows.index] = moved.target[rows.index]

        n_earlier = sum(map(len, self._values))
        self._values.append(table.codebook.least)
        right_code = splits.right_code
        return splits._replace(
            column=np.where(splits.column == 0, column.astype(np.int32), splits.column),
            left_code=splits.left_code + n_earlier,
            right_code=np.where(right_code == NO_CODE, right_code, right_code + n_earlier),
        )

    def open_children(
        self, frontier: Frontier, splits: Splits, parents: Array
    ) -> tuple[Frontier, Splits]:
        return self._level.open_children(frontier, splits, parents)

    def _rows_of(self, nodes: Frontier) -> NodeRows:
        job = self._job
        return NodeRows(job.kernels, job.task, self.samples, Slices(nodes.start, nodes.size))

    def _first_varying(self, frontier: Frontier) -> Array:
        """Each node's column, or 0 if none varies. Each round tries twice as many as the last."""
        n_columns, chosen = self._X.shape[1], np.zeros(len(frontier.size), np.int64)
        shuffles, searching = draws.column_shuffles(n_columns), np.flatnonzero(frontier.size > 1)
        n_tried = 0
        while len(searching) and n_tried < n_columns:
            nodes = take_each(frontier, searching)
            rows = self._rows_of(nodes)
            count = min(n_tried + 1, n_columns - n_tried, _CELLS_AT_ONCE // len(rows.row))
            order = draws.column_order(nodes.key[:, None], len(shuffles) // n_columns, n_columns)
            columns = draws.column_at(shuffles, n_columns, order, n_tried + np.arange(count))
            values = self._X[rows.row[:, None], columns[rows.node]]
            first = values[rows.slices.start[rows.node]]
            differs = (values != first) & ~(np.isnan(values) & np.isnan(first))
            varies = np.logical_or.reduceat(differs, rows.slices.start)
            found = varies.any(axis=1)
            chosen[searching[found]] = columns[found, varies[found].argmax(axis=1)]
            searching, n_tried = searching[~found], n_tried + count
        return chosen
