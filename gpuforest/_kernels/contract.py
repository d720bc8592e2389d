"""What the level loop asks of a kernel set, and the records that pass between them."""

from typing import NamedTuple, Protocol

from gpuforest._arrays import Array
from gpuforest._arrays.place import Place
from gpuforest._model.forest import Forest

LEAF = -1
"""The column of a node that does not split."""


class Codebook(NamedTuple):
    """The values behind the codes: code `c` of a column is entry `first[column] + c - 1`."""

    first: Array
    """int64 (columns + 1)"""
    least: Array
    """float64: the least value that has the code."""
    greatest: Array
    """float64: the greatest. It differs from `least` only where neighbours were merged."""


def padded_width(n_columns: int, dtype: str) -> int:
    """A row length with which rows of codes straddle no more cache lines than they must."""
    line = {"uint8": 64, "uint16": 32}[dtype]
    return -(-n_columns // line) * line if n_columns > line else 1 << (n_columns - 1).bit_length()


class Table(NamedTuple):
    """The training rows, encoded."""

    codes: Array
    """uint8 or uint16 (rows, at least `n_columns`), as laid out by the set's own `encode`."""
    weights: Array
    """float64 (rows): sample weights, at least 1. Empty when all are equal."""
    shuffles: Array
    """uint32 (n_shuffles * n_columns): `draws.column_shuffles`."""
    n_shuffles: int
    n_columns: int
    n_classes: int
    """Zero in regression."""


class Search(NamedTuple):
    """The settings of the search for a node's split."""

    criterion: int
    max_features: int
    min_split_rows: int
    min_leaf_rows: int


class Samples(NamedTuple):
    """The distinct rows of every tree in a batch. The rows of a node are one slice."""

    entry: Array
    """int64: the row, its count and its class. See `packing`."""
    target: Array
    """float64. Empty in classification."""


class Slices(NamedTuple):
    """Nodes, as their slices of the samples."""

    start: Array
    """int32"""
    size: Array
    """int32"""


class Frontier(NamedTuple):
    """The nodes of one level of every tree in a batch, tree by tree."""

    start: Array
    """int32"""
    size: Array
    """int32"""
    tree: Array
    """int32: the tree's index in the batch."""
    key: Array
    """int64: a hash of the tree's seed and the path to the node."""

    @classmethod
    def unset(cls, place: Place, n_nodes: int) -> "Frontier":
        return cls(*(place.empty(n_nodes, dtype) for dtype in ("int32", "int32", "int32", "int64")))


class Splits(NamedTuple):
    """The decision for each node of a frontier. Where `column` is `LEAF`, the rest is unset."""

    column: Array
    """int32"""
    left_code: Array
    """int32: the greatest code on the left."""
    right_code: Array
    """int32: the least code on the right, or `NO_CODE` if only missing values go there."""
    missing_left: Array
    """bool"""
    left_size: Array
    """int32"""
    gain: Array
    """float64"""

    @classmethod
    def unset(cls, place: Place, n_nodes: int) -> "Splits":
        dtypes = ("int32", "int32", "int32", "bool", "int32", "float64")
        return cls(*(place.empty(n_nodes, dtype) for dtype in dtypes))


class Summaries(NamedTuple):
    """The statistics of some nodes, all float64."""

    weight: Array
    value: Array
    """The mean target. In classification, the class of a pure node, else `MIXED`."""
    variance: Array
    """Unset in classification."""

    @classmethod
    def unset(cls, place: Place, n_nodes: int) -> "Summaries":
        return cls(*(place.empty(n_nodes, "float64") for _ in cls._fields))


MIXED = -1.0


class Batch(Protocol):
    """The samples of some trees while they grow."""

    def split(self, frontier: Frontier, min_leaf_weight: Array) -> Splits:
        """Find each node's best split, and move its left rows to the front of its slice.

        `min_leaf_weight` is per tree. Every slice that was ever a node keeps its set of rows.
        """

    def open_children(
        self, frontier: Frontier, splits: Splits, parents: Array
    ) -> tuple[Frontier, Splits]:
        """The next frontier, of two children for each of `parents`; and their splits alone."""

    def summarise(self, nodes: Slices) -> Summaries: ...

    def class_weights(self, nodes: Slices) -> Array:
        """int64 (nodes, classes), each node in its own units."""


class Footprint(NamedTuple):
    """The working memory of a kernel set, beyond what the level loop itself holds."""

    per_batch: int
    per_tree: int
    best_batch_samples: int
    """The set runs fastest with about this many samples in a batch."""


class Kernels(Protocol):
    """A kernel set, bound to a place."""

    place: Place
    n_threads: int
    """How many threads may call the set at once, with gain."""

    def encode(self, X: Array, codebook: Codebook, dtype: str) -> Array:
        """The `codes` of a `Table`."""

    def draw_counts(self, keys: Array, n_rows: int, n_draws: int) -> Array:
        """int32 (trees, rows): how often each tree's bootstrap draws each row."""

    def footprint(self, table: Table, search: Search, n_samples: int) -> Footprint:
        """The memory needed for trees of up to `n_samples` samples each."""

    def start(self, table: Table, search: Search, samples: Samples, n_threads: int) -> Batch: ...

    def find_leaves(self, forest: Forest, X: Array) -> Array:
        """int32 (rows, trees): the number of the leaf that each row reaches in each tree."""

    def add_answers(
        self, forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
    ) -> None:
        """Add the trees' answers, in tree order, to `totals`: float64 (rows, outputs).

        With `counts`, (len(trees), rows), a tree answers only for the rows it did not draw.
        """
