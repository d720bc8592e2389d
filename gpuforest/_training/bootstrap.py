"""The rows of each tree. Counts are redrawn from the seeds when needed, never stored."""

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take, where_true
from gpuforest._arrays.place import Place, place_of
from gpuforest._kernels.contract import Kernels, Samples, Slices
from gpuforest._rules import draws
from gpuforest._rules.packing import undrawn_entry, with_count
from gpuforest._rules.primitives import to_int
from gpuforest._training.recipe import Sampling, Targets


def draw_counts(kernels: Kernels, seeds: Array, n_rows: int, sampling: Sampling) -> Array:
    """int32 (trees, rows): how often the tree of each seed draws each row."""
    place = kernels.place
    xp = place.xp
    keys = place.put(draws.sample_key(seeds))
    if sampling.with_replacement:
        return kernels.draw_counts(keys, n_rows, sampling.n_draws)
    if sampling.n_draws == n_rows:
        return place.full((seeds.shape[0], n_rows), 1, "int32")
    ranks = draws.hashed(keys[:, None], place.arange(n_rows))  # Distinct within a tree.
    first_left_out = xp.sort(ranks, axis=1, stable=False)[:, sampling.n_draws, None]
    return xp.astype(ranks < first_left_out, xp.int32)


def undrawn_samples(place: Place, targets: Targets) -> Samples:
    """Every row once, with a count of zero."""
    values = place.put(targets.values)
    rows = place.arange(values.shape[0])
    if targets.n_classes:
        return Samples(undrawn_entry(rows, to_int(values)), place.empty(0, "float64"))
    return Samples(rows, values)


def list_samples(counts: Array, rows: Samples) -> tuple[Samples, Slices]:
    """The rows with a count above zero, tree after tree, and each tree's slice of them."""
    place = place_of(counts)
    xp = place.xp
    n_trees, n_rows = counts.shape
    counts = xp.reshape(counts, (-1,))
    cell = where_true(counts != 0)
    row = cell if n_trees == 1 else cell - cell // n_rows * n_rows
    bounds = xp.astype(xp.searchsorted(cell, place.arange(n_trees + 1) * n_rows), xp.int32)
    entry = with_count(take(rows.entry, row), to_int(take(counts, cell)))
    target = take(rows.target, row) if rows.target.shape[0] else rows.target
    return Samples(entry, target), Slices(bounds[:-1], xp.diff(bounds))
