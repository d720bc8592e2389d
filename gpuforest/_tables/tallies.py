"""Value counts, which summarise a column of text, objects or categories for a fit."""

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
    """A column's value counts. The tallies of its partitions add up to that of the column."""

    counts: dict[Value, int]
    """The number of rows with each value."""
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
        ranks = ranks.astype(np.float64)
        self.rank_sums = count_values(cells, ranks), count_values(cells, ranks * ranks)

    @cached_property
    def parsed(self) -> Parsed | None:
        return parse_column(self.counts)

    @cached_property
    def may_be_codes(self) -> bool:
        """Whether these are whole numbers, some of them written as text."""
        if self.parsed is None or self.parsed.kind != "number":
            return False
        values: Any = self.parsed.values
        return all(value % 1 == 0 for value in values.values()) and any(
            isinstance(cell, str | bytes) and type(own) is not bool for cell, own in values.items()
        )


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
    """Partitions that inferred their categories have different ones, each in sorted order."""
    if all(order == orders[0] for order in orders):
        return orders[0]
    categories = set().union(*orders)
    if len(set(map(kind_of, categories))) == 1 and all(order == sorted(order) for order in orders):
        return sorted(categories)
    raise ColumnError("is ordered, but its partitions give its categories different orders.")
