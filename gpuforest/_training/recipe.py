"""What an estimator asks the level loop for, with every parameter resolved to a number."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Search


class Sampling(NamedTuple):
    """How each tree picks its rows."""

    n_draws: int
    with_replacement: bool


class Limits(NamedTuple):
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
    search: Search
    limits: Limits
    categorical: tuple[int, ...] = ()
    """The columns whose values are whole numbers from 0 that stand for unordered levels."""
    balance_each_tree: bool = False
    """Whether each tree weights its classes inversely to how often it drew them."""
    monotonic: tuple[int, ...] = ()
    """Empty, or -1, 0 or 1 for each column. It applies to a mean, or to the second class."""
    isolates: bool = False
    """Whether the trees look for unusual rows, such as one whose category a node does not hold."""


class Targets(NamedTuple):
    """What the trees learn, on the host."""

    values: Array
    """float64 (rows), or (rows, outputs) for more than one: class indices or targets."""
    weights: Array | None
    """float64 (rows), all positive."""
    n_classes: int | tuple[int, ...]
    """Zero in regression. A tuple for several outputs of classes."""
