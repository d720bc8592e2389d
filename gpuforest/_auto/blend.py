"""The fitted components other than the bagged forest, and predicting with them."""

from dataclasses import dataclass, replace

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, backend_of
from gpuforest._auto.additive import AdditiveModel
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest, Units
from gpuforest._prediction import mean_predictions


@dataclass(frozen=True, eq=False)
class Blend:
    forest_weight: float
    intercept: Array
    """float64 (width)"""
    additive: AdditiveModel
    boosted: Forest | None
    """The mean of these trees is the boosted score. Tree `t` belongs to fit `t % n_fits`."""
    smoothing: float
    """What is added to the forest's probabilities before the logarithm. It is 0 in regression."""

    @property
    def n_fits(self) -> int:
        return len(self.additive.coefficients)

    def of_fit(self, fit: int) -> "Blend":
        """The blend without the other fits, which has seen no row of this fit's fold."""
        boosted = self.boosted
        if boosted is not None:
            boosted = Forest.join(map(boosted.tree, range(fit, boosted.n_trees, self.n_fits)))
        return replace(self, additive=self.additive.of_fit(fit), boosted=boosted)

    def used_columns(self, forest: Forest) -> set[int]:
        forests = [forest] if self.boosted is None else [forest, self.boosted]
        columns = [each.at(HOST).routes.feature for each in forests]
        return set(np.unique(np.concatenate([*columns, self.additive.terms.column])).tolist())

    def predict(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        """float64 (rows, width): class probabilities or targets."""
        return self.corrected(kernels, mean_predictions(kernels, forest, X), X)

    def corrected(self, kernels: Kernels, bagged: Array, X: Array) -> Array:
        """The predictions for rows of which the bagged forest predicts `bagged`."""
        backend = kernels.backend
        scores = self.forest_weight * link(bagged, self.smoothing) + backend.put(self.intercept)
        scores += self.additive.scores(backend, X)
        if self.boosted is not None:
            scores += mean_predictions(kernels, self.boosted, X)
        if not self.smoothing:
            return scores
        xp = backend.xp
        powers = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
        return powers / xp.sum(powers, axis=1, keepdims=True)

    def all_trees(self, forest: Forest) -> Forest:
        """In regression: one forest whose mean is the sum of the bagged and the boosted scores."""
        parts = [(forest.at(HOST), self.forest_weight)]
        parts += [] if self.boosted is None else [(self.boosted, 1.0)]
        n_trees, units = sum(part.n_trees for part, _ in parts), Units(forest.units.target, 1.0)
        return Forest.join(
            Forest(scaled_leaves(part, weight * n_trees / part.n_trees).arrays, units)
            for part, weight in parts
        )


def link(predictions: Array, smoothing: float) -> Array:
    """A forest's predictions as scores."""
    return backend_of(predictions).xp.log(predictions + smoothing) if smoothing else predictions


def scaled_leaves(forest: Forest, factor: float) -> Forest:
    return forest.replace(values=forest.leaf_values.values * factor)
