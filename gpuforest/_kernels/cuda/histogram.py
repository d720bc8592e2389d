"""Filling histograms with a whole block, and turning them into running sums.

Each function works on candidates `first` to `first + count`, whose cells start at `cells[0]`.
"""

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.cuda import cells as words
from gpuforest._kernels.cuda.cells import MISSING_BUCKET, Layout, cell_at
from gpuforest._kernels.cuda.columns import candidate_at
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._kernels.cuda.level import Level, code_at
from gpuforest._kernels.cuda.teams import ALL_LANES, WARP
from gpuforest._kernels.scalar import Node
from gpuforest._rules.buckets import MISSING, bucket_of
from gpuforest._rules.packing import label_of
from gpuforest._rules.primitives import element

Group = tuple[Array, int, int]
"""A list of candidates, the first to use, and how many."""


@device_function
def clear(cells: Array, layout: Layout, count: int) -> None:
    word = scalar.unsigned(cuda.threadIdx.x)
    while word < scalar.unsigned(count * layout.candidate_words):
        cells[word] = 0
        word += scalar.unsigned(cuda.blockDim.x)


@device_function
def fill(
    level: Level, node: Node, rows: tuple[int, int], group: Group, cells: Array, layout: Layout
) -> None:
    """Add the samples `rows[0]:rows[1]` of a node, one thread to a row."""
    table, (candidates, first, count) = level.table, group
    sample = rows[0] + cuda.threadIdx.x
    while sample < rows[1]:
        entry = element(level.samples.entry, sample)
        units = scalar.units_of(table, node, entry)
        moment = 0 if table.n_classes else scalar.moment_of(level.samples, node, sample, units)
        for index in range(count):
            candidate, channel = candidate_at(candidates, first + index), index * layout.n_channels
            code = code_at(table, entry, candidate.column)
            bucket = bucket_of(code, candidate.low, candidate.shift)
            cell = cell_at(layout, channel, MISSING_BUCKET if code == MISSING else bucket)
            # A regression entry has class 0, which is the channel for weight.
            words.add(cells, layout, cell + label_of(entry) * layout.channel_words, units)
            if moment:
                words.add(cells, layout, cell + layout.channel_words, moment)
            if level.search.min_leaf_rows > 1:
                words.add(cells, layout, cell + layout.candidate_words - layout.channel_words, 1)
        sample += cuda.blockDim.x


@device_function
def merge(source: Array, target: Array, layout: Layout, count: int) -> None:
    """Add one block's histograms to those of the whole node."""
    for channel in range(cuda.threadIdx.x >> 5, count * layout.n_channels, cuda.blockDim.x >> 5):
        for bucket in range(cuda.threadIdx.x & (WARP - 1), MISSING_BUCKET + 1, WARP):
            cell = cell_at(layout, channel, bucket)
            value = words.read(source, layout, cell)
            if value:
                words.add(target, layout, cell, value)


@device_function
def accumulate(group: Group, cells: Array, layout: Layout) -> None:
    """Running sums over the buckets: a warp to a channel, and a run of buckets to a lane."""
    candidates, first, count = group
    lane, n_warps = cuda.threadIdx.x & (WARP - 1), cuda.blockDim.x >> 5
    for index in range(count):
        n_buckets = candidate_at(candidates, first + index).n_buckets
        run = (n_buckets + WARP - 1) >> 5
        own = range(lane * run, min((lane + 1) * run, n_buckets))
        channel = index * layout.n_channels
        channel += ((cuda.threadIdx.x >> 5) - channel) & (n_warps - 1)  # Warps take turns.
        while channel < (index + 1) * layout.n_channels:
            own_total = 0
            for bucket in own:
                own_total += words.read(cells, layout, cell_at(layout, channel, bucket))
            if cuda.any_sync(ALL_LANES, own_total != 0):  # Deep nodes lack most classes.
                running = _sum_before(lane, own_total)
                for bucket in own:
                    running += words.read(cells, layout, cell_at(layout, channel, bucket))
                    words.write(cells, layout, cell_at(layout, channel, bucket), running)
            channel += n_warps


@device_function
def _sum_before(lane: int, value: int) -> int:
    total = value
    for step in range(5):
        earlier = cuda.shfl_up_sync(ALL_LANES, total, 1 << step)
        total += earlier if lane >= 1 << step else 0
    return total - value
