"""Nodes of up to 32 rows: one team each, one row per lane, and no histogram.

Each lane scores the cut that falls just after its own row's bucket.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF
from gpuforest._kernels.cuda import teams
from gpuforest._kernels.cuda.compiler import (
    THREADS,
    cuda,
    device_function,
    keep_loops_rolled,
    kernel,
)
from gpuforest._kernels.cuda.level import (
    Best,
    Demands,
    Given,
    Level,
    code_at,
    demands_of,
    direction_of,
    keeps_direction,
    no_best,
    open_node,
    rank_of,
    slice_of,
    unwrap,
)
from gpuforest._kernels.cuda.teams import Team
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import buckets, categories, draws, gains
from gpuforest._rules.packing import label_of
from gpuforest._rules.primitives import element, to_float, to_int


class Rows(NamedTuple):
    """The team's rows in shared memory, from `first` on. Classes are in order."""

    units: Array
    response: Array
    """The class, the moment, or the row of `responses`."""
    first: int
    size: int
    total_units: int
    total_moment: int


@kernel
def split_small(given: Given, members: Array, n_members: int, log_width: int) -> None:
    keep_loops_rolled()
    level = unwrap(given)
    member = cuda.grid(1) >> log_width
    if member >= n_members:
        return
    team = teams.own_team(1 << log_width)
    index = to_int(element(members, member))
    start, stop = slice_of(level, index)
    sample = min(start + team.lane, stop - 1)  # Spare lanes repeat a row: extremes need no mask.
    found = scalar.extremes(level.samples, sample, sample + 1, 1)
    node = open_node(level, (start, stop), teams.team_extremes(team, found))
    choice = no_best().choice
    if scalar.may_split(node, level.search.min_split_rows):
        if level.table.n_classes:
            sample = _in_class_order(level, team, node, sample)
        choice = _search(level, team, index, node, sample)
    _partition(level, team, index, node, choice, sample)


@device_function
def _in_class_order(level: Level, team: Team, node: Node, sample: int) -> int:
    """Trade samples among the lanes, so that the classes ascend."""
    traded = cuda.shared.array(THREADS, np.int32)
    size, first = node.stop - node.start, cuda.threadIdx.x - team.lane
    entry = element(level.samples.entry, sample)
    rank = 0
    for lane in range(size):
        rank += teams.from_lane(team, entry, lane) < entry
    if team.lane < size:
        traded[first + rank] = sample
    cuda.syncwarp(team.mask)
    return to_int(element(traded, first + min(team.lane, size - 1)))


@device_function
def _share_rows(level: Level, team: Team, node: Node, sample: int) -> Rows:
    all_units = cuda.shared.array(THREADS, np.int64)
    responses = cuda.shared.array(THREADS, np.int64)
    size, entry = node.stop - node.start, element(level.samples.entry, sample)
    units = scalar.units_of(level.samples, node, sample) if team.lane < size else 0
    moment = 0
    if level.table.n_classes:
        responses[cuda.threadIdx.x] = label_of(entry)
    elif level.table.responses.shape[0]:
        responses[cuda.threadIdx.x] = to_int(element(level.samples.target, sample))
    else:
        responses[cuda.threadIdx.x] = moment = scalar.moment_of(level.samples, node, sample, units)
    all_units[cuda.threadIdx.x] = units
    cuda.syncwarp(team.mask)
    totals = teams.team_sum(team, units), teams.team_sum(team, moment)
    return Rows(all_units, responses, cuda.threadIdx.x - team.lane, size, totals[0], totals[1])


@device_function
def _search(level: Level, team: Team, index: int, node: Node, sample: int) -> Choice:
    table, entry = level.table, element(level.samples.entry, sample)
    rows = _share_rows(level, team, node, sample)
    demands = demands_of(level, index, node)
    order = draws.column_order(level.frontier.key[index], table.n_shuffles, table.n_columns)
    max_features = scalar.columns_needed(level.search, rows.size)
    best, n_varying = no_best(), 0
    for position in range(table.n_columns):
        if not draws.wants_column(position, n_varying, max_features) and teams.votes(
            team, best.choice.column != LEAF
        ):
            break
        column = draws.column_at(table.shuffles, table.n_columns, order, position)
        code = code_at(table, entry, column)
        if teams.votes(team, code != teams.from_lane(team, np.int32(code), 0)):
            n_varying += 1
            best = _try_column(level, team, rows, demands, (position, column, code), best)

    top = teams.team_greatest(team, best.choice.gain)
    first = teams.team_least(team, to_float(best.rank) if best.choice.gain == top else np.inf)
    wins = teams.votes(team, (best.choice.gain == top) & (to_float(best.rank) == first))
    lane = teams.count_bits((wins & -wins) - 1)
    return Choice(
        top,
        teams.from_lane(team, best.choice.column, lane),
        teams.from_lane(team, best.choice.pattern, lane),
        teams.from_lane(team, best.choice.last_left, lane),
        teams.from_lane(team, np.int32(best.choice.missing_left), lane) != 0,
    )


@device_function
def _try_column(
    level: Level, team: Team, rows: Rows, demands: Demands, own: tuple[int, int, int], best: Best
) -> Best:
    position, column, raw_code = own
    is_missing = raw_code == buckets.MISSING
    has_missing = teams.votes(team, is_missing) != 0
    low = teams.team_least_int(team, buckets.NO_CODE if is_missing else raw_code)
    high = teams.team_greatest_int(team, raw_code)
    node = level.frontier.key[demands.member], rows.size
    low, shift, _, pattern, by_mean = scalar.bins_for(
        level.table, level.search, node, column, low, high
    )
    code = np.int32(scalar.code_for(pattern, raw_code))
    if by_mean:
        low, code = 1, np.int32(_code_by_mean(level, team, rows, raw_code))

    for side in range(1 + has_missing):
        cut = 2 * buckets.bucket_of(code, low, shift) + side
        last_left = buckets.last_left_code(cut, low, shift)
        lefts, left_units, left_moment = 0, 0, 0
        for lane in range(rows.size):
            if buckets.code_goes_left(teams.from_lane(team, code, lane), last_left, side == 0):
                lefts |= 1 << lane
                left_units += element(rows.units, rows.first + lane)
                left_moment += element(rows.response, rows.first + lane)
        if by_mean:
            pattern, last_left = _subset_pattern(team, rows.size, lefts, raw_code), 1
        weights = to_float(left_units), to_float(rows.total_units - left_units)
        if is_missing or not _is_valid(level, rows, demands, (column, lefts, left_moment), weights):
            continue
        gain = _gain(level, rows, demands.node, (lefts, left_moment), weights)
        if gain >= 0.0 and gains.beats(gain, rank_of(position, cut), best.choice.gain, best.rank):
            missing_left = buckets.sends_missing_left(cut, has_missing, weights, pattern)
            choice = Choice(gain, column, pattern, last_left, missing_left)
            best = Best(choice, rank_of(position, cut))
    return best


@device_function
def _code_by_mean(level: Level, team: Team, rows: Rows, code: int) -> int:
    """One more than the number of rows whose level comes before this lane's."""
    leading = _heaviest_class(rows) if level.table.n_classes else 0
    weight, response = 0, 0
    for lane in range(rows.size):
        if teams.from_lane(team, code, lane) == code:
            units, own = (
                element(rows.units, rows.first + lane),
                element(rows.response, rows.first + lane),
            )
            weight += units
            response += units * (own == leading) if level.table.n_classes else own
    key, place = categories.ordering_key(response, weight), 1
    for lane in range(rows.size):
        other_key, other = teams.from_lane(team, key, lane), teams.from_lane(team, code, lane)
        place += (other != buckets.MISSING) & categories.comes_before(other_key, other, key, code)
    return buckets.MISSING if code == buckets.MISSING else place


@device_function
def _ends_class(rows: Rows, lane: int) -> bool:
    row = rows.first + lane
    return lane + 1 == rows.size or element(rows.response, row + 1) != element(rows.response, row)


@device_function
def _heaviest_class(rows: Rows) -> int:
    heaviest, most, whole = 0, 0, 0
    for lane in range(rows.size):
        whole += element(rows.units, rows.first + lane)
        if _ends_class(rows, lane):
            if whole > most:
                heaviest, most = element(rows.response, rows.first + lane), whole
            whole = 0
    return heaviest


@device_function
def _subset_pattern(team: Team, size: int, lefts: int, code: int) -> int:
    left_codes = 0
    for lane in range(size):
        left_codes |= ((lefts >> lane) & 1) << teams.from_lane(team, code, lane)
    return categories.subset_pattern(left_codes)


@device_function
def _is_valid(
    level: Level,
    rows: Rows,
    demands: Demands,
    cut: tuple[int, int, int],
    weights: tuple[float, float],
) -> bool:
    column, lefts, left_moment = cut
    n_left = teams.count_bits(lefts)
    valid = gains.both_reach(weights[0], weights[1], demands.least_weight)
    valid &= gains.both_reach(n_left, rows.size - n_left, level.search.min_leaf_rows)
    direction = direction_of(level, column)
    if not (valid and direction):
        return valid
    moment = rows.total_moment
    if level.table.n_classes:
        left_moment = 0
        for lane in range(rows.size):
            second = element(rows.units, rows.first + lane) * element(
                rows.response, rows.first + lane
            )
            left_moment, moment = left_moment + second * ((lefts >> lane) & 1), moment + second
    return keeps_direction(level, demands, direction, (left_moment, moment), weights)


@device_function
def _gain(
    level: Level, rows: Rows, node: Node, cut: tuple[int, int], weights: tuple[float, float]
) -> float:
    """One loop feeds the tally: a lane at a time with classes, a response at a time without."""
    table, criterion, (lefts, left_moment) = level.table, level.search.criterion, cut
    tally, left, whole = gains.NO_CLASSES, 0, 0
    for turn in range(rows.size if table.n_classes else table.responses.shape[1]):
        if table.n_classes:
            units = element(rows.units, rows.first + turn)
            left, whole = left + (units if (lefts >> turn) & 1 else 0), whole + units
            if not _ends_class(rows, turn):
                continue
        elif table.responses.shape[0]:
            for lane in range(rows.size):
                target = to_float(element(rows.response, rows.first + lane))
                units = element(rows.units, rows.first + lane)
                moment = scalar.response_of(table, node, target, turn, units)
                left, whole = left + (moment if (lefts >> lane) & 1 else 0), whole + moment
        else:
            left, whole = left_moment, rows.total_moment
        tally = scalar.add_class(criterion, tally, left, whole, weights)
        left, whole = 0, 0
    return gains.class_gain(criterion, tally, weights[0], weights[1])


@device_function
def _partition(
    level: Level, team: Team, index: int, node: Node, choice: Choice, sample: int
) -> None:
    has_row = team.lane < node.stop - node.start
    if choice.column == LEAF:
        if has_row:
            scalar.move_sample(level.samples, sample, level.moved, node.start + team.lane)
        if team.lane == 0:
            level.out.column[index] = LEAF
        return
    code = code_at(level.table, element(level.samples.entry, sample), choice.column)
    code = scalar.code_for(choice.pattern, code)
    left = buckets.code_goes_left(code, choice.last_left, choice.missing_left)
    lefts = teams.votes(team, left & has_row)
    n_left, lefts_before = teams.count_bits(lefts), teams.count_before(team, lefts)
    if has_row:
        offset = lefts_before if left else n_left + team.lane - lefts_before
        scalar.move_sample(level.samples, sample, level.moved, node.start + offset)
    on_left, on_right = buckets.gap_ends(code, choice.last_left)
    left_code, right_code = (
        teams.team_greatest_int(team, on_left),
        teams.team_least_int(team, on_right),
    )
    if team.lane == 0:
        scalar.write_choice(level.search.criterion, node, choice, level.out, index)
        level.out.left_size[index] = n_left
        level.out.left_code[index], level.out.right_code[index] = left_code, right_code
