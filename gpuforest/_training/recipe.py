"""What an estimator asks of the level loop, with every parameter resolved to a number.

Every kind of forest is three choices around that one loop:

    sampler          which rows a tree gets
    relabeller       what a node's rows are split on
    leaf estimator   what a leaf stores

All three are array code, so they run with every kernel set, and on a Dask cluster.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, Kernels, SplitParameters
from gpuforest._rules.criteria import Criterion
from gpuforest._training.leaves import LeafEstimator
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.sampled_tables import SampledTables
from gpuforest._training.samplers import Sampler
from gpuforest._training.task import Task


class Relabeller(NamedTuple):
    labels: Callable[[NodeRows], Any]
    """Gives a float64 label for each row. The nodes are then split on these, by squared error."""
    depends_on_node: bool = True
    """If not, the labels that the roots get are kept."""
    has_losses: bool = False
    """If so, `labels` also returns each node's total loss, and a split's gain is its decrease."""


class StoppingParameters(NamedTuple):
    """When a tree stops growing, by the estimators' names. Fractions are of its own weight."""

    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0


class Recipe(NamedTuple):
    seeds: Array
    """int64 (trees), on the host."""
    sampler: Sampler
    criterion: Criterion
    splitting: SplitParameters
    stopping: StoppingParameters
    relabeller: Relabeller | None = None
    """None splits on the targets themselves."""
    leaf_estimator: LeafEstimator = LeafEstimator()
    categorical: tuple[int, ...] = ()
    """The columns whose values are whole numbers from 0 that stand for unordered categories."""
    balance_each_tree: bool = False
    """Whether each tree weights its classes inversely to how often it drew them."""
    monotonic: tuple[int, ...] = ()
    """Empty, or -1, 0 or 1 for each column. It applies to a mean, or to the second class."""
    isolates: bool = False
    """Whether a category that a node does not hold counts as unusual, as in an isolation forest."""
    sampled_tables: SampledTables | None = None
    """If this is set, only the rows that the trees draw are encoded."""

    @property
    def acts_between_levels(self) -> bool:
        """Whether the level loop does more than make every split that is found, to `max_depth`."""
        stopping, own = self.stopping, self.relabeller
        prunes = stopping.max_leaf_nodes or stopping.min_impurity_decrease or stopping.ccp_alpha
        relabels = own is not None and (own.depends_on_node or own.has_losses)
        return bool(prunes) or relabels or any(self.monotonic)

    @property
    def visits_per_tree(self) -> float:
        """About how many times a row passes a node, in a balanced tree."""
        depth = min(math.log2(self.sampler.n_draws + 1), self.stopping.max_depth or math.inf)
        return self.sampler.n_draws * depth

    def for_trees(self, trees: range) -> "Recipe":
        return self._replace(seeds=self.seeds[trees.start : trees.stop])

    def for_planning(self) -> "Recipe":
        """A recipe that takes as much time and memory, but holds no array as long as the table."""
        return self._replace(sampler=self.sampler.for_planning())


class OrderedColumn(NamedTuple):
    """A column of the encoded table whose categories each tree puts in an order."""

    column: int
    n_categories: int
    projection: int
    """The number of the tree's projection of the targets that decides the order."""
    source: int
    """The user's column. Any other projection than the first orders a copy of it."""


class Job(NamedTuple):
    """What all the batches of one fit share."""

    kernels: Kernels
    table: EncodedTable
    task: Task
    recipe: Recipe
    has_missing: Array = None
    """bool: whether each column has a missing value. None if no categorical column has one."""
    ordered: tuple[OrderedColumn, ...] = ()
    ranked_codes: Array = None
    """int32, in the job of a batch whose trees have orders: the inverse of `table.category_rank`.

    It has the code of each rank, and at rank 0 the number of categories that the tree drew.
    """
