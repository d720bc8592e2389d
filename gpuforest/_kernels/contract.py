"""What the level loop asks of a kernel set, and the records that pass between them."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend
from gpuforest._arrays.operations import aligned_zeros
from gpuforest._model.forest import Forest
from gpuforest._rules import gains

LEAF = -1
"""The column of a node that does not split."""


class Codebook(NamedTuple):
    """The values behind the codes: code `c` of a column is entry `first[column] + c - 1`."""

    first: Array
    """int64 (columns + 1)"""
    least: Array
    """float32 or float64: the least value that has the code."""
    greatest: Array
    """Likewise the greatest. It differs from `least` only where neighbours were merged."""


def padded_width(n_columns: int, dtype: str) -> int:
    """A row length of whole 32-bit words, at which rows straddle as few cache lines as they can."""
    line = {"uint8": 64, "uint16": 32, "uint32": 16}[dtype]
    if n_columns > line:
        return -(-n_columns // line) * line
    return max(1 << (n_columns - 1).bit_length(), line // 16)


def blank_codes(backend: Backend, n_rows: int, n_columns: int, dtype: str) -> Array:
    """Zeros in the layout of `EncodedTable.codes`."""
    shape = n_rows, padded_width(n_columns, dtype)
    if backend is HOST:
        return aligned_zeros(n_rows * shape[1], dtype).reshape(shape)
    return backend.zeros(shape, dtype)


class SparseLines(NamedTuple):
    """The stored entries of a sparse table, by row or by column."""

    first: Array
    """int64 (lines + 1)"""
    other: Array
    """uint32: each entry's column or row."""
    code: Array
    """uint16"""


class SparseCodes(NamedTuple):
    by_row: SparseLines
    by_column: SparseLines
    zero_code: Array
    """uint16 (columns): the code of the entries that are not stored."""
    inverses: Array
    """uint32: the inverse of each of the table's `shuffles`."""


CATEGORICAL = 2
"""The kind of a categorical column. Any other's kind is its monotonic direction: -1, 0 or 1."""


class EncodedTable(NamedTuple):
    """The training rows, encoded."""

    codes: Array
    """Unsigned (rows, `row_width`), from the set's own `encode`; or `SparseCodes`; see `is_raw`."""
    codebook: Codebook
    kinds: Array
    """int8 (columns). Empty when all are zero."""
    shuffles: Array
    """uint32 (n_shuffles * n_columns): `draws.column_shuffles`."""
    responses: Array
    """float64 in [0, 1]. With several outputs, a row for each distinct target; else no rows.

    Each output is a column, or one column for each of its classes. Regression has one column.
    """
    n_shuffles: int
    n_rows: int
    n_columns: int
    row_width: int
    n_classes: int
    """Zero unless the target is a single column of classes."""
    order_start: Array
    """int64 (trees of the batch, columns): where a tree's order of a column's categories starts
    in `category_rank`, or -1 if it has none. It has no rows if no tree has an order."""
    category_rank: Array
    """int32: for each order, the rank of each code, from 1. Missing values keep code 0."""

    @property
    def is_raw(self) -> bool:
        """Whether `codes` is the float matrix itself. Random splits on the host can read that.

        A node gives its values the codes of `routing.side_code`, so one codebook of two entries
        serves every column.
        """
        return isinstance(self.codes, np.ndarray) and self.codes.dtype.kind == "f"


class SplitParameters(NamedTuple):
    """The settings of the search for a node's split."""

    criterion: int
    max_features: int
    min_split_rows: int
    min_leaf_rows: int
    random_splits: bool = False
    """Whether a column offers one split candidate, drawn at random, instead of all of them."""

    @property
    def steps_per_sample(self) -> int:
        """A measure of the work that one sample causes in one tree."""
        return self.max_features + 4


def variant_name(search: SplitParameters, has_classes: bool, has_more: bool) -> str:
    """The variant of the cuda level kernels that a fit needs. Asking imports nothing of CUDA.

    `has_more` stands for weights, categories, monotonic constraints or several outputs.
    """
    if has_more or search.random_splits or search.criterion != gains.GINI:
        return "general"
    return "classes" if has_classes else "regression"


class Samples(NamedTuple):
    """The distinct rows of every tree in a batch. The rows of a node are one slice."""

    entry: Array
    """int64: the row, its count and its class. See `packing`."""
    target: Array
    """float64: the target, or its row of `responses`. Empty where `entry` holds a class."""
    weight: Array
    """float64: the count times the row's weight. Empty if rows have no weights."""


class NodeConstraints(NamedTuple):
    min_leaf_weight: Array
    """float64 (trees)"""
    bounds: Array
    """float64 (nodes, 2): the least and greatest mean allowed. Of width 0 if none is monotonic."""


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
    def unset(cls, backend: Backend, n_nodes: int) -> "Frontier":
        return cls(*backend.empty_fields(n_nodes, ("int32", "int32", "int32", "int64")))


class Splits(NamedTuple):
    """The decision for each node of a frontier. Where `column` is `LEAF`, the rest is unset."""

    column: Array
    """int32"""
    left_code: Array
    """int32: the greatest code on the left, or rank, or else `categories.SUBSET_CODE`."""
    right_code: Array
    """int32: the least code on the right, or `NO_CODE` if only missing values go there.

    On a raw table these two are float64 values, with infinity for `NO_CODE`.
    """
    missing_left: Array
    """bool"""
    left_size: Array
    """int32"""
    gain: Array
    """float64"""

    @classmethod
    def unset(cls, backend: Backend, n_nodes: int, is_raw: bool = False) -> "Splits":
        code = "float64" if is_raw else "int32"
        dtypes = ("int32", code, code, "bool", "int32", "float64")
        return cls(*backend.empty_fields(n_nodes, dtypes))


class LeafNodes(NamedTuple):
    start: Array
    size: Array
    tree: Array
    """These three are as in `Frontier`."""
    bounds: Array
    """See `NodeConstraints`."""


class ByTree(NamedTuple):
    """Splits and leaves in the order of a forest's arrays: by tree, then by level."""

    first_split: Array
    children: Array
    """These two are as in `Routes`."""
    splits: Splits
    parents: Slices
    """The node of each split."""
    tree: Array
    """The tree of each split."""
    number: Array
    """The number of each split among all the nodes of its tree."""
    leaves: LeafNodes


class Summaries(NamedTuple):
    """The statistics of some nodes, all float64."""

    weight: Array
    value: Array
    """The mean target. In classification, the class of a pure node, else `MIXED`."""
    impurity: Array
    """Unset in classification."""

    @classmethod
    def unset(cls, backend: Backend, n_nodes: int) -> "Summaries":
        return cls(*backend.empty_fields(n_nodes, ("float64",) * 3))


MIXED = -1.0


class CategorySums(NamedTuple):
    """A request for the sums of `categories.category_terms`, by tree and by code."""

    column: int
    scales: Array
    """float64 (trees, 3): the mean target, 1 / its standard deviation and 1 / the total weight."""
    out: Array
    """int64 (terms, trees, codes), and zero at first."""


class Batch(Protocol):
    """The samples of some trees while they grow."""

    @property
    def samples(self) -> Samples: ...

    def split(self, frontier: Frontier, limits: NodeConstraints) -> Splits:
        """Find each node's best split, and move its left rows to the front of its slice.

        Rows move only within a node, so the slices of its ancestors stay valid.
        """

    def open_children(
        self, frontier: Frontier, splits: Splits, parents: Array
    ) -> tuple[Frontier, Splits]:
        """The next frontier, with two children for each of `parents`, and the parents' splits."""


@runtime_checkable
class WholeTreeBatch(Protocol):
    """A `Batch` that can also go from level to level by itself, without holding the GIL."""

    @property
    def n_threads(self) -> int:
        """`split_to_the_leaves` needs at least one tree for each."""

    def split_to_the_leaves(
        self, roots: Frontier, limits: NodeConstraints, max_depth: int | None
    ) -> ByTree:
        """Make every split that is found."""


class Footprint(NamedTuple):
    """The working memory of a kernel set, beyond what the level loop itself holds."""

    per_batch: int
    per_tree: int
    best_batch_samples: int
    """The set runs fastest with about this many samples in a batch."""
    per_table: int = 0
    divides_trees: bool = False
    """Whether the set's batch is a `WholeTreeBatch`."""


class Kernels(Protocol):
    """A kernel set, bound to a backend."""

    backend: Backend
    n_threads: int
    """How many threads can usefully call the set at once."""
    takes_sparse: bool
    """Whether it grows and predicts on sparse rows. Otherwise they are made dense for it."""

    def encode(self, X: Array, codebook: Codebook, dtype: str) -> Array:
        """The `codes` of an `EncodedTable`."""

    def draw_counts(self, keys: Array, n_rows: int, n_draws: int) -> Array:
        """int32 (trees, rows): how often each tree's bootstrap draws each row."""

    def list_drawn(self, counts: Array, rows: Samples) -> tuple[Samples, Array]:
        """The `rows` with a count above zero, tree after tree, and int32 (trees + 1) bounds."""

    def footprint(self, table: EncodedTable, search: SplitParameters, n_samples: int) -> Footprint:
        """The memory needed for trees of up to `n_samples` samples each."""

    def start(
        self, table: EncodedTable, search: SplitParameters, samples: Samples, n_threads: int
    ) -> Batch: ...

    def summarise(self, samples: Samples, nodes: Slices, criterion: int) -> Summaries:
        """`criterion` is a number from `gains`, and decides only the impurity."""

    def class_weights(self, samples: Samples, nodes: Slices, n_classes: int) -> Array:
        """int64 (nodes, classes), each node in its own units."""

    def category_keys(
        self, table: EncodedTable, samples: Samples, nodes: Slices, columns: Array
    ) -> Array:
        """`node << 32 | code` for each code that a node holds in its column, perhaps repeated."""

    def add_category_terms(
        self, codes: Array, samples: Samples, roots: Slices, sums: CategorySums
    ) -> None:
        """Fill `sums.out`. `roots` cover all the samples, in order."""

    def count_missing(
        self, table: EncodedTable, samples: Samples, nodes: Slices, columns: Array
    ) -> Array:
        """int64: how many of each node's samples have no value in its column."""

    def find_leaves(self, forest: Forest, X: Array) -> Array:
        """int32 (rows, trees): the number of the leaf that each row reaches in each tree."""

    def add_leaf_values(
        self, forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
    ) -> None:
        """Add the trees' predictions, in tree order, to `totals`: float64 (rows, outputs).

        With `counts`, (len(trees), rows), a tree predicts only the rows that it did not draw.
        """
