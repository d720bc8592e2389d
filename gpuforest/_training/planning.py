"""How many trees grow at once, within the memory budget."""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.place import place_of
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels, Table
from gpuforest._training.recipe import Recipe

_SAFE_SHARE = 0.5
_MAX_BATCH_SAMPLES = 2**30  # Slices and node numbers are int32.

_BYTES_PER_ROW = 24  # A tree's counts, and the hashes that draw without replacement.
_BYTES_PER_SAMPLE = 40
_BYTES_PER_NODE = 110  # As the loop records it, and again while it is assembled.


class Plan(NamedTuple):
    batches: list[range]
    n_workers: int
    """Batches that grow at the same time."""
    threads_per_batch: int


def memory_budget(kernels: Kernels, max_memory: int | None) -> int:
    return int(_SAFE_SHARE * kernels.place.free_bytes()) if max_memory is None else int(max_memory)


def plan_batches(kernels: Kernels, table: Table, recipe: Recipe, budget: int) -> Plan:
    n_trees, n_rows = recipe.seeds.shape[0], table.n_rows
    n_samples = min(n_rows, recipe.sampling.n_draws)
    footprint = kernels.footprint(table, recipe.search, n_samples)
    table_bytes = _bytes_of((table.codes, table.responses)) + 24 * n_rows
    per_tree = footprint.per_tree + _BYTES_PER_ROW * n_rows + _BYTES_PER_SAMPLE * n_samples
    per_tree += _BYTES_PER_NODE * _most_nodes(recipe, n_samples)

    room = budget - table_bytes
    n_threads = min(kernels.n_threads, room // (footprint.per_batch + per_tree))
    if n_threads < 1:
        raise ValueError(
            f"Growing one tree needs {table_bytes + footprint.per_batch + per_tree} bytes, but the "
            f"budget on {kernels.place.name} is {budget}. Raise max_memory (by default, half of "
            "the free memory), or lower max_samples."
        )
    n_workers = min(n_threads, n_trees)
    fitting = (room - n_threads * footprint.per_batch) // n_workers // per_tree
    wanted = min(footprint.best_batch_samples, _MAX_BATCH_SAMPLES) // n_samples
    batches = even_ranges(n_trees, min(fitting, wanted), n_workers)
    return Plan(batches, n_workers, n_threads // n_workers)


def _most_nodes(recipe: Recipe, n_samples: int) -> int:
    leaves = max(1, n_samples // recipe.search.min_leaf_rows)
    if recipe.limits.max_depth is not None:
        leaves = min(leaves, 2 ** min(recipe.limits.max_depth, 31))
    return 2 * leaves


def _bytes_of(arrays: Array) -> int:
    if isinstance(arrays, tuple):
        return sum(map(_bytes_of, arrays))
    xp = place_of(arrays).xp
    info = xp.finfo if xp.isdtype(arrays.dtype, "real floating") else xp.iinfo
    return math.prod(arrays.shape) * info(arrays.dtype).bits // 8
