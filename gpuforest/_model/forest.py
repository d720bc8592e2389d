"""A fitted forest: flat arrays that hold every tree, in any place.

Splits and leaves are numbered apart, each in level order within its tree. A tree of `s` splits
has `s + 1` leaves. A *reference* is a split's number, or `~number` for a leaf:

          split 0           children = 1, ~0, ~1, ~2
          /     \\
      split 1   leaf 0
      /     \\
    leaf 1  leaf 2

Counted together in level order, the children of split `j` are nodes `2j + 1` and `2j + 2`.
"""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, backend_of
from gpuforest._arrays.operations import owners, running_total, take
from gpuforest._arrays.threads import in_threads
from gpuforest._model.sparse_values import SparseValues

FORMAT_VERSION = 2


class Routes(NamedTuple):
    """What it takes to send a row to its leaves."""

    first_split: Array
    """int64 (trees + 1): where each tree's splits start. Its leaves start at this plus `tree`."""
    column: Array
    """int32 (splits): the column, or `~column` for a split on a set of levels."""
    threshold: Array
    """float64 (splits): values up to and including this go left. Or the set's number."""
    missing_left: Array
    """bool (splits)"""
    children: Array
    """int32 (2 * splits): references to each split's left and right child."""
    first_category: Array
    """int64 (sets + 1): where each set starts in `levels`."""
    categories: Array
    """int32: the sorted categories of one side of a split, set after set."""
    categories_left: Array
    """bool (sets): whether that side is the left. Every other category takes the other side."""


class LeafValues(NamedTuple):
    """What the leaves predict. A pure leaf costs the same with 2 classes or 200."""

    first_value: Array
    """int64 (trees + 1): where each tree's rows of `values` start."""
    label: Array
    """int32 (leaves): a pure leaf's class, or `~row` of `values`. Empty if each leaf has a row."""
    values: Array
    """float64 (rows, width): class shares or means, output after output."""


class Statistics(NamedTuple):
    """What training saw. The figures of inner nodes follow from those of their leaves."""

    gain: Array
    """float64 (splits): the node's weight times its fall in impurity."""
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


def each_output(shares: Array, n_classes: int | tuple[int, ...]) -> list[Array]:
    """Cut class shares that stand side by side into one matrix for each output."""
    if isinstance(n_classes, int):
        return [shares]
    bounds = itertools.accumulate(n_classes, initial=0)
    return [shares[:, start:stop] for start, stop in itertools.pairwise(bounds)]


_OFFSETS = ("first_split", "first_value", "first_category", "first_entry")
_SPLITS_WORTH_THREADS = 100_000


class Forest:
    """The trees of a model. It is never changed once built."""

    def __init__(self, arrays: dict[str, Array], units: Units) -> None:
        self.arrays = arrays
        self.units = units
        self.routes = Routes(*(arrays[name] for name in Routes._fields))
        self.stored_leaf_values = LeafValues(*(arrays[name] for name in LeafValues._fields))
        """`answers`, but with no rows of `values` if `sparse_values` holds those."""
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
        """With dense `values`, which a forest of many classes builds only when asked."""
        if self.sparse_values is None:
            return self.stored_leaf_values
        with self.backend.made_current():
            values = self.sparse_values.dense(self.n_outputs)
        self.backend.finish()
        return self.stored_leaf_values._replace(values=values)

    @classmethod
    def join(cls, forests: Iterable["Forest"], n_threads: int = 1) -> "Forest":
        """All the trees, in order.

        Each part is let go once it is copied, the newest first: its memory is then the first that
        the allocator can hand back, which keeps the peak near the size of the result.
        """
        waiting = list(forests)
        if len(waiting) == 1:
            return waiting[0]
        backend, units, parts = (
            waiting[0].backend,
            waiting[0].units,
            [each.arrays for each in waiting],
        )
        del waiting
        xp = backend.xp
        arrays = {
            name: running_total(xp.concat([part[name][1:] - part[name][:-1] for part in parts]))
            for name in _OFFSETS
            if name in parts[0]
        }
        n_sets = [0, *itertools.accumulate(part["first_category"].shape[0] - 1 for part in parts)]
        bounds = {
            name: [0, *itertools.accumulate(part[name].shape[0] for part in parts)]
            for name in parts[0]
            if name not in _OFFSETS
        }
        for name, (*_, length) in bounds.items():
            shape, dtype = (length, *parts[0][name].shape[1:]), parts[0][name].dtype
            arrays[name] = xp.empty(shape, dtype=dtype, device=backend.device)
        arrays = {name: arrays[name] for name in parts[0]}

        def copy(index: int) -> None:
            part, parts[index] = parts[index], {}
            if n_sets[index]:
                threshold = part["threshold"]
                renumbered = xp.where(part["column"] < 0, threshold + n_sets[index], threshold)
                part = part | {"threshold": renumbered}
            for name, own in bounds.items():
                arrays[name][own[index] : own[index + 1], ...] = part[name]

        is_large = arrays["column"].shape[0] > _SPLITS_WORTH_THREADS
        in_threads(copy, range(len(parts))[::-1], n_threads if is_large else 1)
        return cls(arrays, units)

    def at(self, backend: Backend) -> "Forest":
        """This forest in `backend`. It is copied there once."""
        for forest in (self, *self._copies):
            if forest.backend == backend:
                return forest
        with self.backend.made_current():
            arrays = {name: backend.put(array) for name, array in self.arrays.items()}
        backend.finish()
        copy = Forest(arrays, self.units)
        self._copies.append(copy)
        return copy

    def is_at(self, backend: Backend) -> bool:
        """Whether `at` would copy nothing."""
        return any(forest.backend == backend for forest in (self, *self._copies))

    def backed_up(self) -> "Forest":
        """This forest where a GPU's failure cannot lose it. `at` still finds the GPU's arrays."""
        if self.backend.is_host:
            return self
        backup = Forest(self.at(HOST).arrays, self.units)
        backup._copies = [self]
        return backup

    def drop_copies(self) -> None:
        """Free the memory of the copies that `at`, `as_votes` and `answers` made."""
        vars(self).pop("leaf_values", None)
        self._copies, self._votes = [], None

    def tree(self, index: int) -> "Forest":
        """One tree as a forest on the host. The large arrays are views."""
        forest = self.at(HOST)
        routes, answers, statistics = forest.routes, forest.stored_leaf_values, forest.statistics
        first, stop = routes.first_split[index : index + 2].tolist()
        splits, leaves = slice(first, stop), slice(first + index, stop + index + 1)
        column, threshold = routes.column[splits], routes.threshold[splits]
        sets = threshold[column < 0].astype(np.int64)  # A tree's sets are numbered in a row.
        first_category = routes.first_category[:1]
        if sets.size:
            first_category = routes.first_category[sets[0] : sets[-1] + 2]
            threshold = np.where(column < 0, threshold - sets[0], threshold)
        first_value, stop_value = answers.first_value[index : index + 2].tolist()
        arrays = {
            "first_split": np.array([0, stop - first], np.int64),
            "column": column,
            "threshold": threshold,
            "missing_left": routes.missing_left[splits],
            "children": routes.children[2 * first : 2 * stop],
            "first_category": first_category - first_category[0],
            "categories": routes.categories[first_category[0] : first_category[-1]],
            "categories_left": routes.categories_left[sets],
            "first_value": np.array([0, stop_value - first_value], np.int64),
            "label": answers.label[leaves],
            "values": answers.values[first_value:stop_value],
            "gain": statistics.gain[splits],
            "n_rows": statistics.n_rows[leaves],
            "weight": statistics.weight[leaves],
            "impurity": statistics.impurity[leaves],
        }
        if forest.sparse_values is not None:
            arrays |= forest.sparse_values.rows(first_value, stop_value)._asdict()
        return Forest(arrays, self.units)

    def as_votes(self, n_classes: int | tuple[int, ...]) -> "Forest":
        """These trees, with each leaf wholly for its first most likely class. It is built once."""
        if self._votes is None and self.sparse_values is not None:
            self._votes = self._with_pure_leaves()
        if self._votes is None:
            with self.backend.made_current():
                outputs = each_output(self.leaf_values.values, n_classes)
                xp = self.backend.xp
                is_best = [
                    xp.argmax(shares, axis=1, keepdims=True) == self.backend.arange(shares.shape[1])
                    for shares in outputs
                ]
                values = xp.astype(xp.concat(is_best, axis=1), xp.float64)
            self._votes = Forest(self.arrays | {"values": values}, self.units)
        return self._votes

    def _with_pure_leaves(self) -> "Forest":
        host = self.at(HOST)
        assert host.sparse_values is not None
        label = host.stored_leaf_values.label.copy()
        label[label < 0] = host.sparse_values.best_classes()
        pure = {"label": label, "first_value": np.zeros(self.n_trees + 1, np.int64)}
        return self._without_sparse_values({name: self.backend.put(a) for name, a in pure.items()})

    def _without_sparse_values(self, answers: dict[str, Array]) -> "Forest":
        kept = {name: a for name, a in self.arrays.items() if name not in SparseValues._fields}
        return Forest(kept | answers, self.units)

    def followed_by(self, later: "Forest", poisson: bool) -> "Forest":
        """Join the trees of two fits, whose units and forms of answer may differ."""
        units = Units(*map(max, self.units, later.units))
        parts = [part._in_units(units, poisson) for part in (self.at(later.backend), later)]
        if any(part.sparse_values is None for part in parts):
            parts = [part._without_sparse_values(part.leaf_values._asdict()) for part in parts]
        if any(part.stored_leaf_values.label.shape[0] for part in parts):
            parts = [part._with_labels() for part in parts]
        return Forest.join(parts)

    def _in_units(self, units: Units, poisson: bool) -> "Forest":
        if units == self.units:
            return self
        target, weight = self.units.target / units.target, self.units.weight / units.weight
        impurity = target if poisson else target * target
        factors = {
            "values": target,
            "weight": weight,
            "impurity": impurity,
            "gain": impurity * weight,
        }
        scaled = {name: self.arrays[name] * factor for name, factor in factors.items()}
        return Forest(self.arrays | scaled, units)

    def _with_labels(self) -> "Forest":
        if self.stored_leaf_values.label.shape[0]:
            return self
        xp, first = self.backend.xp, self.leaf_values.first_value
        row = self.backend.arange(self.leaf_values.values.shape[0]) - take(
            first, owners(xp.diff(first))
        )
        return Forest(self.arrays | {"label": xp.astype(~row, xp.int32)}, self.units)

    def differences(self, other: "Forest") -> list[str]:
        """The names of the parts that are not equal bit for bit."""
        ours, theirs = self.at(HOST).arrays, other.at(HOST).arrays
        names = [
            name
            for name in ours
            if name not in theirs or ours[name].tobytes() != theirs[name].tobytes()
        ]
        return names if self.units == other.units else [*names, "units"]

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "arrays": self.at(HOST).arrays,
            "units": tuple(self.units),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > FORMAT_VERSION:
            raise ValueError(
                f"This model has format version {state['version']}, and this gpuforest reads up "
                f"to version {FORMAT_VERSION}. Upgrade gpuforest."
            )
        arrays = {name: np.asarray(array) for name, array in state["arrays"].items()}
        if state["version"] == 1:  # Its sets went against the missing values.
            arrays["categories_left"] = ~arrays["missing_left"][arrays["column"] < 0]
        Forest.__init__(self, arrays, Units(*state["units"]))
