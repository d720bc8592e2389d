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

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total
from gpuforest._arrays.place import HOST, Place, place_of

FORMAT_VERSION = 1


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
    first_level: Array
    """int64 (sets + 1): where each set starts in `levels`."""
    levels: Array
    """int32: the sorted levels that go against `missing_left`, set after set."""


class Answers(NamedTuple):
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


_OFFSETS = ("first_split", "first_value", "first_level")


class Forest:
    """The trees of a model. It is never changed once built."""

    def __init__(self, arrays: dict[str, Array], units: Units) -> None:
        self.arrays = arrays
        self.units = units
        self.routes = Routes(*(arrays[name] for name in Routes._fields))
        self.answers = Answers(*(arrays[name] for name in Answers._fields))
        self.statistics = Statistics(*(arrays[name] for name in Statistics._fields))
        self.place = place_of(self.routes.column)
        self.n_trees: int = self.routes.first_split.shape[0] - 1
        self.n_outputs: int = self.answers.values.shape[1]
        self._copies: list[Forest] = []

    @classmethod
    def join(cls, forests: Iterable["Forest"]) -> "Forest":
        """All the trees, in order. Parts are let go array by array, to keep the peak low."""
        parts: dict[str, list[Array]] = {}
        n_sets = 0
        for forest in forests:
            xp, units, routes = forest.place.xp, forest.units, forest.routes
            threshold = routes.threshold
            if n_sets:
                threshold = xp.where(routes.column < 0, threshold + n_sets, threshold)
            n_sets += routes.first_level.shape[0] - 1
            for name, array in (forest.arrays | {"threshold": threshold}).items():
                parts.setdefault(name, []).append(xp.diff(array) if name in _OFFSETS else array)
        arrays = {name: xp.concat(parts.pop(name)) for name in list(parts)}
        return cls(arrays | {name: running_total(arrays[name]) for name in _OFFSETS}, units)

    def at(self, place: Place) -> "Forest":
        """This forest in `place`. It is copied there once."""
        for forest in (self, *self._copies):
            if forest.place == place:
                return forest
        with self.place.made_current():
            arrays = {name: place.put(array) for name, array in self.arrays.items()}
        self._copies.append(Forest(arrays, self.units))
        return self._copies[-1]

    def differences(self, other: "Forest") -> list[str]:
        """The names of the parts that are not equal bit for bit."""
        ours, theirs = self.at(HOST).arrays, other.at(HOST).arrays
        names = [name for name in ours if ours[name].tobytes() != theirs[name].tobytes()]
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
        Forest.__init__(self, arrays, Units(*state["units"]))
