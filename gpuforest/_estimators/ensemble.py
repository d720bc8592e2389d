"""What estimators of many trees share: warm starts, and the trees one by one."""

import copy
import zlib
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, overload

import numpy as np
from sklearn.base import clone

from gpuforest._analysis.out_of_bag import Bags
from gpuforest._analysis.stopping import FEWEST_TREES
from gpuforest._arrays import Array
from gpuforest._estimators.base import BaseTrees
from gpuforest._estimators.calls import progress_bar
from gpuforest._estimators.decision_tree import BaseDecisionTree
from gpuforest._estimators.executors import Executor
from gpuforest._estimators.pickle_paths import owner_of_old_trees
from gpuforest._estimators.recipes import seed_from, table_count
from gpuforest._model.forest import Forest
from gpuforest._prediction import decision_paths, leaf_nodes
from gpuforest._rules.draws import tree_seeds
from gpuforest._tables.messages import warn
from gpuforest._training.recipe import Recipe
from gpuforest._training.samplers import Groups
from gpuforest._training.targets import Targets

MAX_TREES = 2**24
_INHERITED = (
    "_schema",
    "_rounded",
    "_profile",
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "n_classes_",
    "device_",
    "kernels_",
)


class TrainingRows(NamedTuple):
    """Enough of a training set to number its rows, and to tell it from another."""

    n_rows: int
    weightless: Array
    checksum: int
    """Of the targets, and of which rows have zero weight."""
    groups_checksum: int = -1
    """-1 without groups."""

    @classmethod
    def of(cls, values: Array, kept: Array | None, groups: Groups | None = None) -> "TrainingRows":
        weightless = np.arange(0) if kept is None else np.delete(np.arange(len(values)), kept)
        of_targets = zlib.crc32(np.ascontiguousarray(values).ravel().data)
        checksum = zlib.crc32(weightless.data, of_targets)
        if groups is None:
            return cls(len(values), weightless, checksum)
        of_groups = zlib.crc32(groups.of_weightless.data, zlib.crc32(groups.of_row.data))
        return cls(len(values), weightless, checksum, of_groups)

    @property
    def identity(self) -> tuple[int, int]:
        """This leaves out X, which is checked against the trees' leaves."""
        return self.checksum, self.groups_checksum

    @property
    def kept(self) -> Array:
        return np.delete(np.arange(self.n_rows), self.weightless)


class FitRecord(NamedTuple):
    """What is kept of one call to `fit`, to describe its trees and to draw their rows again."""

    recipe: Recipe
    rows: Any
    """`TrainingRows`, or an isolation forest's `SampledTables`."""


class SampledTrees(BaseTrees):
    """A model that can repeat the draws of its trees."""

    _seed: int
    _fits: tuple[FitRecord, ...]

    def _bags(self) -> list[Bags]:
        """The samples of the trees, with an entry for each of `_fits`."""
        bags, first = [], 0
        for recipe, _ in self._fits:
            trees = range(first, first := first + len(recipe.seeds))
            bags.append(Bags(trees, recipe.seeds, recipe.sampler))
        return bags

    def _describe_fit(self, device: str, kernels: str) -> None:
        super()._describe_fit(device, kernels)
        self.n_estimators_ = self._forest.n_trees


class Ensemble(SampledTrees):
    _attributes = """
    estimators_ : sequence of decision trees
        Each is built when it is asked for.
    estimator_ : decision tree
        An unfitted one, with the trees' settings.
    estimators_samples_ : list of ndarray
        The rows that each tree drew, in rising order.
    n_estimators_ : int
        The number of trees.
    """
    _tree_class: ClassVar[type[BaseDecisionTree]]

    def _new_seeds(self, earlier: Any) -> Array:
        """The seeds of the trees to grow. In a warm start, they continue from the earlier ones."""
        if earlier is None or isinstance(self.random_state, Integral):
            self._seed = seed_from(self.random_state)
        if earlier is None:
            self._fits = ()
        n_kept = 0 if earlier is None else len(earlier)
        if self.n_estimators == "auto":  # The loss of these first trees shows how many to add.
            return tree_seeds(self._seed, FEWEST_TREES)[n_kept:]
        if self.n_estimators > MAX_TREES:
            raise ValueError(f"n_estimators={self.n_estimators}, and the limit is {MAX_TREES:,}.")
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} is fewer than the {n_kept} trees that "
                "warm_start keeps."
            )
        if self.n_estimators == n_kept:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return tree_seeds(self._seed, int(self.n_estimators))[n_kept:]

    def _grow(self, executor: Executor, targets: Targets, record: FitRecord) -> None:
        with progress_bar(len(record.recipe.seeds), "tree", bool(self.verbose)) as report:
            forest = self._finished(executor.grow(targets, record.recipe, report), record.recipe)
        if self._fits:
            forest = self._forest.followed_by(forest, record.recipe.criterion)
        self._forest, self._fits = forest, (*self._fits, record)

    def _finished(self, forest: Forest, recipe: Recipe) -> Forest:
        """New trees as the model keeps them."""
        return forest

    @property
    def estimators_(self) -> "Trees":
        """The trees, as fitted decision trees."""
        self._check_fitted()
        return Trees(self)

    @property
    def estimator_(self) -> BaseDecisionTree:
        """An unfitted tree with the settings of the newest ones."""
        return clone(self.estimators_[-1]).set_params(random_state=None)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew. They are drawn again from the seeds at each access."""
        self._check_fitted()
        samples = []
        for (seeds, sampler, *_), rows in self._fits:
            numbered = rows.kept.take if isinstance(rows, TrainingRows) else sampler.numbered
            samples += [numbered(sampler.rows(seed)).astype(np.int32) for seed in seeds[:, None]]
        return samples

    def __bool__(self) -> bool:
        return True  # Python would ask `__len__`, which needs a fit.

    def __len__(self) -> int:
        self._check_fitted()
        return self._forest.n_trees

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(index) if isinstance(index, str) else self.estimators_[index]

    def __iter__(self) -> Iterator[BaseDecisionTree]:
        return iter(self.estimators_)

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as (rows, trees).

        The nodes of a tree are numbered level by level, from 0 at the root.
        """
        return self._run(leaf_nodes, X, results_per_tree=2)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A SciPy CSR matrix (rows, nodes) of the nodes passed, and where each tree's start."""
        return self._run(decision_paths, X, lambda _, paths: paths, results_per_tree=2)


class Trees(Sequence[BaseDecisionTree]):
    """The trees of a fitted model. A later fit of the model does not change them."""

    def __init__(self, model: Ensemble) -> None:
        self._kind, self._forest, self._fits = model._tree_class, model._forest, model._fits
        self._fitted = {name: v for name, v in vars(model).items() if name in _INHERITED}
        if "classes_" not in self._fitted:
            self._fitted["n_outputs_"] = self._forest.n_outputs
        shared = "categorical_features calendar_features n_jobs device kernels max_memory"
        self._settings = {name: getattr(model, name) for name in shared.split()}
        self._model = copy.copy(model)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._model, "estimators_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only the pickles of 0.1.0 have a state. They name this class by this module."""
        Trees.__init__(self, owner_of_old_trees(state))

    def __repr__(self) -> str:
        return f"<{len(self)} trees of type {self._kind.__name__}>"

    def __len__(self) -> int:
        return self._forest.n_trees

    @overload
    def __getitem__(self, index: int) -> BaseDecisionTree: ...
    @overload
    def __getitem__(self, index: slice) -> list[BaseDecisionTree]: ...
    def __getitem__(self, index: int | slice) -> BaseDecisionTree | list[BaseDecisionTree]:
        if isinstance(index, slice):
            return [self._tree(at) for at in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no tree {index} among {len(self)}.")
        return self._tree(range(len(self))[index])

    def _tree(self, index: int) -> BaseDecisionTree:
        within, recipes = index, (record.recipe for record in self._fits)
        while within >= len((recipe := next(recipes)).seeds):
            within -= len(recipe.seeds)
        splitting, schema = recipe.splitting, self._model._schema
        max_features = table_count(splitting.max_features, schema)
        tree = self._kind(
            criterion=recipe.criterion.name,
            splitter="random" if splitting.random_splits else "best",
            min_samples_split=splitting.min_split_rows,
            min_samples_leaf=splitting.min_leaf_rows,
            max_features=max_features,
            monotonic_cst=recipe.monotonic[: len(schema.columns)] or None,
            random_state=int(recipe.seeds[within]),
            **recipe.stopping._asdict(),
            **self._settings,
        )
        tree._store(self._fitted)
        tree._forest = self._forest.tree(index)
        tree._fitted_criterion = recipe.criterion.name
        tree.max_features_ = max_features
        return tree
