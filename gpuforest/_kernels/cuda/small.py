"""Nodes of up to 32 rows: one team each, one row per lane, and no histogram.

Each lane scores the cut that falls just after its own row's bucket.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF
from gpuforest._kernels.cuda import teams
from gpuforest._kernels.cuda.compiler import THREADS, cuda, device_function, kernel
from gpuforest._kernels.cuda.level import (
    Best,
    Level,
    code_at,
    least_weight_of,
    no_best,
    rank_of,
    slice_of,
)
from gpuforest._kernels.cuda.teams import Team
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import buckets, draws, gains
from gpuforest._rules.packing import label_of
from gpuforest._rules.primitives import element, to_float, to_int


class Rows(NamedTuple):
    """The team's rows in shared memory, from `first` on. Classes are in order."""

    units: Array
    response: Array
    first: int
    size: int
    total_units: int
    total_moment: int


@kernel
def split_small(level: Level, members: Array, n_members: int, log_width: int) -> None:
    member = cuda.grid(1) >> log_width
    if member >= n_members:
        return
    team = teams.own_team(1 << log_width)
    index = to_int(element(members, member))
    start, stop = slice_of(level, index)
    sample = min(start + team.lane, stop - 1)  # Spare lanes repeat a row: extremes need no mask.
    found = scalar.extremes(level.table, level.samples, sample, sample + 1, 1)
    node = scalar.make_node(level.table, start, stop, teams.team_extremes(team, found))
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
    units = scalar.units_of(level.table, node, entry) if team.lane < size else 0
    moment = 0 if level.table.n_classes else scalar.moment_of(level.samples, node, sample, units)
    all_units[cuda.threadIdx.x] = units
    responses[cuda.threadIdx.x] = label_of(entry) if level.table.n_classes else moment
    cuda.syncwarp(team.mask)
    totals = teams.team_sum(team, units), teams.team_sum(team, moment)
    return Rows(all_units, responses, cuda.threadIdx.x - team.lane, size, totals[0], totals[1])


@device_function
def _search(level: Level, team: Team, index: int, node: Node, sample: int) -> Choice:
    table, entry = level.table, element(level.samples.entry, sample)
    rows = _share_rows(level, team, node, sample)
    least_weight = least_weight_of(level, index, node)
    order = draws.column_order(level.frontier.key[index], table.n_shuffles, table.n_columns)
    max_features = scalar.columns_needed(level.search, rows.size)
    best, n_varying = no_best(), 0
    for position in range(table.n_columns):
        if not draws.wants_column(position, n_varying, max_features) and teams.votes(
            team, best.choice.column != LEAF
        ):
            break
        column = draws.column_at(table.shuffles, table.n_columns, order, position)
        code = np.int32(code_at(table, entry, column))
        if teams.votes(team, code != teams.from_lane(team, code, 0)):
            n_varying += 1
            best = _try_column(level, team, rows, least_weight, (position, column, code), best)

    top = teams.team_greatest(team, best.choice.gain)
    first = teams.team_least(team, to_float(best.rank) if best.choice.gain == top else np.inf)
    wins = teams.votes(team, (best.choice.gain == top) & (to_float(best.rank) == first))
    lane = teams.count_bits((wins & -wins) - 1)
    return Choice(
        top,
        teams.from_lane(team, best.choice.column, lane),
        teams.from_lane(team, best.choice.last_left, lane),
        teams.from_lane(team, np.int32(best.choice.missing_left), lane) != 0,
    )


@device_function
def _try_column(
    level: Level, team: Team, rows: Rows, least_weight: float, own: tuple[int, int, int], best: Best
) -> Best:
    position, column, code = own
    is_missing = code == buckets.MISSING
    has_missing = teams.votes(team, is_missing) != 0
    low = teams.team_least_int(team, buckets.NO_CODE if is_missing else code)
    shift = buckets.bucket_shift(low, teams.team_greatest_int(team, code))
    for side in range(1 + has_missing):
        cut = 2 * buckets.bucket_of(code, low, shift) + side
        last_left = buckets.last_left_code(cut, low, shift)
        lefts, left_units, left_moment = 0, 0, 0
        for lane in range(rows.size):
            if buckets.code_goes_left(teams.from_lane(team, code, lane), last_left, side == 0):
                lefts |= 1 << lane
                left_units += element(rows.units, rows.first + lane)
                left_moment += element(rows.response, rows.first + lane)
        weights = to_float(left_units), to_float(rows.total_units - left_units)
        n_left = teams.count_bits(lefts)
        if is_missing or not (
            gains.both_reach(weights[0], weights[1], least_weight)
            and gains.both_reach(n_left, rows.size - n_left, level.search.min_leaf_rows)
        ):
            continue
        if level.table.n_classes:
            gain = _class_gain(level.search.criterion, rows, lefts, weights)
        else:
            gain = scalar.mean_gain(left_moment, rows.total_moment, weights)
        if gains.beats(gain, rank_of(position, cut), best.choice.gain, best.rank):
            missing_left = buckets.sends_missing_left(cut, has_missing, weights[0], weights[1])
            best = Best(Choice(gain, column, last_left, missing_left), rank_of(position, cut))
    return best


@device_function
def _class_gain(criterion: int, rows: Rows, lefts: int, weights: tuple[float, float]) -> float:
    tally, left, whole = gains.NO_CLASSES, 0, 0
    for lane in range(rows.size):
        row = rows.first + lane
        whole += element(rows.units, row)
        left += element(rows.units, row) if (lefts >> lane) & 1 else 0
        if lane + 1 == rows.size or element(rows.response, row + 1) != element(rows.response, row):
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
