"""How many trees grow at once, within the memory budget."""

from typing import NamedTuple

from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels, Table
from gpuforest._training.recipe import Recipe

_SAFE_SHARE = 0.5
_MAX_BATCH_SAMPLES = 2**30  # Slices and node numbers are int32.

_BYTES_PER_ROW = 24  # A tree's counts, and the hashes that draw without replacement.
_BYTES_PER_SAMPLE = 24
_BYTES_PER_NODE = 110  # As the loop records it, and again while it is assembled.


class Plan(NamedTuple):
    batches: list[range]
    n_workers: int
    """Batches that grow at the same time."""
    threads_per_batch: int


def memory_budget(kernels: Kernels, max_memory: int | None) -> int:
    return int(_SAFE_SHARE * kernels.place.free_bytes()) if max_memory is None else int(max_memory)


def plan_batches(kernels: Kernels, table: Table, recipe: Recipe, budget: int) -> Plan:
    n_trees, n_rows = recipe.seeds.shape[0], table.codes.shape[0]
    n_samples = min(n_rows, recipe.sampling.n_draws)
    footprint = kernels.footprint(table, recipe.search, n_samples)
    code_bytes = kernels.place.xp.iinfo(table.codes.dtype).bits // 8
    table_bytes = n_rows * (table.codes.shape[1] * code_bytes + 16)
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
