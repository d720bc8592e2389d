"""Filling histograms with a whole block, and turning them into running sums.

Each function works on candidates `first` to `first + count`, whose cells start at `cells[0]`.
"""

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.cuda import cells as words
from gpuforest._kernels.cuda import teams
from gpuforest._kernels.cuda.cells import MISSING_BUCKET, Layout, cell_at
from gpuforest._kernels.cuda.columns import candidate_at
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._kernels.cuda.level import Level, code_at
from gpuforest._kernels.cuda.teams import ALL_LANES, WARP
from gpuforest._kernels.scalar import Node
from gpuforest._rules.buckets import MISSING, bucket_of
from gpuforest._rules.categories import MAX_ORDERED_LEVELS, comes_before, ordering_key
from gpuforest._rules.packing import label_of
from gpuforest._rules.primitives import element, unsigned

Group = tuple[Array, int, int]
"""A list of candidates, the first to use, and how many."""


@device_function
def clear(cells: Array, layout: Layout, count: int) -> None:
    word = unsigned(cuda.threadIdx.x)
    while word < unsigned(count * layout.candidate_words):
        cells[word] = 0
        word += unsigned(cuda.blockDim.x)


@device_function
def fill(
    level: Level, node: Node, rows: tuple[int, int], group: Group, cells: Array, layout: Layout
) -> None:
    """Add the samples `rows[0]:rows[1]` of a node, one thread to a row."""
    table, (candidates, first, count) = level.table, group
    sample = rows[0] + cuda.threadIdx.x
    while sample < rows[1]:
        entry = element(level.samples.entry, sample)
        units = scalar.units_of(level.samples, node, sample)
        target = 0.0 if table.n_classes else element(level.samples.target, sample)
        for index in range(count):
            candidate, channel = candidate_at(candidates, first + index), index * layout.n_channels
            code = scalar.code_for(candidate.pattern, code_at(table, entry, candidate.column))
            bucket = bucket_of(code, candidate.low, candidate.shift)
            cell = cell_at(layout, channel, MISSING_BUCKET if code == MISSING else bucket)
            # Without classes an entry has class 0, which is the channel for weight.
            words.add(cells, layout, cell + label_of(entry) * layout.channel_words, units)
            for response in range(0 if table.n_classes else table.responses.shape[1]):
                moment = scalar.response_of(table, node, target, response, units)
                if moment:
                    words.add(cells, layout, cell + (response + 1) * layout.channel_words, moment)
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
def accumulate(level: Level, group: Group, cells: Array, layout: Layout) -> None:
    """Running sums over the buckets: a warp to a channel, and a run of buckets to a lane."""
    candidates, first, count = group
    if level.table.kinds.shape[0]:
        for index in range(cuda.threadIdx.x >> 5, count, cuda.blockDim.x >> 5):
            if candidate_at(candidates, first + index).by_mean:
                _order_by_mean(level, index * layout.n_channels, cells, layout)
        cuda.syncthreads()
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
def rank_cell(layout: Layout, channel: int, level: int) -> int:
    """Where a level's place by mean is kept: in its first channel, past the buckets in use."""
    return cell_at(layout, channel, MAX_ORDERED_LEVELS + level)


@device_function
def _order_by_mean(level: Level, first: int, cells: Array, layout: Layout) -> None:
    """Sort the buckets of the candidate whose channels start at `first`: a lane to a bucket."""
    warp = teams.own_team(WARP)
    weight, response, most = 0, 0, 0
    for channel in range(first, first + max(level.table.n_classes, 1)):
        units = words.read(cells, layout, cell_at(layout, channel, warp.lane))
        missing = words.read(cells, layout, cell_at(layout, channel, MISSING_BUCKET))
        whole = teams.team_sum(warp, units) + missing
        weight += units
        if whole > most:
            response, most = units, whole
    if not level.table.n_classes:
        response = words.read(cells, layout, cell_at(layout, first + 1, warp.lane))
    key, rank = ordering_key(response, weight), 0
    for lane in range(WARP):
        rank += comes_before(teams.from_lane(warp, key, lane), lane, key, warp.lane)
    for channel in range(first, first + layout.n_channels):
        value = words.read(cells, layout, cell_at(layout, channel, warp.lane))
        cuda.syncwarp(ALL_LANES)
        words.write(cells, layout, cell_at(layout, channel, rank), value)
    words.write(cells, layout, rank_cell(layout, first, warp.lane), rank)


@device_function
def _sum_before(lane: int, value: int) -> int:
    total = value
    for step in range(5):
        earlier = cuda.shfl_up_sync(ALL_LANES, total, 1 << step)
        total += earlier if lane >= 1 << step else 0
    return total - value
