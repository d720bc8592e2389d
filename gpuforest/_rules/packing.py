"""A sample (a row in one tree) packed into one int64, which moves with one load and one store.

    bit 62     43 42     30 29      0
        | class  |  count  |   row   |

The class is on top, so the least and greatest entries hold a node's least and greatest class.
"""

from gpuforest._arrays import Array
from gpuforest._rules.registry import rule

_COUNT_SHIFT, _LABEL_SHIFT = 30, 43

MAX_ROWS = 1 << _COUNT_SHIFT
MAX_CLASSES = 1 << (63 - _LABEL_SHIFT)
_MAX_COUNT = (1 << (_LABEL_SHIFT - _COUNT_SHIFT)) - 1
MAX_DRAWS_PER_ROW = (_MAX_COUNT + 1) // 2
"""At this mean count, the field's limit is 64 standard deviations away."""


def undrawn_entry(row: Array, label: Array) -> Array:
    return (label << _LABEL_SHIFT) | row


def relabelled(entry: Array, label: Array) -> Array:
    return undrawn_entry(entry & ((1 << _LABEL_SHIFT) - 1), label)


@rule
def with_count(entry: Array, count: Array) -> Array:
    return entry | (count << _COUNT_SHIFT)


@rule
def row_of(entry: Array) -> Array:
    return entry & (MAX_ROWS - 1)


@rule
def count_of(entry: Array) -> Array:
    return (entry >> _COUNT_SHIFT) & _MAX_COUNT


@rule
def label_of(entry: Array) -> Array:
    return (entry >> _LABEL_SHIFT) & (MAX_CLASSES - 1)  # The mask shows compilers its width.
