"""What every estimator does: check its parameters, fit all or nothing, and route rows.

    BaseTrees --- Supervised --- Classifier, Regressor        what is learnt
              |-- BaseDecisionTree                            how many trees, and on which rows
              '-- Ensemble --- BaseForest, IsolationForest

A public estimator is one class from each line, and a signature. ForestImputer holds many forests,
and shares only `TableEstimator` with them.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuforest._arrays import Array, pool
from gpuforest._arrays.backend import Backend
from gpuforest._arrays.threads import interruptibly
from gpuforest._estimators import costs, parameters
from gpuforest._estimators.calls import on_snapshot, put_methods_on_snapshots
from gpuforest._estimators.other_tools import ReadByOtherTools
from gpuforest._estimators.placement import PREDICTION, is_slow_on_host, place_prediction
from gpuforest._estimators.recipes import directions_of
from gpuforest._estimators.stored import Stored
from gpuforest._estimators.summary import Summarised
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._model.schema import Schema
from gpuforest._tables.features import Features, add_calendars, learn_features, read_features
from gpuforest._tables.matrices import host_rows, put_matrix
from gpuforest._tables.opening import Table
from gpuforest._tables.profile import Measures, Profile, Rounded, pool_profiles, pool_rounded
from gpuforest._tables.row_order import check_row_order
from gpuforest._tables.seasonality import Target, with_calendars
from gpuforest._tables.sketches import Request, learn_schema, sketch_table


class TableEstimator(Summarised, Stored):
    """An estimator that learns a schema from its table."""

    _attributes: ClassVar[str] = ""
    """The entries that a class adds to the Attributes section of its heirs' docstrings."""
    _parameters: ClassVar[dict[str, parameters.Parameter]]
    # With metadata routing, groups that are meant for a splitter reach `fit` only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _schema: Schema
    _profile: Profile | None
    """Of the latest fit's table. None in a model that version 0.1.0 fitted."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("gpuforest."):  # A user's own methods get the model itself.
            put_methods_on_snapshots(cls)
        if cls.__doc__ and "{sections}" in cls.__doc__:
            signature = inspect.signature(cls).parameters
            defaults = {name: parameter.default for name, parameter in signature.items()}
            entries = (inspect.cleandoc(vars(base).get("_attributes", "")) for base in cls.__mro__)
            sections = [
                parameters.describe(defaults, cls._parameters),
                "\nAttributes\n----------",
                *filter(None, entries),
                "n_features_in_, feature_names_in_, is_categorical_\ndevice_, kernels_ : str",
                "    Where the fit ran ('cpu' or 'cuda:N'), and how ('compiled' or 'portable').",
            ]
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{sections}", "\n".join(sections))

    @property
    def _classes(self) -> list[Array]:
        """The labels of each output. Only a classifier has any."""
        return []

    @property
    def _n_classes(self) -> int | tuple[int, ...]:
        """See `Targets.n_classes`."""
        return 0

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _snapshot(self) -> Self:
        """A model that keeps the present fit. It shares the attributes, which a fit replaces."""
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__
        return snapshot

    def _fit_whole(self, X: Any, y: Any, sample_weight: Any, groups: Any, **more: Any) -> Self:
        """Fit a copy and then take its place, so that a failure leaves an earlier fit whole."""
        parameters.check(self)
        check_row_order(X, y=y, sample_weight=sample_weight, groups=groups, **more)
        earlier, fitted = self._snapshot(), object.__new__(type(self))
        fitted.__dict__.update(
            {name: v for name, v in earlier._without_caches().items() if not name.endswith("_")}
        )
        continues = getattr(self, "warm_start", False) and earlier.__sklearn_is_fitted__()
        with pool.Trimming(keep_some=False):
            fitted._fit(X, y, sample_weight, groups, earlier if continues else None, **more)
            fitted._drop_copies()  # A search keeps many models, which would fill the GPU.
        self.__dict__ = fitted.__dict__
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any) -> None:
        """`earlier` is the fitted model that a warm start adds to, or None."""
        raise NotImplementedError

    def _drop_copies(self) -> None:
        """Free the copies of the trees on other devices."""
        raise NotImplementedError

    def _learn_features(
        self, X: Any, table: Table, kept: Array | None, earlier: Any, target: Array | None
    ) -> Features:
        if earlier is None:
            self._schema, features = learn_features(table, self.categorical_features, kept, target)
            self._learn_calendars(
                table.n_rows if kept is None else len(kept),
                target,
                lambda rows: host_rows(features.matrix, rows if kept is None else kept[rows]),
            )
            return add_calendars(self._schema, table, features)
        request = Request(self.categorical_features, self._schema, type(self).__name__)
        self._schema = learn_schema(request, partial(sketch_table, table, kept), target)
        return read_features(self._schema, X, request.owner)

    def _learn_calendars(
        self, n_rows: int, target: Array | None, take_rows: Callable[[Array], Array]
    ) -> None:
        """Add calendar features to a new schema. `take_rows` gives some kept rows on the host."""
        times = [at for at, column in self._schema.special.items() if column.kind == "time"]
        if not (times and self.calendar_features):
            return
        # A prediction that follows the calendar could not be monotonic in time.
        directions = directions_of(getattr(self, "monotonic_cst", None), self._schema)
        if times := [at for at in times if not directions[at]]:
            known = Target(n_rows, target, bool(self._n_classes))
            self._schema = with_calendars(self._schema, times, known, take_rows)

    def _describe_fit(self, device: str, kernels: str) -> None:
        self.device_, self.kernels_ = device, kernels
        self.n_features_in_ = len(self._schema.columns)
        if self._schema.has_text_names:
            self.feature_names_in_ = np.array(self._schema.names, object)

    @property
    @on_snapshot
    def is_categorical_(self) -> Array:
        """Whether each column was taken as unordered levels."""
        self._check_fitted()
        return np.isin(np.arange(self.n_features_in_), self._schema.categorical)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow, so it only raises.
            check_is_fitted(self)


class BaseTrees(ReadByOtherTools, TableEstimator):
    """An estimator whose model is one forest."""

    _forest: Forest
    _rounded: Rounded | None
    """None in a model that version 0.1.0 fitted."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_forest")

    def _drop_copies(self) -> None:
        self._forest.drop_copies()

    def _averaged_forest(self, forest: Forest) -> Forest:
        """The forest whose leaf values are averaged."""
        return forest

    def _learn_ranges(self, parts: list[Measures], n_rows: int, earlier: Any) -> None:
        """`parts` describe some partitions of the `n_rows` kept rows."""
        rounded, profiles = zip(*parts, strict=True)
        self._profile = pool_profiles(profiles, n_rows)
        if earlier is None or earlier._rounded is not None:
            self._rounded = pool_rounded([*rounded, earlier._rounded] if earlier else rounded)

    def _run(
        self,
        job: Callable[[Kernels, Forest, Array], Array],
        X: Any,
        deliver: Callable[[Backend, Array], Array] = Backend.put,
        kind: costs.Kind = PREDICTION,
        results_per_tree: int = 0,
        results_per_row: int = 0,
    ) -> Array:
        """Apply the forest to new rows. `deliver` takes the result to the caller's place.

        `results_per_tree` is for a job that keeps some numbers for each row in each tree, and
        `results_per_row` for one that keeps fewer than the forest has outputs.
        """
        self._check_fitted()
        forest, features = self._forest, read_features(self._schema, X, type(self).__name__)

        def work(kernels: Kernels) -> Array:
            matrix = put_matrix(kernels.backend, features.matrix)
            slow = is_slow_on_host(kernels, matrix.shape[0] * forest.n_trees)
            return deliver(
                features.input_backend, interruptibly(lambda: job(kernels, forest, matrix), slow)
            )

        n_results = results_per_row or results_per_tree * forest.n_trees
        return place_prediction(self, features, forest, kind, n_results).run(work)
