"""Single trees: a forest of one, grown on every row."""

import copy
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._estimators.class_weight import ClassWeight
from gpuforest._estimators.recipes import make_recipe, make_sampler, seed_from, table_count
from gpuforest._estimators.supervised import Supervised
from gpuforest._estimators.tasks import Classifier, Regressor
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.tree_view import TreeView
from gpuforest._prediction import decision_paths, leaf_nodes
from gpuforest._rules.criteria import CRITERIA
from gpuforest._training.pruning import weakest_links

_KERNELS = PortableKernels(HOST, 1)
# An alpha from the pruning path must prune its branch, though a fit sums gains in another order.
_PAST_ROUNDING = 1.0 + 2.0**-32


class FittedTree(TreeView):
    """The arrays of one tree, with scikit-learn's two methods for rows that are already encoded."""

    _estimator: Any

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the decision tree, as it names only public classes."""
        return getattr, (self._estimator, "tree_")

    def apply(self, X: Any) -> Array:
        """The node that each row ends in."""
        return leaf_nodes(_KERNELS, self._tree, self._checked(X))[:, 0]

    def decision_path(self, X: Any) -> Any:
        """A CSR matrix (rows, nodes) with a one for each node that a row passes."""
        return decision_paths(_KERNELS, self._tree, self._checked(X))[0]

    def _checked(self, X: Any) -> Array:
        X = (sparse.csr_array if sparse.issparse(X) else np.asarray)(X, dtype=np.float64)
        if X.ndim != 2 or X.shape[1] != self.n_features or not X.shape[0]:
            raise ValueError(f"X must have shape (rows, {self.n_features}), but has {X.shape}.")
        return X


class BaseDecisionTree(Supervised):
    _attributes = """
    tree_ : object
        The nodes as read-only arrays, with scikit-learn's names.
    max_features_ : int
        The number of columns that `max_features` stands for.
    """
    _warns_of_column_y = False

    @property
    def _random_splits(self) -> bool:
        return self.splitter == "random"

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any) -> None:
        data = self._read_training_set(X, y, sample_weight, groups, None)
        # The seed is used as it is, so that a forest's tree can be grown again from its own.
        seeds = np.array([seed_from(self.random_state)], np.int64)
        recipe = make_recipe(
            self, seeds, make_sampler(None, False, len(data.targets.values)), data.targets
        )
        data.executor.prepare(recipe, data.targets)
        self._forest = data.executor.grow(data.targets, recipe)
        self.max_features_ = table_count(recipe.splitting.max_features, self._schema)
        self._fitted_criterion = self.criterion
        data.executor.describe_fit()

    @property
    def tree_(self) -> FittedTree:
        nodes = self._nodes
        self._check_for_tree_reader()
        return nodes

    @cached_property
    def _nodes(self) -> FittedTree:
        self._check_fitted()
        n_columns = self._schema.n_encoded
        tree = FittedTree(self._forest, n_columns, self._n_classes, self._fitted_criterion)
        tree._estimator = copy.copy(self)
        return tree

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Array:
        """The node of `tree_` that each row ends in."""
        return self._run(leaf_nodes, X, lambda input_backend, nodes: input_backend.put(nodes[:, 0]))

    def decision_path(self, X: Any) -> Any:
        """A SciPy CSR matrix (rows, nodes) with a one for each node that a row passes."""
        return self._run(decision_paths, X, lambda _, paths: paths[0])

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a copy of this tree in full, and find each `ccp_alpha` that prunes more of it.

        The result has the rising `ccp_alphas`, and the leaves' total `impurities` at each.
        """
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        forest, nodes = full._forest.at(HOST), full.tree_
        weight, unit = forest.statistics.weight, forest.units.target
        scale = CRITERIA[self.criterion].in_units(1.0, unit) / weight.sum()
        at_leaves = np.average(nodes.impurity[nodes.children_left < 0], weights=weight)
        prices, gains = weakest_links(forest)
        return Bunch(
            ccp_alphas=np.append(0.0, prices * scale * _PAST_ROUNDING),
            impurities=at_leaves + np.append(0.0, np.cumsum(gains) * scale),
        )


class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    """One classification tree. On a large table it grows on all cores, or on a GPU.

    {sections}
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Collection[Any] | None = None,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())


class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    """One regression tree. On a large table it grows on all cores, or on a GPU.

    {sections}
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Collection[Any] | None = None,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())
