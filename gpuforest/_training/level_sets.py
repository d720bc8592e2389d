"""The sets of levels that categorical splits store."""

import itertools

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total, take, take_each
from gpuforest._arrays.place import place_of, to_host
from gpuforest._kernels.contract import Kernels, Samples, Slices, Splits, Table


def level_sets(
    kernels: Kernels, table: Table, samples: Samples, nodes: Slices, splits: Splits
) -> tuple[Array, Array]:
    """`first_level` and `levels` for some splits: what went the other way from missing values.

    Where a node saw no missing value, that is its lighter child, and so mostly the smaller set.
    """
    place = place_of(nodes.size)
    xp = place.xp
    sides = Slices(
        xp.where(splits.missing_left, nodes.start + splits.left_size, nodes.start),
        xp.where(splits.missing_left, nodes.size - splits.left_size, splits.left_size),
    )
    # A row is in a set at many depths. Taking the sets in runs bounds the memory.
    ends, per_run = running_total(sides.size), samples.entry.shape[0] // 2 + 1
    marks = place.arange(int(ends[-1]) // per_run + 2) * per_run
    bounds = sorted(set(to_host(xp.searchsorted(ends[:-1], marks)).tolist()))
    sizes, levels = [], []
    for first, stop in itertools.pairwise(bounds):
        run = place.arange(stop - first) + first
        columns = take(splits.column, run)
        keys = xp.sort(
            kernels.level_keys(table, samples, take_each(sides, run), columns), stable=False
        )
        keys = keys[xp.concat([place.full(1, True, "bool"), keys[1:] != keys[:-1]])]
        node, code = keys >> 32, keys & 0xFFFFFFFF
        entry = take(table.codebook.first, take(columns, node)) + code - 1
        levels.append(xp.astype(take(table.codebook.least, entry), xp.int32))
        sizes.append(xp.diff(xp.searchsorted(node, place.arange(stop - first + 1))))
    return running_total(xp.concat(sizes)), xp.concat(levels)
