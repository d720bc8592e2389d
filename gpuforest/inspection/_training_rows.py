"""The rows that a forest was fitted on. It does not keep them, so the caller's are checked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from gpuforest._analysis.out_of_bag import BaggedRows, leaf_digest, were_grown_on
from gpuforest._arrays import Array
from gpuforest._estimators.calls import progress_bar
from gpuforest._estimators.costs import Kind
from gpuforest._estimators.ensemble import SampledTrees, TrainingRows
from gpuforest._estimators.fitted import check_model
from gpuforest._estimators.placement import Result, place_prediction
from gpuforest._estimators.survival_forest import RandomSurvivalForest
from gpuforest._kernels.contract import Kernels
from gpuforest._tables.features import Features, read_features
from gpuforest._tables.matrices import matrix_rows, put_matrix
from gpuforest._tables.targets import match_labels, read_numbers, read_target, read_weights
from gpuforest._training.planning import memory_budget
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report

OUT_OF_BAG = Kind("out-of-bag")

_ADVICE = "Out-of-bag results need the rows that were given to fit, in the same order."


def on_training_rows(
    analysis: Callable[[BaggedRows, Targets, Report], Result],
    model: Any,
    data: tuple[Any, Any, Any],
    verbose: bool | None,
    kind: Kind = OUT_OF_BAG,
    takes_auto: bool = False,
) -> Result:
    """Run an analysis of the rows that had some weight in the fit. `data` is X, y and weights."""
    X, y, sample_weight = data
    check_leaves_rows_out(model, takes_auto)
    if kind is OUT_OF_BAG and not (is_classifier(model) or is_regressor(model)):
        raise TypeError(
            f"This compares predictions with y, but {type(model).__name__} does not predict y."
        )
    features = read_features(model._schema, X, type(model).__name__)
    kept = rows_with_weight(model, features)
    targets = _read_targets(model, features, y, kept)
    if (weights := read_weights(sample_weight, features.matrix.shape[0])) is not None:
        targets = targets._replace(weights=weights[kept])
        if not weights[kept].any():
            raise ValueError("sample_weight is zero for every row that had a weight in the fit.")

    def work(kernels: Kernels) -> Result:
        bagged = with_bags(model, kernels, put_matrix(kernels.backend, features.matrix), kept)
        with progress_bar(model.n_estimators_, "tree", verbose) as advance:
            return analysis(bagged, targets, advance)

    return place_prediction(model, features, model._averaged_forest(model._forest), kind).run(work)


def check_leaves_rows_out(model: Any, takes_auto: bool = False) -> None:
    check_model(model, needs_target=True, takes_auto=takes_auto)
    if not isinstance(model, SampledTrees):
        raise TypeError(
            f"Out-of-bag results need a forest: {type(model).__name__} is grown on every row."
        )
    if len({record.rows.identity for record in model._fits}) > 1:
        raise ValueError(
            "Out-of-bag results need one training set with one set of groups, but this model's "
            "warm start saw several."
        )
    if all(record.recipe.sampler.takes_all for record in model._fits):
        raise ValueError(
            "No row is out of bag: each tree of this model took them all. Fit it with "
            "bootstrap=True, or with a max_samples that leaves rows out."
        )


def rows_with_weight(model: Any, features: Features) -> Array:
    rows, n_rows = model._fits[0].rows, features.matrix.shape[0]
    if n_rows != rows.n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows, but the training set had {rows.n_rows:,}. {_ADVICE}"
        )
    return rows.kept


def with_bags(model: Any, kernels: Kernels, matrix: Array, kept: Array) -> BaggedRows:
    bagged = BaggedRows(
        kernels=kernels,
        forest=model._averaged_forest(model._forest).at(kernels.backend),
        X=matrix if len(kept) == matrix.shape[0] else matrix_rows(matrix, kept),
        bags=model._bags(),
        budget=memory_budget(kernels, model.max_memory),
    )
    if not were_grown_on(
        bagged.forest,
        bagged.bags,
        lambda trees, bags: [leaf_digest(bagged._replace(forest=trees, bags=bags))],
    ):
        raise ValueError(f"X is not the training set: its rows reach other leaves. {_ADVICE}")
    return bagged


def _read_targets(model: Any, features: Features, y: Any, kept: Array) -> Targets:
    refusal = ValueError(f"y is not the target of the training set. {_ADVICE}")
    if isinstance(model, RandomSurvivalForest):
        y = model._codes(model._read_target(y, features.matrix.shape[0]))
    y = read_target(y, features.matrix.shape[0], warn_of_column=False)
    outputs = y.reshape(len(y), -1).T
    if len(outputs) != model.n_outputs_:
        raise refusal
    if model._n_classes:
        try:
            y = np.stack(list(map(match_labels, outputs, model._classes)), axis=1).reshape(y.shape)
        except ValueError:
            raise refusal from None
    values = read_numbers(y)
    if TrainingRows.of(values, kept).checksum != model._fits[0].rows.checksum:
        raise refusal
    return Targets(values[kept], None, model._n_classes)
