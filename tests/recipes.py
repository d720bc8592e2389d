"""Fits through the training layer, where any features combine, whatever estimators offer them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gpuforest._arrays.backend import to_host
from gpuforest._kernels.contract import SplitParameters
from gpuforest._prediction import leaf_nodes, mean_predictions
from gpuforest._rules.criteria import CRITERIA
from gpuforest._rules.draws import tree_seeds
from gpuforest._training.recipe import Recipe, StoppingParameters
from gpuforest._training.samplers import Sampler
from gpuforest._training.targets import Targets
from gpuforest._training.train import train
from tests.reference_tree import REGRESSION


@dataclass
class Trainer:
    """A stand-in for an estimator, with the reference's settings. Classes are given as indices."""

    backend: object
    n_estimators: int = 1
    criterion: str = "squared_error"
    max_features: int = 1
    random_state: int = 0
    bootstrap: bool = True
    max_samples: int | None = None
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    categorical: tuple[int, ...] = ()
    monotonic: tuple[int, ...] = ()
    random_splits: bool = False
    balanced: bool = False
    n_threads: int = 1
    budget: int = 2**32

    def fit(self, X, y, weights=None):
        """Also notes the number of trees in each batch, as `batches`."""
        n_classes = 0 if self.criterion in REGRESSION else (y.max(axis=0).astype(int) + 1).tolist()
        if weights is not None:
            kept = np.flatnonzero(weights)
            X, y, weights = X[kept], y[kept], weights[kept]
        n_classes = tuple(n_classes) if isinstance(n_classes, list) else n_classes
        targets = Targets(y.astype(float), weights, n_classes)
        self.kernels = self.backend.kernel_set(self.n_threads)
        X, recipe, self.batches = self._put(X), self._recipe(len(y)), []
        self._forest = train(self.kernels, X, targets, recipe, self.budget, self.batches.append)
        return self

    def _recipe(self, n_rows):
        criterion, min_leaf = CRITERIA[self.criterion], self.min_samples_leaf
        min_split = max(self.min_samples_split, 2 * min_leaf)
        return Recipe(
            tree_seeds(self.random_state, self.n_estimators),
            Sampler(n_rows, self.max_samples or n_rows, self.bootstrap),
            criterion,
            SplitParameters(
                criterion.formula, self.max_features, min_split, min_leaf, self.random_splits
            ),
            StoppingParameters(
                self.max_depth,
                self.max_leaf_nodes,
                self.min_weight_fraction_leaf,
                self.min_impurity_decrease,
                self.ccp_alpha,
            ),
            categorical=self.categorical,
            balance_each_tree=self.balanced,
            monotonic=self.monotonic,
        )

    def _put(self, X):
        return X if sparse.issparse(X) else self.backend.array(X)

    def predictions(self, X):
        return to_host(mean_predictions(self.kernels, self._forest, self._put(X)))

    def apply(self, X):
        return to_host(leaf_nodes(self.kernels, self._forest, self._put(X)))
