"""What every kernel that splits nodes is given, and what each of its threads keeps."""

from typing import NamedTuple

from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF, Frontier, NodeLimits, Samples, Search, Splits, Table
from gpuforest._kernels.cuda.compiler import device_function, empty_like
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import buckets, gains
from gpuforest._rules.packing import row_of
from gpuforest._rules.primitives import element, to_int, unsigned

NO_RANK = 2**62


class Level(NamedTuple):
    table: Table
    search: Search
    samples: Samples
    moved: Samples
    """Every node of the frontier writes its slice here, whether or not it splits."""
    frontier: Frontier
    limits: NodeLimits
    out: Splits


class Plain(NamedTuple):
    """A level of the commonest kind: Gini or squared error, one output, and only plain numbers.

    Kernels are compiled apart for this type, without the code and the registers for the rest.
    """

    level: Level


class General(NamedTuple):
    level: Level
    is_general: bool = True


Given = Plain | General


def as_given(level: Level) -> Given:
    table, search = level.table, level.search
    has_more = table.kinds.shape[0] or table.responses.shape[0] or search.random_cuts
    return General(level) if has_more or search.criterion != gains.GINI else Plain(level)


@device_function
def unwrap(given: Given) -> Level:
    """The level, with constants in place of all that `Plain` says about it."""
    level = given[0]
    if len(given) > 1:
        return level
    table, search, limits = level.table, level.search, level.limits
    return Level(
        Table(
            table.codes,
            table.codebook,
            empty_like(table.kinds, (0,)),
            table.shuffles,
            empty_like(table.responses, (0, 1)),
            table.n_shuffles,
            table.n_rows,
            table.n_columns,
            table.row_width,
            table.n_classes,
        ),
        Search(gains.GINI, search.max_features, search.min_split_rows, search.min_leaf_rows, False),
        level.samples,
        level.moved,
        level.frontier,
        NodeLimits(limits.min_leaf_weight, empty_like(limits.bounds, (0, 0))),
        level.out,
    )


class Demands(NamedTuple):
    """What a node asks of a cut."""

    member: int
    """Its index in the frontier."""
    node: Node
    least_weight: float


class Best(NamedTuple):
    """The best cut that one thread has scored."""

    choice: Choice
    rank: int


@device_function
def no_best() -> Best:
    """Its choice sends every row left."""
    return Best(Choice(gains.NO_GAIN, LEAF, 0, buckets.NO_CODE, True), NO_RANK)


@device_function
def rank_of(position: int, cut: int) -> int:
    return position * 2 * buckets.N_BUCKETS + cut


@device_function
def code_at(table: Table, entry: int, column: int) -> int:
    return to_int(table.codes[row_of(entry), unsigned(column)])


@device_function
def slice_of(level: Level, index: int) -> tuple[int, int]:
    start = to_int(element(level.frontier.start, index))
    return start, start + element(level.frontier.size, index)


@device_function
def open_node(level: Level, rows: tuple[int, int], found: tuple[float, float, float]) -> Node:
    return scalar.search_node(level.table, level.search, level.samples, rows, found)


@device_function
def demands_of(level: Level, index: int, node: Node) -> Demands:
    min_leaf_weight = element(level.limits.min_leaf_weight, element(level.frontier.tree, index))
    return Demands(index, node, gains.least_side_weight(min_leaf_weight, node.weight_scale))


@device_function
def direction_of(level: Level, column: int) -> float:
    return scalar.direction_of(level.table, column) if level.limits.bounds.shape[1] else 0.0


@device_function
def keeps_direction(
    level: Level,
    demands: Demands,
    direction: float,
    moments: tuple[int, int],
    weights: tuple[float, float],
) -> bool:
    bounds = level.limits.bounds[demands.member]
    return scalar.allows_means(demands.node, (direction, bounds[0], bounds[1]), moments, weights)
