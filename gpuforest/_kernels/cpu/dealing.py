"""Moving a node's rows to the two sides of its split."""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Samples
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.sifting import (
    ITEMS,
    QUAD,
    WORD,
    as_bits,
    bit_count,
    can_sort_quads,
    item_numbers,
    sorted_quad,
)
from gpuforest._kernels.cpu.vectors import filled, greatest_of, least_of, load, store
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar.growing import Choice, Node
from gpuforest._rules.binning import MISSING, NO_CODE, code_goes_left, gap_ends
from gpuforest._rules.primitives import maximum, minimum, where


@step
def take_sides(node: Node, choice: Choice, work: Workspace) -> tuple[int, int]:
    """Set a bit in `work.units` for each row that goes left. Return the gap's ends."""
    size, like = node.stop - node.start, load(work.chosen, 0)
    left, right, word = filled(like, MISSING), filled(like, NO_CODE), 0
    for first in range(0, size, ITEMS):
        code = where(item_numbers() < size - first, load(work.chosen, first), MISSING)
        on_left, on_right = gap_ends(code, choice.last_left)
        left, right = maximum(left, on_left), minimum(right, on_right)
        bits = as_bits(code_goes_left(code, choice.last_left, choice.missing_left))
        work.units[at(first >> 6)] = word = word * (first & 63 != 0) | bits << (first & 63)
    return greatest_of(left), least_of(right)


@step
def move_rows(buffers: tuple[Samples, Samples], node: Node, is_left: Array) -> int:
    samples, moved = buffers
    if samples.target.shape[0]:
        _deal(samples.target, moved.target, node, is_left)
    if samples.weight.shape[0]:
        _deal(samples.weight, moved.weight, node, is_left)
    return _deal(samples.entry, moved.entry, node, is_left)


@step
def _deal(values: Array, moved: Array, node: Node, is_left: Array) -> int:
    """Left rows fill the slice from the front, and right rows from the back. Count the left.

    Each row, or sorted quad of rows, is written to both ends, and an end advances only past its
    own: that needs no branch.
    """
    size, front, back = node.stop - node.start, node.start, node.stop
    in_quads = size & -QUAD if can_sort_quads() else 0
    for offset in range(in_quads, size):  # These go first, so that the quads fit what is left.
        bit = is_left[at(offset >> 6)] >> (offset & 63) & 1
        moved[at(front)] = moved[at(back - 1)] = values[at(node.start + offset)]
        front, back = front + bit, back - 1 + bit
    for first in range(0, in_quads, WORD):
        bits = is_left[at(first >> 6)]
        for sample in range(node.start + first, node.start + min(first + WORD, in_quads), QUAD):
            quad, n_left = sorted_quad(values, sample, bits & 15), bit_count(bits & 15)
            store(moved, front, quad)
            store(moved, back - QUAD, quad)
            front, back, bits = front + n_left, back - QUAD + n_left, bits >> QUAD
    return front - node.start
