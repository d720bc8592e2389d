"""Honest forests, whose leaves are filled by rows that had no part in choosing the splits."""

from collections.abc import Callable, Collection
from typing import Any

from numpy.random import RandomState

from gpuforest._arrays import Array
from gpuforest._estimators import parameters
from gpuforest._estimators.forest import BaseForest, ForestRegressor
from gpuforest._estimators.supervised import TrainingSet
from gpuforest._estimators.tasks import shaped_like_y
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._recipes import honest

_FEWEST_TREES_FOR_ERRORS = 4


class BaseHonestForest(BaseForest):
    criterion, ccp_alpha, monotonic_cst, bootstrap = "squared_error", 0.0, None, False
    min_samples_split, min_weight_fraction_leaf, min_impurity_decrease = 2, 0.0, 0.0
    max_leaf_nodes = None
    _parameters = parameters.HONEST_PARAMETERS
    _leaf_estimator = honest.HonestMeans()
    _is_multi_output = False

    def _read_target(self, y: Any, n_rows: int) -> Array:
        if (y := super()._read_target(y, n_rows)).ndim > 1:
            raise ValueError(f"{type(self).__name__} takes one output, but y has {y.shape[1]}.")
        return y

    def _new_seeds(self, earlier: Any) -> Array:
        n_trees = len(super()._new_seeds(None))
        return honest.paired_seeds(self._seed, n_trees)

    def _sampler(self, data: TrainingSet) -> honest.HonestSampler:
        n_rows = len(data.targets.values)
        if n_rows < 2:
            raise ValueError("An honest forest needs at least 2 rows, but X has 1 sample.")
        n_units = n_rows if data.groups is None else data.groups.n_groups
        n_draws = max(1, int(float(self.max_samples) * n_units) // 2)
        return honest.HonestSampler(n_rows, n_draws, False, data.groups)

    def _errors(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        errors = honest.standard_errors(kernels, forest, X, honest.mean_influences)
        return errors * forest.units.target

    def _predict(self, X: Any, return_std: bool) -> Array | tuple[Array, Array]:
        if not return_std:
            return self._run(self._predictions, X, shaped_like_y)
        if len(self) < _FEWEST_TREES_FOR_ERRORS:
            raise ValueError(
                f"Standard errors come from comparing pairs of trees, and this model has only "
                f"{len(self)} trees. Fit it with n_estimators=1000 or more."
            )
        return self._run(
            lambda *given: (self._predictions(*given), self._errors(*given)),
            X,
            lambda caller, found: (shaped_like_y(caller, found[0]), caller.put(found[1])),
        )


class HonestForestRegressor(BaseHonestForest, ForestRegressor):
    """A forest that estimates the conditional mean, with a standard error.

    Each tree chooses its splits on some rows and fills its leaves from others, so that its leaves
    are not biased by the search for splits.

    {sections}
    """

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        max_depth: int | None = None,
        min_samples_leaf: float = 5,
        max_features: str | float | None = "sqrt+20",
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        max_samples: float = 0.5,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The conditional mean of each row, and with `return_std` also its standard error.

        The error is that of the estimated mean, from the sampling of the training rows. It covers
        neither the noise in a single new target nor the forest's smoothing bias.
        """
        return self._predict(X, return_std)
