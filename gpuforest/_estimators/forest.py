"""Forests that learn a target: each tree draws its rows, and the rest can score it."""

import functools
from typing import Any, ClassVar

import numpy as np

from gpuforest._analysis.stopping import EARLY_TREES, MOST_TREES, trees_needed
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, check_room
from gpuforest._estimators import oob_scores
from gpuforest._estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuforest._estimators.ensemble import Ensemble, FitRecord, TrainingRows
from gpuforest._estimators.recipes import make_recipe, make_sampler
from gpuforest._estimators.report import Section
from gpuforest._estimators.summary import out_of_bag_section
from gpuforest._estimators.supervised import Supervised, TrainingSet
from gpuforest._estimators.tasks import Classifier, Regressor, shaped_like_y
from gpuforest._model.forest import Forest, each_output
from gpuforest._prediction import tree_classes, tree_means
from gpuforest._rules.draws import tree_seeds
from gpuforest._training.samplers import Sampler


class BaseForest(Supervised, Ensemble):
    _attributes = """
    oob_score_ : float
        With `oob_score`: the score over the rows that have an out-of-bag prediction and a weight.
    oob_metric_ : str
        With `oob_score`: what that score is, such as "accuracy" or "f1 of class 'late'".
    """
    _random_splits: ClassVar[bool] = False

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any) -> None:
        seeds = self._new_seeds(earlier)
        data = self._read_training_set(X, y, sample_weight, groups, earlier)
        recipe = make_recipe(self, seeds, self._sampler(data), data.targets)
        record = FitRecord(recipe, TrainingRows.of(data.values, data.kept, data.groups))
        if self.oob_score:
            self._check_scorable()
        data.executor.prepare(recipe, data.targets)
        if self.oob_score or self.n_estimators == "auto":
            self._check_bags("oob_score" if self.oob_score else "n_estimators='auto'", data, record)
        if len(seeds):
            self._grow(data.executor, data.targets, record)
        if self.n_estimators == "auto":
            self._grow_until_stable(data, record)
        if self.oob_score:
            predictions = self._oob_predictions(data)
            scored = oob_scores.scored_rows(predictions, data.sample_weight)
            self.oob_metric_ = oob_scores.metric_name(self.oob_score, vars(self).get("classes_"))
            self._keep_oob(predictions, data.values, scored)
        self._after_growing(data, 0 if earlier is None else len(earlier))
        data.executor.describe_fit()

    def _own_sections(self) -> list[Section]:
        return [out_of_bag_section(self)]

    def _sampler(self, data: TrainingSet) -> Sampler:
        n_rows = len(data.targets.values)
        return make_sampler(self.max_samples, bool(self.bootstrap), n_rows, data.groups)

    def _after_growing(self, data: TrainingSet, n_earlier_trees: int) -> None:
        """Learn whatever else needs both the trees and the training rows."""

    def _grow_until_stable(self, data: TrainingSet, record: FitRecord) -> None:
        kept = slice(None) if data.kept is None else data.kept
        early = self._oob_predictions(data, EARLY_TREES)[kept]
        while (n_trees := len(self)) < MOST_TREES:
            latest = self._oob_predictions(data)[kept]
            n_needed = trees_needed(early, latest, n_trees, data.targets, record.recipe.sampler)
            if n_needed <= n_trees:
                break
            recipe = record.recipe._replace(seeds=tree_seeds(self._seed, n_needed)[n_trees:])
            self._grow(data.executor, data.targets, FitRecord(recipe, record.rows))

    def _check_scorable(self) -> None:
        """Refuse a target that `oob_score` cannot score."""

    def _check_bags(self, setting: str, data: TrainingSet, new: FitRecord) -> None:
        rows = new.rows
        if new.recipe.sampler.takes_all:
            raise ValueError(
                "Out of bag estimation only available if bootstrap=True, or with a max_samples "
                f"that leaves rows out; {setting} needs it."
            )
        width = int(np.sum(data.targets.n_classes)) or self.n_outputs_
        check_room(HOST, rows.n_rows, width, f"The out-of-bag results for {setting}", n_copies=3)
        if not self._fits:
            return
        if any(record.rows.checksum != rows.checksum for record in self._fits):
            changed = "y, or which rows have no weight,"
        elif any(record.rows.identity != rows.identity for record in self._fits):
            changed = "groups"
        elif not data.executor.was_trained_on(self._forest, self._bags()):
            changed = "X"
        else:
            return
        raise ValueError(
            f"{setting} needs the same rows and groups in every fit of a warm start, but {changed} "
            "has changed. There is no telling which of these rows the earlier trees saw."
        )

    def _oob_predictions(self, data: TrainingSet, n_trees: int | None = None) -> Array:
        """From all the trees, or from the first `n_trees`."""
        stop = n_trees or len(self)
        bags = [
            own.part(0, stop - own.trees.start) for own in self._bags() if own.trees.start < stop
        ]
        return data.executor.oob_predictions(self._averaged_forest(self._forest), bags)

    def _keep_oob(self, predictions: Array, values: Array, scored: Array) -> None:
        """Set the out-of-bag attributes. `scored` marks the rows that count in the score."""
        raise NotImplementedError


class ForestClassifier(Classifier, BaseForest):
    _attributes = """
    oob_decision_function_ : ndarray of shape (rows, classes) or (rows, classes, outputs)
        With `oob_score`: each row's class probabilities out of bag, or NaN if every tree drew it.
    """
    _tree_class = DecisionTreeClassifier
    estimator = DecisionTreeClassifier()  # As in scikit-learn, for code that reads the trees' kind.

    def _averaged_forest(self, forest: Forest) -> Forest:
        return forest.as_votes(self._n_classes) if self.voting == "hard" else forest

    def _check_scorable(self) -> None:
        if self.n_outputs_ > 1 and max(self.n_classes_) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                "outputs, each may have two classes at most."
            )

    def _keep_oob(self, predictions: Array, values: Array, scored: Array) -> None:
        if self.n_outputs_ > 1:
            outputs = each_output(predictions, self._n_classes)
            padded = [np.hstack([each, 0.0 * each])[:, :2] for each in outputs]  # If one class.
            predictions = np.stack(padded, axis=2)
        self.oob_decision_function_ = predictions
        index, proba = values[scored].astype(np.int64), predictions[scored]
        self.oob_score_ = oob_scores.class_score(self.oob_score, self.classes_, index, proba)

    def predict_trees(self, X: Any) -> Array:
        """The class that each tree predicts, as (rows, trees) or (rows, trees, outputs)."""
        self._check_fitted()
        job = functools.partial(tree_classes, n_classes=self._n_classes)
        return self._run(job, X, self._labels, results_per_tree=1)


class ForestRegressor(Regressor, BaseForest):
    _attributes = """
    oob_prediction_ : ndarray of shape (rows,) or (rows, outputs)
        With `oob_score`: each row's prediction out of bag, or NaN if every tree drew it.
    """
    _tree_class = DecisionTreeRegressor
    estimator = DecisionTreeRegressor()

    def _keep_oob(self, predictions: Array, values: Array, scored: Array) -> None:
        self.oob_prediction_ = shaped_like_y(HOST, predictions)
        predicted = self.oob_prediction_[scored]
        self.oob_score_ = oob_scores.regression_score(self.oob_score, values[scored], predicted)

    def predict_trees(self, X: Any) -> Array:
        """Each tree's own prediction, as (rows, trees) or (rows, trees, outputs)."""
        return self._run(tree_means, X, shaped_like_y, results_per_tree=1)
