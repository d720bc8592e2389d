"""Forests that choose their settings, correct their bias and calibrate themselves out of bag."""

from collections.abc import Collection
from typing import Any, ClassVar, NoReturn

from numpy.random import RandomState

from gpuforest._arrays import Array
from gpuforest._arrays.backend import check_room
from gpuforest._arrays.threads import even_slices
from gpuforest._auto.bagging import default_tree_count, untuned_recipe
from gpuforest._auto.blend import Blend
from gpuforest._auto.fitting import Tuned, fit_auto, most_trees
from gpuforest._auto.problem import Problem
from gpuforest._estimators import parameters
from gpuforest._estimators.calls import progress_bar
from gpuforest._estimators.class_weight import ClassWeight
from gpuforest._estimators.ensemble import MAX_TREES, FitRecord, SampledTrees, TrainingRows
from gpuforest._estimators.executors import Executor, LocalExecutor
from gpuforest._estimators.recipes import seed_from
from gpuforest._estimators.report import Section
from gpuforest._estimators.supervised import Supervised
from gpuforest._estimators.tasks import Classifier, Regressor
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest

_PROBABILITIES_AT_ONCE = 2**22


class AutoForest(Supervised, SampledTrees):
    """`_forest` is the bagged forest alone, and `_blend` turns its predictions into the model's."""

    _attributes = """
    components_ : list of dict
        What the fit chose: the `name`, `weight` and settings of each component.
    n_estimators_ : int
        The number of bagged trees.
    """
    criterion: ClassVar[str]
    _blend: Blend

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any) -> None:
        if isinstance(X, Executor):
            raise TypeError(
                f"{type(self).__name__} cannot be fitted on a cluster, because each of its "
                "hundreds of boosting rounds needs the whole table. Call its own fit."
            )
        if self.n_estimators != "auto" and self.n_estimators > MAX_TREES:
            raise ValueError(f"n_estimators={self.n_estimators}, and the limit is {MAX_TREES:,}.")
        executor, self._seed = LocalExecutor(X), seed_from(self.random_state)
        data = self._read_training_set(executor, y, sample_weight, groups, None)
        n_rows = len(data.targets.values)
        n_trees = (
            default_tree_count(n_rows) if self.n_estimators == "auto" else int(self.n_estimators)
        )
        shape = n_rows, self._schema.n_encoded
        problem = Problem(shape, data.targets, data.groups, self._schema.categorical, self._seed)
        executor.prepare(untuned_recipe(problem, n_trees), data.targets)

        def fit(kernels: Kernels, matrix: Array, budget: int) -> Tuned:
            with progress_bar(most_trees(problem, n_trees), "tree", bool(self.verbose)) as report:
                return fit_auto(problem.on(kernels, matrix, budget, report), n_trees)

        recipes, self._forest, self._blend, self.components_ = executor.run(fit)
        rows = TrainingRows.of(data.values, data.kept, data.groups)
        self._fits = tuple(FitRecord(recipe, rows) for recipe in recipes)
        executor.describe_fit()

    def _predictions(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        check_room(kernels.backend, X.shape[0], forest.n_outputs, "The predictions", n_copies=4)
        return self._blend.predict(kernels, forest, X)

    def _summary_sections(self) -> list[Section]:
        sections = super()._summary_sections()
        return [s._replace(title="Bagged trees") if s.title == "Trees" else s for s in sections]

    def _own_sections(self) -> list[Section]:
        rows = []
        for component in self.components_:
            (_, name), (_, weight), *settings = component.items()
            rows.append((name, f"{weight:.2f}", ", ".join(f"{k}={v}" for k, v in settings)))
        note = (
            "These were chosen out of bag, so an out-of-bag score would be biased. Score the model "
            "on a test set."
        )
        return [Section("Components", rows, ("Name", "Weight", "Settings"), note)]

    @property
    def feature_importances_(self) -> NoReturn:
        """Not available. Use `gpuforest.inspection.oob_permutation_importance`."""
        raise AttributeError(
            f"{type(self).__name__} has no feature_importances_, because the impurities of its "
            "components are not comparable. Use gpuforest.inspection.oob_permutation_importance."
        )

    @property
    def oob_score_(self) -> NoReturn:
        """Not available. Score the model on a test set, or by cross-validation."""
        raise AttributeError(
            f"{type(self).__name__} has no oob_score_. It is tuned on its out-of-bag rows, so "
            "their score would be biased. Use a test set or cross-validation."
        )


class AutoForestClassifier(AutoForest, Classifier):
    """A classifier that needs no tuning, and gives calibrated probabilities.

    It blends random forests, extra trees, gradient-boosted trees and an additive model. Their
    settings and weights are chosen out of bag, so it needs no validation set. It takes one output.

    {sections}
    """

    criterion = "gini"
    _parameters = Classifier._parameters | parameters.AUTO_PARAMETERS
    _is_multi_output = False

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        class_weight: ClassWeight = None,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

    def _learn_target(self, y: Array, sample_weight: Array | None, earlier: Any) -> Any:
        if y.ndim > 1:
            raise ValueError(
                f"AutoForestClassifier takes one output, but y has the shape {y.shape}. Wrap it in "
                "sklearn.multioutput.MultiOutputClassifier."
            )
        return super()._learn_target(y, sample_weight, earlier)

    def _best_classes(self, kernels: Kernels, forest: Forest, X: Array) -> list[Array]:
        xp = kernels.backend.xp
        parts = even_slices(X.shape[0], _PROBABILITIES_AT_ONCE // forest.n_outputs)
        blocks = (self._predictions(kernels, forest, X[rows, :]) for rows in parts)
        return [xp.concat([xp.argmax(block, axis=1) for block in blocks])]


class AutoForestRegressor(AutoForest, Regressor):
    """A regressor that needs no tuning. It minimises the squared error.

    It blends random forests, extra trees, gradient-boosted trees and an additive model. Their
    settings and weights are chosen out of bag, so it needs no validation set.

    {sections}
    """

    criterion = "squared_error"
    _parameters = Regressor._parameters | parameters.AUTO_PARAMETERS

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())
