"""Which columns a model relies on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gpuforest._analysis.importances import importances_by_tree
from gpuforest._analysis.out_of_bag import BaggedRows
from gpuforest._analysis.permutation import Question, permutation_importances
from gpuforest._analysis.shuffling import loss_increases, rows_to_shuffle
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._auto import analyses
from gpuforest._auto.problem import Folds
from gpuforest._estimators.auto_forest import AutoForest
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.causal_forest import CausalForest
from gpuforest._estimators.costs import Kind
from gpuforest._estimators.fitted import check_model
from gpuforest._estimators.recipes import seed_from
from gpuforest._estimators.survival_forest import RandomSurvivalForest
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report
from gpuforest.inspection._common import data_frame, positions_of
from gpuforest.inspection._training_rows import check_leaves_rows_out, on_training_rows

_CLASS_LOSSES = {"error_rate": "Increase in error rate", "brier": "Increase in Brier score"}
_NUMBER_LOSSES = {"squared_error": "Increase in mean squared error"}


@dataclass(frozen=True, eq=False)
class Importances:
    """How much each column, or group of columns, matters.

    Attributes
    ----------
    feature_names : ndarray of str, of shape (features,)
    importances_mean, importances_std : ndarray of shape (features,)
        The mean and the standard deviation over the trees.
    importances : ndarray of shape (features, trees)
    measure : str
        What the numbers are, as an axis label.
    """

    _COLUMNS: ClassVar[tuple[str, ...]] = ("importances_mean", "importances_std", "std_error")

    feature_names: NDArray[np.object_]
    importances_mean: NDArray[np.float64]
    importances_std: NDArray[np.float64]
    importances: NDArray[np.float64]
    measure: str

    @property
    def std_error(self) -> NDArray[np.float64]:
        """The standard error of `importances_mean` over the trees. It is NaN for a single tree."""
        n_trees = int(self._is_counted().sum())
        return self.importances_std / np.sqrt(n_trees - 1 if n_trees > 1 else np.nan)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each feature, in the order of `feature_names`."""
        columns = {name: getattr(self, name) for name in self._COLUMNS}
        return data_frame(columns, self.feature_names, "feature")

    def _is_counted(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.importances[0])


@dataclass(frozen=True, eq=False)
class ImpurityImportances(Importances):
    """The fields of `Importances`, and one more.

    Attributes
    ----------
    split_counts : ndarray of int, of shape (features,)
        The splits on each column, in all the trees together.
    """

    _COLUMNS = (*Importances._COLUMNS, "split_counts")

    split_counts: NDArray[np.int64]

    def _is_counted(self) -> Array:
        return self.importances.any(axis=0) | ~self.importances.any()


@on_snapshot
def impurity_importance(model: Any) -> ImpurityImportances:
    """Each column's fraction of the decrease in impurity (MDI), tree by tree.

    It needs no data, but it also credits splits that fit noise, and so favours columns with many
    distinct values. `oob_permutation_importance` does not.

    Parameters
    ----------
    model : fitted classifier or regressor

    Returns
    -------
    ImpurityImportances
        Its mean is `model.feature_importances_`. A tree that lowers no impurity has zeros, and is
        left out of the mean and the standard deviation.
    """
    check_model(model, needs_target=True)
    fractions, split_counts = importances_by_tree(
        model._forest_for_importances(), model._schema.sources
    )
    counted = fractions[:, fractions.any(axis=0)] if fractions.any() else fractions
    return ImpurityImportances(
        feature_names=model._schema.labels,
        importances_mean=counted.mean(axis=1),
        importances_std=counted.std(axis=1),
        importances=fractions,
        measure="Mean decrease in impurity",
        split_counts=split_counts,
    )


@on_snapshot
def oob_permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Mapping[Any, Any] | Iterable[Any] | None = None,
    loss: str = "auto",
    sample_weight: Any = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool | None = None,
) -> Importances:
    """How much each tree's loss on its out-of-bag rows rises when a column is shuffled among them.

    Parameters
    ----------
    model : fitted forest whose trees left rows out
        For an auto, survival or causal forest, the loss is that of the whole model's out-of-bag
        predictions on up to 10,000 rows. The result then has a value for each of several shuffles
        instead of each tree.
    X, y
        The training set, as it was given to `fit`. Other rows are refused.
    groups : dict from names to lists of columns, or list of such lists, default=None
        Columns, by name or position, that are shuffled together. The result has one entry for each
        group, and groups may overlap. With None, each column is a group.
    loss : 'auto', 'error_rate', 'brier' or 'squared_error', default='auto'
        'auto' is the error rate for a classifier. It is averaged over the outputs. A survival
        forest's only loss is 1 less Harrell's C, and a causal forest's is the R-loss.
    sample_weight : array of shape (rows,), default=None
        Weights the loss. Rows that had no weight in the fit never count.
    random_state : int, RandomState or None, default=0
        One seed gives one result, on every device and with any number of threads.
    verbose : bool or None, default=None
        Whether to show a progress bar. With None, it appears after five seconds.

    Returns
    -------
    Importances
        A tree with fewer than two rows to shuffle has NaN, and is left out of the mean and the
        standard deviation.
    """
    check_leaves_rows_out(model, takes_auto=True)
    losses = _CLASS_LOSSES if model._n_classes else _NUMBER_LOSSES
    if has_own_loss := isinstance(model, RandomSurvivalForest | CausalForest):
        losses = {"auto": model._loss_measure}
    if loss not in (options := sorted({"auto", *losses})):
        raise ValueError(f"loss must be one of {options} for {type(model).__name__}. Got {loss!r}.")
    loss = next(iter(losses)) if loss == "auto" else loss
    names, columns = _read_groups(model, groups)
    calendars = {at: model._schema.calendar_of(at) for at, _ in model._schema.calendar}
    columns = [[*own, *(each for at in own for each in calendars.get(at, ()))] for own in columns]
    question = Question(columns, loss == "error_rate", seed_from(random_state))

    def analysis(bagged: BaggedRows, targets: Targets, advance: Report) -> Array:
        if isinstance(model, AutoForest):
            folds = Folds.of(targets, model._fits[0].recipe.sampler.groups, model._seed)
            return analyses.permutation_importances(
                bagged, model._blend, folds, targets, question, advance
            )
        if has_own_loss:
            return _own_loss_increases(model, bagged, targets, question, advance)
        if question.of_votes:
            bagged = bagged._replace(forest=bagged.forest.as_votes(targets.n_classes))
        return permutation_importances(bagged, targets, question, advance)

    data = X, y, sample_weight
    importances = on_training_rows(
        analysis, model, data, verbose, Kind("permutation"), takes_auto=True
    )
    counted = importances[:, ~np.isnan(importances[0])]
    if not counted.size:
        raise ValueError("No tree left out two rows, so there is nothing to shuffle.")
    unit = model._forest.units.target  # Scaled first, since squaring a squared error can overflow.
    spread = (counted / unit / unit).std(axis=1) * unit * unit
    return Importances(names, counted.mean(axis=1), spread, importances, losses[loss])


def _own_loss_increases(
    model: Any, bagged: BaggedRows, targets: Targets, question: Question, advance: Report
) -> Array:
    rows = rows_to_shuffle(np.arange(len(targets.values)), targets.weights, question.seed)

    def loss(_: Array, predictions: Array) -> float:
        is_scored = ~np.isnan(predictions[:, 0])
        scored = rows[is_scored]
        return model._oob_loss(predictions[is_scored], targets.of_rows(scored), scored)

    used = set(np.unique(model._forest.at(HOST).routes.feature).tolist())
    return loss_increases(bagged, rows, loss, used, question, advance)


def _read_groups(model: Any, groups: Any) -> tuple[Array, list[list[int]]]:
    """Each group's name, and the positions of its columns."""
    names = model._schema.labels
    if groups is None:
        return names, [[at] for at in range(len(names))]
    if not _is_list(groups):
        raise TypeError(f"groups must be a dict or a list of lists of columns. Got {groups!r}.")
    # Where a frame's own names are integers, an integer is a name and not a position.
    has_integer_names = any(isinstance(name, Integral) for name in model._schema.names or ())

    def positions(group: Any) -> list[int]:
        members = group if _is_list(group) else [group]
        return positions_of(map(str, members) if has_integer_names else members, model._schema)

    columns = list(map(positions, groups.values() if isinstance(groups, Mapping) else groups))
    if not columns or not all(columns):
        raise ValueError("groups needs at least one group, and each needs at least one column.")
    if isinstance(groups, Mapping):
        return np.array([str(name) for name in groups], object), columns
    return np.array([" + ".join(names[group]) for group in columns], object), columns


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)
