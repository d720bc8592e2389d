"""What a fit needs to know of a column that does not fit a machine type."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.schema import Value, kind_of
from gpuforest._tables.cells import Coded, count_values
from gpuforest._tables.text import Parsed, parse_column
from gpuforest._tables.values import ColumnError

_N_RANKS = 1024  # Squares of these, summed over every row, stay exact in float64.


@dataclass
class Tally:
    """The distinct values of a column. Those of its parts add up to that of the whole."""

    counts: dict[Value, int]
    """The rows that hold each value."""
    is_declared: bool = False
    order: list[Value] | None = None
    """The categories of an ordered type, used or not."""
    rank_sums: tuple[dict[Value, int], dict[Value, int]] | None = None
    """Over each value's rows, the sum of the `target_ranks` and the sum of their squares."""

    @classmethod
    def of(cls, cells: Coded) -> "Tally":
        order = cells.order and [v for v in dict.fromkeys(cells.order()) if v is not None]
        return cls(count_values(cells), cells.is_declared, order)

    def add_ranks(self, cells: Coded, ranks: Array) -> None:
        self.rank_sums = (
            count_values(cells, ranks),
            count_values(cells, np.square(ranks, dtype=int)),
        )

    @cached_property
    def parsed(self) -> Parsed | None:
        return parse_column(self.counts)


def target_ranks(target: Array) -> Array:
    """The first output as small positive integers, whose sums do not depend on the rows' order."""
    _, index, counts = np.unique(
        target.reshape(len(target), -1)[:, 0], return_inverse=True, return_counts=True
    )
    middle = 2 * np.cumsum(counts) - counts
    return (1 + middle * _N_RANKS // (2 * len(target))).astype(np.int16)[index]


def pool_tallies(parts: Sequence[Tally]) -> Tally:
    pooled = Tally(_added(part.counts for part in parts), any(part.is_declared for part in parts))
    if len(orders := [part.order for part in parts if part.order]) == len(parts):
        pooled.order = _common_order(orders)
    if len(sums := [part.rank_sums for part in parts if part.rank_sums]) == len(parts):
        pooled.rank_sums = _added(own[0] for own in sums), _added(own[1] for own in sums)
    return pooled


def _added(parts: Iterable[dict[Value, int]]) -> dict[Value, int]:
    total: Counter[Value] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)


def _common_order(orders: list[list[Any]]) -> list[Value]:
    """Parts that found their own categories hold different ones, each in sorted order."""
    if all(order == orders[0] for order in orders):
        return orders[0]
    levels = set().union(*orders)
    if len(set(map(kind_of, levels))) == 1 and all(order == sorted(order) for order in orders):
        return sorted(levels)
    raise ColumnError("is ordered, but its partitions give its categories different orders.")
