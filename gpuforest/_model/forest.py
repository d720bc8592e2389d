"""A fitted forest: flat arrays that hold every tree, on any backend.

Splits and leaves are numbered apart, each in level order within its tree. A tree of `s` splits
has `s + 1` leaves. A *reference* is a split's number, or `~number` for a leaf:

          split 0           children = 1, ~0, ~1, ~2
          /     \\
      split 1   leaf 0
      /     \\
    leaf 1  leaf 2

Counted together in level order, the children of split `j` are nodes `2j + 1` and `2j + 2`.

Array code decodes splits and leaves through the methods here. Compiled kernels have one scalar
form of the same logic, in `_kernels/scalar`.
"""

import itertools
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, backend_of
from gpuforest._arrays.operations import owners, running_total, take, where_true
from gpuforest._arrays.threads import in_threads
from gpuforest._model.members import Members, join_members
from gpuforest._model.sparse_values import SparseValues
from gpuforest._rules.criteria import Criterion
from gpuforest._rules.primitives import maximum, to_float, to_int, where

LAST_BIT = 63
"""The highest bit of an int64 that holds a set of categories."""


class Routes(NamedTuple):
    """The splits of all the trees, which route a row to its leaves."""

    first_split: Array
    """int64 (trees + 1): where each tree's splits start."""
    column: Array
    """int32 (splits): the column, or `~column` for a split on a category set."""
    threshold: Array
    """float64 (splits): values up to and including this go left. Or the set's number."""
    missing_left: Array
    """bool (splits)"""
    children: Array
    """int32 (2 * splits): references to each split's left and right child."""
    first_category: Array
    """int64 (sets + 1): where each set starts in `categories`."""
    categories: Array
    """int32: the sorted categories of one side of a split, set after set."""
    categories_left: Array
    """bool (sets): whether that side is the left. Every other category takes the other side."""

    @property
    def first_leaf(self) -> Array:
        """int64 (trees + 1): where each tree's leaves start."""
        return self.first_split + backend_of(self.column).arange(self.first_split.shape[0])

    @property
    def is_categorical(self) -> Array:
        """bool (splits): whether each split has a category set. The sets are in this order."""
        return self.column < 0

    @property
    def feature(self) -> Array:
        """int32 (splits): the column that each split reads."""
        return maximum(self.column, ~self.column)

    @property
    def numeric_threshold(self) -> Array:
        """float64 (splits): the threshold, or NaN for a category set."""
        return where(self.is_categorical, np.nan, self.threshold)

    @property
    def set_sizes(self) -> Array:
        return self.first_category[1:] - self.first_category[:-1]

    def category_set(self, split: int) -> tuple[Array, bool]:
        """The categories of one categorical split, and whether they go left."""
        number = int(self.threshold[split])
        start, stop = map(int, self.first_category[number : number + 2])
        return self.categories[start:stop], bool(self.categories_left[number])

    def node_numbers(self, leaves: Array) -> Array:
        """Renumber `leaves` (rows, trees) among all the nodes of their trees, in level order."""
        xp, first_child = backend_of(leaves).xp, 2 * self.first_split[:-1]
        # Leaves appear among the children in their own order, except those that are a whole tree.
        positions = xp.concat([where_true(self.children < 0), first_child[:1]])
        position = take(positions, xp.searchsorted(positions[:-1], first_child) + leaves)
        return xp.where(xp.diff(self.first_split) > 0, position - first_child + 1, 0)


class LeafValues(NamedTuple):
    """What the leaves predict. A pure leaf costs the same with 2 classes or 200."""

    first_value: Array
    """int64 (trees + 1): where each tree's rows of `values` start."""
    label: Array
    """int32 (leaves): a pure leaf's class, or `~row` of `values`. Empty if each leaf has a row."""
    values: Array
    """float64 (rows, width): class probabilities or means, output after output."""

    def predictions(self, label: Array, row: Array) -> Array:
        """float64 (..., width): what some leaves predict, given `Forest.decode_leaves` of them."""
        if not self.label.shape[0]:
            return take(self.values, row)
        one_hot = to_float(label[..., None] == backend_of(label).arange(self.values.shape[1]))
        if not self.values.shape[0]:
            return one_hot
        return where((label < 0)[..., None], take(self.values, row), one_hot)


class Statistics(NamedTuple):
    """Training statistics. Those of inner nodes follow from those of their leaves."""

    gain: Array
    """float64 (splits): the node's weight times its impurity decrease."""
    n_rows: Array
    """int32 (leaves): distinct training rows."""
    weight: Array
    """float64 (leaves)"""
    impurity: Array
    """float64 (leaves): the variance, or the mean half Poisson deviance. Empty with classes."""


class Units(NamedTuple):
    """What 1.0 stands for in the forest's arrays. Working near 1 rules out overflow."""

    target: float
    weight: float


def each_output(probabilities: Array, n_classes: int | tuple[int, ...]) -> list[Array]:
    """Separate the class probabilities of several outputs into one matrix for each."""
    if isinstance(n_classes, int):
        return [probabilities]
    bounds = itertools.accumulate(n_classes, initial=0)
    return [probabilities[:, start:stop] for start, stop in itertools.pairwise(bounds)]


_OFFSETS = ("first_split", "first_value", "first_category", "first_entry")
_PER_LEAF = ("label", "n_rows", "weight", "impurity")
_SPARE_ROOM = 1.2


class Forest:
    """The trees of a model. It is never changed once built."""

    def __init__(
        self, arrays: dict[str, Array], units: Units, members: tuple[Members, ...] = ()
    ) -> None:
        self.arrays = arrays
        self.units = units
        self.members = members
        """The training targets in the leaves, for each output, if they are kept. On the host."""
        self.routes = Routes(*(arrays[name] for name in Routes._fields))
        self.stored_leaf_values = LeafValues(*(arrays[name] for name in LeafValues._fields))
        """`leaf_values`, but with no rows of `values` if `sparse_values` holds those."""
        self.sparse_values: SparseValues | None = None
        if "first_entry" in arrays:
            self.sparse_values = SparseValues(*(arrays[name] for name in SparseValues._fields))
        self.statistics = Statistics(*(arrays[name] for name in Statistics._fields))
        self.backend = backend_of(self.routes.column)
        self.n_trees: int = self.routes.first_split.shape[0] - 1
        self.n_outputs: int = self.stored_leaf_values.values.shape[1]
        self._copies: list[Forest] = []
        self._votes: Forest | None = None

    @cached_property
    def leaf_values(self) -> LeafValues:
        """The leaves with dense `values`, which a forest of many classes builds on demand."""
        if self.sparse_values is None:
            return self.stored_leaf_values
        with self.backend.made_current():
            values = self.sparse_values.dense(self.n_outputs)
        self.backend.finish()
        return self.stored_leaf_values._replace(values=values)

    @cached_property
    def left_category_bits(self) -> Array:
        """int64 (sets), on the host: a bit for each category that goes left.

        `LAST_BIT` stands for all higher categories too. A set that lists one of those gets 0.
        """
        categories, sizes = self.routes.categories, self.routes.set_sizes
        is_small = categories[self.routes.first_category[1:] - 1] < LAST_BIT
        each = np.left_shift(1, categories[is_small.repeat(sizes)], dtype=np.int64)
        members = np.bitwise_or.reduceat(each, running_total(sizes[is_small])[:-1])
        bits = np.zeros(len(sizes), np.int64)
        bits[is_small] = np.where(self.routes.categories_left[is_small], members, ~members)
        return bits

    @cached_property
    def placed_members(self) -> list[Members]:
        """`members` on this forest's backend."""
        placed = [Members(*map(self.backend.put, members)) for members in self.members]
        self.backend.finish()
        return placed

    def replace(self, **arrays: Array) -> "Forest":
        """A forest with these arrays in place of this one's. It shares the others."""
        return Forest(self.arrays | arrays, self.units, self.members)

    def all_leaves(self) -> tuple[Array, Array]:
        """The tree of every leaf, and the leaf's number within that tree."""
        first_leaf = self.routes.first_leaf
        tree = owners(first_leaf[1:] - first_leaf[:-1])
        return tree, self.backend.arange(tree.shape[0]) - take(first_leaf, tree)

    def decode_leaves(self, tree: Array, leaf: Array) -> tuple[Array, Array]:
        """Each leaf's class, or a negative number if it has a row of values; and that row, or 0.

        Leaves are numbered within their trees. The row is one of `leaf_values.values`, and of
        `sparse_values` if the forest has those.
        """
        first_value, labels, _ = self.stored_leaf_values
        if not labels.shape[0]:
            return ~leaf, take(first_value, tree) + leaf
        label = to_int(take(labels, take(self.routes.first_leaf, tree) + leaf))
        return label, where(label < 0, take(first_value, tree) + ~label, 0)

    @classmethod
    def join(cls, forests: Iterable["Forest"]) -> "Forest":
        """All the trees, in order. Each part is dropped once it is copied."""
        waiting = deque(forests)
        if len(waiting) == 1:
            return waiting[0]
        lengths = {
            name: sum(f.arrays[name].shape[0] for f in waiting) for name in waiting[0].arrays
        }
        joiner = Joiner(sum(part.n_trees for part in waiting), lengths)
        while waiting:
            joiner.add(waiting.popleft())
        return joiner.forest()

    def at(self, backend: Backend) -> "Forest":
        """This forest in `backend`. It is copied there once."""
        for forest in (self, *self._copies):
            if forest.backend == backend:
                return forest
        with self.backend.made_current():
            arrays = {name: backend.put(array) for name, array in self.arrays.items()}
        backend.finish()
        copy = Forest(arrays, self.units, self.members)
        self._copies.append(copy)
        return copy

    def is_at(self, backend: Backend) -> bool:
        """Whether `at` would copy nothing."""
        return any(forest.backend == backend for forest in (self, *self._copies))

    def backed_up(self) -> "Forest":
        """A copy on the host, which survives a GPU's failure. Its `at` reuses the GPU's arrays."""
        if self.backend.is_host:
            return self
        backup = Forest(self.at(HOST).arrays, self.units, self.members)
        backup._copies = [self]
        return backup

    def drop_copies(self) -> None:
        """Free the memory of the copies that `at`, `as_votes` and `leaf_values` made."""
        vars(self).pop("leaf_values", None)
        self._copies, self._votes = [], None

    def tree(self, index: int) -> "Forest":
        """One tree as a forest on the host. The large arrays are views."""
        forest = self.at(HOST)
        routes, stored = forest.routes, forest.stored_leaf_values
        first, stop = routes.first_split[index : index + 2].tolist()
        splits, leaves = slice(first, stop), slice(first + index, stop + index + 1)
        has_set, threshold = routes.column[splits] < 0, routes.threshold[splits]
        sets = threshold[has_set].astype(np.int64)  # A tree's sets have consecutive numbers.
        first_category = routes.first_category[:1]
        if sets.size:
            first_category = routes.first_category[sets[0] : sets[-1] + 2]
            threshold = np.where(has_set, threshold - sets[0], threshold)
        first_value, stop_value = stored.first_value[index : index + 2].tolist()
        arrays = {
            **{name: forest.arrays[name][splits] for name in ("column", "missing_left", "gain")},
            **{name: forest.arrays[name][leaves] for name in _PER_LEAF},
            "first_split": np.array([0, stop - first], np.int64),
            "threshold": threshold,
            "children": routes.children[2 * first : 2 * stop],
            "first_category": first_category - first_category[0],
            "categories": routes.categories[first_category[0] : first_category[-1]],
            "categories_left": routes.categories_left[sets],
            "first_value": np.array([0, stop_value - first_value], np.int64),
            "values": stored.values[first_value:stop_value],
        }
        if forest.sparse_values is not None:
            arrays |= forest.sparse_values.rows(first_value, stop_value)._asdict()
        return Forest(arrays, self.units)

    def as_votes(self, n_classes: int | tuple[int, ...]) -> "Forest":
        """These trees, with each leaf voting for its first most probable class. It is cached."""
        if self._votes is None and self.sparse_values is not None:
            self._votes = self._with_pure_leaves()
        if self._votes is None:
            with self.backend.made_current():
                outputs = each_output(self.leaf_values.values, n_classes)
                xp = self.backend.xp
                is_best = [
                    xp.argmax(each, axis=1, keepdims=True) == self.backend.arange(each.shape[1])
                    for each in outputs
                ]
                values = xp.astype(xp.concat(is_best, axis=1), xp.float64)
            self._votes = self.replace(values=values)
        return self._votes

    def _with_pure_leaves(self) -> "Forest":
        host = self.at(HOST)
        assert host.sparse_values is not None
        label = host.stored_leaf_values.label.copy()
        label[label < 0] = host.sparse_values.best_classes()
        pure = {"label": label, "first_value": np.zeros(self.n_trees + 1, np.int64)}
        return self._without_sparse_values({name: self.backend.put(a) for name, a in pure.items()})

    def _without_sparse_values(self, arrays: dict[str, Array]) -> "Forest":
        kept = {name: a for name, a in self.arrays.items() if name not in SparseValues._fields}
        return Forest(kept | arrays, self.units, self.members)

    def followed_by(self, later: "Forest", criterion: Criterion) -> "Forest":
        """Join the trees of two fits, whose units and forms of leaf values may differ."""
        units = Units(*map(max, self.units, later.units))
        parts = [part._in_units(units, criterion) for part in (self.at(later.backend), later)]
        if any(part.sparse_values is None for part in parts):
            parts = [part._without_sparse_values(part.leaf_values._asdict()) for part in parts]
        if any(part.stored_leaf_values.label.shape[0] for part in parts):
            parts = [part._with_labels() for part in parts]
        return Forest.join(parts)

    def _in_units(self, units: Units, criterion: Criterion) -> "Forest":
        if units == self.units:
            return self
        target, weight = self.units.target / units.target, self.units.weight / units.weight
        impurity = criterion.in_units(1.0, target)
        factors = {
            "values": target,
            "weight": weight,
            "impurity": impurity,
            "gain": impurity * weight,
        }
        scaled = {name: self.arrays[name] * factor for name, factor in factors.items()}
        return Forest(self.arrays | scaled, units, self.members)

    def _with_labels(self) -> "Forest":
        if self.stored_leaf_values.label.shape[0]:
            return self
        xp = self.backend.xp
        return self.replace(label=xp.astype(~self.all_leaves()[1], xp.int32))

    def differences(self, other: "Forest") -> list[str]:
        """The names of the parts that are not equal bit for bit."""
        ours, theirs = self.at(HOST).arrays, other.at(HOST).arrays
        names = [
            name
            for name in ours
            if name not in theirs or ours[name].tobytes() != theirs[name].tobytes()
        ]
        return names if self.units == other.units else [*names, "units"]

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask sends only the host's arrays. Old pickles need `__setstate__` to stay undefined."""
        return Forest, (self.at(HOST).arrays, self.units, self.members)


class Joiner:
    """Copies forests end to end as they arrive, so that the trees are never in memory twice.

    Unless the arrays' `final_lengths` are given, they are extrapolated from the trees so far, with
    some to spare. On the host, room that is never written takes no memory.
    """

    def __init__(self, n_expected: int, final_lengths: dict[str, int] | None = None) -> None:
        self._n_expected, self._final, self.n_trees = n_expected, final_lengths, 0
        self._arrays: dict[str, Array] = {}
        self._lengths: dict[str, int] = {}
        self._members: list[tuple[Members, ...]] = []

    def add(self, part: Forest, n_threads: int = 1) -> None:
        """If memory runs out, nothing has been added."""
        xp, n_trees = part.backend.xp, self.n_trees + part.n_trees
        n_sets = self._lengths.get("first_category", 1) - 1

        def append(name: str) -> int:
            array, start = part.arrays[name], self._lengths.get(name, 0)
            if name in _OFFSETS:  # The part's first offset falls on the last one so far.
                array = array - array[0] + (self._arrays[name][start - 1] if start else 0)
                start = max(start - 1, 0)
            elif name == "threshold" and n_sets:
                array = xp.where(part.routes.column < 0, array + n_sets, array)
            stop = start + array.shape[0]
            if name not in self._arrays or self._arrays[name].shape[0] < stop:
                self._make_room(name, array, stop, n_trees)
            self._arrays[name][start:stop, ...] = array
            return stop

        names = list(part.arrays)
        self._lengths = dict(zip(names, in_threads(append, names, n_threads), strict=True))
        self.n_trees, self._units = n_trees, part.units
        self._members.append(part.members)

    def _make_room(self, name: str, like: Array, length: int, n_trees: int) -> None:
        to_come = int(length * _SPARE_ROOM * (self._n_expected - n_trees) / n_trees)
        shape = self._final[name] if self._final else length + to_come, *like.shape[1:]
        backend = backend_of(like)
        larger = backend.xp.empty(shape, dtype=like.dtype, device=backend.device)
        if n_filled := self._lengths.get(name):
            larger[:n_filled, ...] = self._arrays[name][:n_filled, ...]
        self._arrays[name] = larger

    def forest(self) -> Forest:
        arrays = {name: self._arrays[name][:length, ...] for name, length in self._lengths.items()}
        members = tuple(map(join_members, zip(*self._members, strict=True)))
        return Forest(arrays, self._units, members)
