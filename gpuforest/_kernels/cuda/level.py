"""What every kernel that splits nodes is given, and what each of its threads keeps."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF, Frontier, Samples, Search, Splits, Table
from gpuforest._kernels.cuda.compiler import device_function
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import buckets, gains
from gpuforest._rules.packing import row_of
from gpuforest._rules.primitives import element, to_int

NO_RANK = 2**62


class Level(NamedTuple):
    table: Table
    search: Search
    samples: Samples
    moved: Samples
    """Every node of the frontier writes its slice here, whether or not it splits."""
    frontier: Frontier
    min_leaf_weight: Array
    out: Splits


class Best(NamedTuple):
    """The best cut that one thread has scored."""

    choice: Choice
    rank: int


@device_function
def no_best() -> Best:
    """Its choice sends every row left."""
    return Best(Choice(gains.NO_GAIN, LEAF, buckets.NO_CODE, True), NO_RANK)


@device_function
def rank_of(position: int, cut: int) -> int:
    return position * 2 * buckets.N_BUCKETS + cut


@device_function
def code_at(table: Table, entry: int, column: int) -> int:
    return to_int(table.codes[row_of(entry), scalar.unsigned(column)])


@device_function
def slice_of(level: Level, index: int) -> tuple[int, int]:
    start = to_int(element(level.frontier.start, index))
    return start, start + element(level.frontier.size, index)


@device_function
def least_weight_of(level: Level, index: int, node: Node) -> float:
    min_leaf_weight = element(level.min_leaf_weight, element(level.frontier.tree, index))
    return gains.least_side_weight(min_leaf_weight, node.weight_scale)
