"""What an estimator asks the level loop for, with every parameter resolved to a number."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import SplitParameters


class Groups(NamedTuple):
    """Rows that are drawn together. Their labels and the rows of no weight change no draw."""

    n_groups: int
    """Of those that have a row with some weight. They are numbered in order of the first such."""
    of_row: Array
    """int32, on the host: the group of each row that has some weight."""
    of_weightless: Array
    """The same for the other rows. It is `n_groups` where no row of the group has any weight."""

    @classmethod
    def of(cls, codes: Array, kept: Array | None) -> "Groups":
        """`codes` has a whole number from 0 for each row, and the `kept` rows have some weight."""
        rows = np.arange(len(codes)) if kept is None else kept
        present, first = np.unique(codes[rows], return_index=True)
        number = np.full(codes.max() + 1, len(present), np.int32)
        number[present[np.argsort(first)]] = np.arange(len(present))
        return cls(len(present), number[codes[rows]], number[np.delete(codes, rows)])


class Sampling(NamedTuple):
    """How each tree picks its rows."""

    n_draws: int
    """Of groups if there are any, and else of rows."""
    with_replacement: bool
    groups: Groups | None = None

    def n_units(self, n_rows: int) -> int:
        """The number of groups, or of rows, that there are to draw from."""
        return n_rows if self.groups is None else self.groups.n_groups

    def takes_all(self, n_rows: int) -> bool:
        return not self.with_replacement and self.n_draws == self.n_units(n_rows)

    @property
    def mean_rows(self) -> float:
        """The rows that a tree draws on average, with their repeats."""
        if self.groups is None:
            return self.n_draws
        return self.n_draws * len(self.groups.of_row) / self.groups.n_groups

    def for_every_row(self, kept: Array) -> "Sampling":
        """With groups: the same draws, for the whole table and not only its `kept` rows."""
        assert self.groups is not None
        n_groups, of_kept, of_weightless = self.groups
        is_kept = np.zeros(len(of_kept) + len(of_weightless), bool)
        is_kept[kept] = True
        of_row = np.empty(len(is_kept), np.int32)
        of_row[is_kept], of_row[~is_kept] = of_kept, of_weightless
        return self._replace(groups=Groups(n_groups, of_row, of_row[:0]))


class StoppingParameters(NamedTuple):
    """When a tree stops. Fractions are of the weight of the tree's own sample."""

    max_depth: int | None
    max_leaves: int | None
    min_leaf_weight_fraction: float
    min_impurity_decrease: float
    ccp_alpha: float = 0.0


class Recipe(NamedTuple):
    seeds: Array
    """int64 (trees), on the host."""
    sampling: Sampling
    search: SplitParameters
    limits: StoppingParameters
    categorical: tuple[int, ...] = ()
    """The columns whose values are whole numbers from 0 that stand for unordered levels."""
    balance_each_tree: bool = False
    """Whether each tree weights its classes inversely to how often it drew them."""
    monotonic: tuple[int, ...] = ()
    """Empty, or -1, 0 or 1 for each column. It applies to a mean, or to the second class."""
    isolates: bool = False
    """Whether the trees look for unusual rows, such as one whose category a node does not hold."""

    def for_planning(self) -> "Recipe":
        """Without groups, and with as many draws as the largest groups have rows."""
        n_draws, with_replacement, groups = self.sampling
        if groups is None:
            return self
        most_rows = int(np.sort(np.bincount(groups.of_row))[-n_draws:].sum())
        return self._replace(sampling=Sampling(most_rows, with_replacement))


class Targets(NamedTuple):
    """What the trees learn, on the host."""

    values: Array
    """float64 (rows), or (rows, outputs) for more than one: class indices or targets."""
    weights: Array | None
    """float64 (rows), all positive."""
    n_classes: int | tuple[int, ...]
    """Zero in regression. A tuple for several outputs of classes."""

    def of_rows(self, rows: Array | slice) -> "Targets":
        weights = None if self.weights is None else self.weights[rows]
        return Targets(self.values[rows], weights, self.n_classes)
