"""How many trees grow at once, within the memory budget."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, NoRoomError
from gpuforest._arrays.operations import bytes_of
from gpuforest._arrays.threads import even_ranges, even_slices
from gpuforest._kernels.contract import EncodedTable, Kernels, SparseCodes, padded_width
from gpuforest._model.forest import Forest
from gpuforest._model.sparse_values import MOST_DENSE_CLASSES
from gpuforest._rules.binning import MAX_CODE
from gpuforest._training import category_orders, ordered_columns
from gpuforest._training.codebook import VALUES_SORTED_TOGETHER
from gpuforest._training.leaves import leaves_at_once
from gpuforest._training.recipe import Job, Recipe, StoppingParameters
from gpuforest._training.table import Encoded, make_table
from gpuforest._training.targets import Targets
from gpuforest._training.task import Task

_SAFE_FRACTION, _UTMOST_FRACTION = 0.5, 0.9
_MAX_BATCH_SAMPLES = 2**30  # Slices and node numbers are int32.
# A growing tree takes several times the memory of a finished one. So unless batches are small,
# each thread on the host grows its trees in this many rounds.
_ROUNDS, _SMALL_BATCH_SAMPLES = 20, 2**18
_LEAST_BUDGET = 2**10
_VALUES_QUICKLY_ENCODED = 2**22
_CELLS_QUICKLY_GROWN = 2**22
_STEPS_WORTH_A_THREAD = 400_000  # Some milliseconds.
_TURNS_WORTH_A_THREAD = 8  # The same time, in units of the least that a batch holds the GIL.
# The threads of a fit that is smaller than the first figure share one batch, each with the second.
_STEPS_OF_ONE_BATCH, _STEPS_WORTH_A_SHARE = 2_000_000, 150_000

_BYTES_PER_TARGET = 32  # As it was given, rescaled, and by output.
_BYTES_PER_CODE = 17  # Its least and greatest value, and the index that random splits search.
_BYTES_PER_SORTED_VALUE = 32
_BYTES_PER_STORED_VALUE = 130  # While a sparse table is encoded.
_BYTES_PER_COLUMN, _HELD_BYTES_PER_COLUMN = 200, 96  # While they are shuffled, and after.
_BYTES_PER_ROW = 24  # A tree's counts, and the hashes that draw without replacement.
_BYTES_PER_SAMPLE = 40
_BYTES_PER_LABEL = 128  # While a relabeller works.
_BYTES_PER_NODE = 110  # As the loop records it, and again while it is assembled.
_BYTES_PER_LEAF_VALUE = 24  # A leaf's sum for one class or output, and two temporaries.
_BYTES_PER_ENTRY = 48  # A class in a sparse leaf, twice while the parts are joined.


class Plan(NamedTuple):
    batches: list[range]
    n_workers: int
    """Batches that grow at the same time."""
    threads_per_batch: int

    @property
    def is_least(self) -> bool:
        return max(map(len, self.batches)) == self.n_workers == self.threads_per_batch == 1

    def halved(self, trees: range) -> "Plan":
        """A plan for these trees in about half the memory."""
        longest, n_workers = max(map(len, self.batches)), self.n_workers
        n_workers = n_workers if longest > 1 else max(1, n_workers // 2)
        parts = even_slices(len(trees), longest // 2, n_workers)
        return Plan([trees[part] for part in parts], n_workers, 1)


class _DefaultBudget(int):
    """A budget that the user did not set. A single tree may exceed it rather than be refused."""


class _Needs(NamedTuple):
    """The memory of a fit, in bytes. Encoding is over before any tree grows."""

    table: int
    encoding: int
    per_thread: int
    per_tree: int

    @property
    def least(self) -> int:
        return self.table + max(self.encoding, self.per_thread + self.per_tree)


def memory_budget(kernels: Kernels, max_memory: int | None) -> int:
    if max_memory is None:
        return _DefaultBudget(_SAFE_FRACTION * kernels.backend.free_bytes())
    return int(max_memory)


def in_less_memory(work: Callable[[int], Array], budget: int) -> Array:
    """Do `work` within a budget, and again within smaller ones while memory runs out."""
    while budget > _LEAST_BUDGET:
        with contextlib.suppress(MemoryError):
            return work(budget)
        budget //= 8
    return work(budget)


def has_long_steps(shape: tuple[int, int], targets: Targets) -> bool:
    """Whether encoding or one level may last so long that Ctrl-C should not wait for it.

    Handing the work to another thread would add a quarter to a small fit.
    """
    n_outputs = math.prod(targets.values.shape[1:])
    return math.prod(shape) * max(n_outputs, int(np.sum(targets.n_classes))) > _CELLS_QUICKLY_GROWN


def encoding_threads(kernels: Kernels, X: Array, budget: int) -> int:
    """The number of threads that can each sort a column within half of the budget."""
    return max(1, min(kernels.n_threads, budget // (2 * _sorting_bytes(*X.shape))))


def refuse_before_encoding(
    kernels: Kernels, X: Array, task: Task, recipe: Recipe, budget: int
) -> None:
    """Refuse a large table that cannot fit even with the narrowest codes.

    The error asks for enough bytes for the widest codes. A small table is encoded anyway, and then
    gets exact figures from `plan_batches`.
    """
    if isinstance(X, Encoded):
        if task.response_bytes > _ceiling(budget):
            table = make_table(kernels, X, task, recipe, budget, for_planning=True)
            _refuse(kernels, least_bytes(Job(kernels, table, task, recipe)), budget)
        return
    (n_rows, n_columns), is_sparse = X.shape, sparse.issparse(X)
    n_values = X.nnz if is_sparse else n_rows * n_columns
    least = _BYTES_PER_STORED_VALUE * n_values if is_sparse else n_values
    least = _target_bytes(task, n_rows) + max(
        least + _BYTES_PER_COLUMN * n_columns, _tree_bytes(task, recipe, n_rows)
    )
    n_made = n_values + n_columns + task.response_bytes
    if n_made < _VALUES_QUICKLY_ENCODED or least <= _ceiling(budget):
        return
    one_cell = recipe._replace(categorical=(0,) if recipe.categorical else (), monotonic=())
    outline = make_table(kernels, X[:1, :1], task, one_cell, 2**62, for_planning=True)
    outline = outline._replace(n_rows=n_rows, n_columns=n_columns)
    job = ordered_columns.planned(Job(kernels, outline, task, recipe), [n_rows] * n_columns)
    n_columns, n_categories = job.table.n_columns, n_rows * len(job.recipe.categorical)
    needs = _needs(job)
    n_values += n_rows * (n_columns - X.shape[1])  # Copies of categorical columns.
    codebook = _BYTES_PER_CODE * min(n_values + n_columns, MAX_CODE * n_columns + n_categories)
    width = 4 if recipe.categorical and n_rows > MAX_CODE else 2
    codes = _BYTES_PER_STORED_VALUE * n_values if is_sparse else 0
    if not isinstance(outline.codes, SparseCodes):
        codes += width * n_rows * padded_width(n_columns, "uint8")
    held = needs.table + codes + codebook + _HELD_BYTES_PER_COLUMN * n_columns
    needs = needs._replace(
        table=held, encoding=needs.encoding + codebook + codes * (n_columns > X.shape[1])
    )
    _refuse(kernels, needs.least, budget)


def plan_batches(job: Job, budget: int) -> Plan:
    kernels, recipe, needs = job.kernels, job.recipe, _needs(job)
    if needs.least > _ceiling(budget):
        _refuse(kernels, needs.least, budget)
    room, n_trees = max(budget, needs.least) - needs.table, recipe.seeds.shape[0]
    n_threads = min(kernels.n_threads, room // (needs.per_thread + needs.per_tree))
    n_samples = min(job.table.n_rows, recipe.sampler.n_draws)
    n_steps = n_trees * n_samples * recipe.splitting.steps_per_sample
    footprint = kernels.footprint(job.table, recipe.splitting, n_samples)
    if footprint.divides_trees and not recipe.acts_between_levels and n_steps < _STEPS_OF_ONE_BATCH:
        # Threads share one batch, so that the Python around its trees runs only once.
        sharing = max(1, min(n_threads, n_steps // _STEPS_WORTH_A_SHARE))
        if sharing <= n_trees and sharing * needs.per_thread + n_trees * needs.per_tree <= room:
            return Plan([range(n_trees)], 1, sharing)
    n_threads = min(n_threads, _useful_threads(n_steps))
    n_workers = min(n_threads, n_trees)
    fitting = (room - n_threads * needs.per_thread) // n_workers // needs.per_tree

    wanted = min(footprint.best_batch_samples, _MAX_BATCH_SAMPLES) // n_samples
    if kernels.backend.is_host:
        per_round = n_trees // _ROUNDS // n_workers
        wanted = min(wanted, max(_SMALL_BATCH_SAMPLES // n_samples, per_round))
    batches = even_ranges(n_trees, min(fitting, wanted), n_workers)
    return Plan(batches, n_workers, n_threads // n_workers)


def _useful_threads(n_steps: int) -> int:
    """Each thread adds a batch, and batches take turns to hold the GIL.

    A fit on `n` threads lasts at least `n` such turns, and at least the `n`th part of its work.
    So a fit gets slower beyond the square root of its work, measured in turns.
    """
    n_worthwhile = n_steps // _STEPS_WORTH_A_THREAD
    return max(1, min(n_worthwhile, math.isqrt(_TURNS_WORTH_A_THREAD * n_worthwhile)))


def refuse_vast_forest(first: Forest, n_trees: int, budget: int) -> None:
    """Estimate the forest's size from its first trees, rather than run out of memory later."""
    needed = forest_bytes(first) * (n_trees - first.n_trees) // first.n_trees
    if not isinstance(budget, _DefaultBudget) or needed <= budget:
        return
    if needed > (free := HOST.free_bytes()):
        raise ValueError(
            f"A forest of {n_trees} such trees needs about {needed} bytes, but only {free} are "
            "free. Lower n_estimators, max_samples or max_depth, raise min_samples_leaf, or set "
            "max_memory to try anyway."
        )


def forest_bytes(forest: Forest) -> int:
    return bytes_of(tuple(forest.arrays.values()))


def bytes_foreseen(shape: tuple[int, int], recipe: Recipe) -> int:
    """About what a dense table's codes and one tree take, judged by the table's shape alone."""
    n_rows, n_columns = shape
    codes = 2 * n_rows * padded_width(n_columns, "uint16")
    work = max(_sorting_bytes(n_rows, n_columns), _structure_bytes(recipe, n_rows))
    codebook = _BYTES_PER_CODE * min(n_rows, MAX_CODE) * n_columns
    return codes + codebook + _BYTES_PER_TARGET * n_rows + work


def least_bytes(job: Job) -> int:
    """The budget with which trees grow one by one."""
    return _needs(job).least


def _ceiling(budget: int) -> float:
    return (
        budget * _UTMOST_FRACTION / _SAFE_FRACTION if isinstance(budget, _DefaultBudget) else budget
    )


def _refuse(kernels: Kernels, needed: int, budget: int) -> NoReturn:
    backend = kernels.backend
    cause = f"max_memory is {budget}. Raise it"
    if isinstance(budget, _DefaultBudget):
        cause = f"{int(_ceiling(budget))} can be spared. Set max_memory to try anyway"
        cause += "" if backend.is_host else ", use device='cpu'"
    raise NoRoomError(
        f"Growing one tree on {backend.name} needs {needed} bytes, but {cause}, or lower "
        "max_samples or max_depth."
    )


def _needs(job: Job) -> _Needs:
    kernels, table, task, recipe, *_ = job
    n_samples = min(table.n_rows, recipe.sampler.n_draws)
    footprint = kernels.footprint(table, recipe.splitting, n_samples)
    held = bytes_of((() if table.is_raw else table.codes, table.codebook, table.shuffles))
    tree = _tree_bytes(task, recipe, table.n_rows) + category_orders.tree_bytes(job, n_samples)
    return _Needs(
        table=held + footprint.per_table + _target_bytes(task, table.n_rows),
        encoding=_encoding_bytes(table) + ordered_columns.copying_bytes(job),
        per_thread=footprint.per_batch + _class_weight_bytes(job, n_samples),
        per_tree=footprint.per_tree + tree,
    )


def _target_bytes(task: Task, n_rows: int) -> int:
    targets = _BYTES_PER_TARGET * n_rows * len(task.outputs)
    return targets + task.response_bytes + 3 * bytes_of(task.rows.weight)


def _encoding_bytes(table: EncodedTable) -> int:
    shuffling = _BYTES_PER_COLUMN * table.n_columns
    if table.is_raw:
        return shuffling
    if isinstance(table.codes, SparseCodes):
        return shuffling + _BYTES_PER_STORED_VALUE * len(table.codes.by_row.code)
    # The codebook is there twice while its parts are joined.
    return shuffling + bytes_of(table.codebook) + _sorting_bytes(table.n_rows, table.n_columns)


def _sorting_bytes(n_rows: int, n_columns: int) -> int:
    return _BYTES_PER_SORTED_VALUE * max(n_rows, min(n_rows * n_columns, VALUES_SORTED_TOGETHER))


def _most_leaves(recipe: Recipe, n_samples: int) -> int:
    n_leaves = max(1, n_samples // recipe.splitting.min_leaf_rows)
    max_depth = recipe.stopping.max_depth
    return n_leaves if max_depth is None else min(n_leaves, 2 ** min(max_depth, 31))


def _structure_bytes(recipe: Recipe, n_rows: int) -> int:
    """What the level loop holds for one tree's rows and nodes."""
    n_samples, relabeller = min(n_rows, recipe.sampler.n_draws), recipe.relabeller
    extra = max(recipe.leaf_estimator.bytes_per_row, _BYTES_PER_LABEL if relabeller else 0)
    return (
        _BYTES_PER_ROW * n_rows
        + (_BYTES_PER_SAMPLE + extra) * n_samples
        + _BYTES_PER_NODE * 2 * _most_leaves(recipe, n_samples)
    )


def _tree_bytes(task: Task, recipe: Recipe, n_rows: int) -> int:
    """What the level loop holds for one tree, with any kernels."""
    n_samples, stopping = min(n_rows, recipe.sampler.n_draws), recipe.stopping
    n_stored = min(_most_leaves(recipe, n_samples), stopping.max_leaf_nodes or math.inf)
    if task.n_classes > MOST_DENSE_CLASSES:
        n_entries = min(n_samples, n_stored * task.n_classes)
        return _structure_bytes(recipe, n_rows) + _BYTES_PER_ENTRY * int(n_entries)
    if task.n_classes:  # Only mixed leaves store values, and a fully grown tree has few.
        is_full = stopping == StoppingParameters() and recipe.splitting.min_split_rows == 2
        n_stored = 0 if is_full else min(n_stored, n_samples // recipe.splitting.min_split_rows)
    return _structure_bytes(recipe, n_rows) + _BYTES_PER_LEAF_VALUE * int(n_stored * task.width)


def _class_weight_bytes(job: Job, n_samples: int) -> int:
    """What a batch holds while its mixed leaves of many classes become sparse."""
    if (n_classes := job.task.n_classes) <= MOST_DENSE_CLASSES:
        return 0
    n_leaves = _most_leaves(job.recipe, n_samples) * len(job.recipe.seeds)
    n_dense = min(n_leaves, leaves_at_once(job.kernels.backend, n_classes))
    return _BYTES_PER_LEAF_VALUE * n_classes * n_dense
