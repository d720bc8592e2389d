"""Forests that learn a target: each tree draws its rows, and the others can score it."""

import functools
import zlib
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpuforest._analysis.stopping import EARLY_TREES, MOST_TREES, Evidence, trees_needed
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, check_room
from gpuforest._estimators import oob_scores
from gpuforest._estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuforest._estimators.ensemble import Ensemble, Round
from gpuforest._estimators.progress import progress_bar
from gpuforest._estimators.recipes import make_recipe, make_sampling
from gpuforest._estimators.supervised import Supervised, TrainingSet
from gpuforest._estimators.tasks import Classifier, Regressor, shaped_like_y
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.forest import Forest, each_output
from gpuforest._prediction import tree_classes, tree_means
from gpuforest._rules.draws import tree_seeds
from gpuforest._training.bootstrap import draw_counts
from gpuforest._training.recipe import Recipe, Sampling


class Rows(NamedTuple):
    """Enough of a training set to number its rows, and to tell it from another."""

    n_rows: int
    weightless: Array
    checksum: int
    """Of the targets, and of which rows have no weight."""
    groups_checksum: int = -1
    """-1 without groups."""

    @classmethod
    def of(cls, data: TrainingSet) -> "Rows":
        rows = cls.with_targets(data.values, data.kept)
        if data.groups is None:
            return rows
        checksum = zlib.crc32(data.groups.of_weightless.data, zlib.crc32(data.groups.of_row.data))
        return rows._replace(groups_checksum=checksum)

    @property
    def identity(self) -> tuple[int, int]:
        """It leaves out X, which the trees' leaves can check."""
        return self.checksum, self.groups_checksum

    @classmethod
    def with_targets(cls, values: Array, kept: Array | None) -> "Rows":
        n_rows, weightless = len(values), np.empty(0, np.int64)
        if kept is not None:
            weightless = np.delete(np.arange(n_rows), kept)
        targets = zlib.crc32(np.ascontiguousarray(values).data)
        return cls(n_rows, weightless, zlib.crc32(weightless.tobytes(), targets))


class BaseForest(Supervised, Ensemble):
    _attributes = """
    oob_score_ : float
        With `oob_score`: the score over the rows that have an out-of-bag answer and a weight.
    """
    _random_splits: ClassVar[bool] = False

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any) -> None:
        seeds = self._new_seeds(earlier)
        data = self._read_training_set(X, y, sample_weight, groups, earlier)
        n_rows = len(data.targets.values)
        sampling = make_sampling(self.max_samples, bool(self.bootstrap), n_rows, data.groups)
        recipe, rows = make_recipe(self, seeds, sampling, data.targets), Rows.of(data)
        if self.oob_score:
            self._check_scorable()
        data.executor.prepare(recipe.for_planning(), data.targets)
        if self.oob_score or self.n_estimators == "auto":
            setting = "oob_score" if self.oob_score else "n_estimators='auto'"
            self._check_bags(setting, data, sampling, rows)
        if len(seeds):
            self._grow(data, recipe, rows)
        if self.n_estimators == "auto":
            self._grow_until_stable(data, recipe, rows)
        if self.oob_score:
            self._score_out_of_bag(data)
        data.executor.describe_fit()

    def _grow(self, data: TrainingSet, recipe: Recipe, rows: Rows) -> None:
        with progress_bar(len(recipe.seeds), "tree", bool(self.verbose)) as advance:
            forest = data.executor.grow(data.targets, recipe, advance)
        self._add_trees(forest, Round(recipe, self.criterion, rows))

    def _grow_until_stable(self, data: TrainingSet, recipe: Recipe, rows: Rows) -> None:
        kept = slice(None) if data.kept is None else data.kept
        first_trees = Forest.join(map(self._forest.tree, range(EARLY_TREES)))
        early = self._oob_predictions(data, first_trees)[kept]
        while (n_trees := self._forest.n_trees) < MOST_TREES:
            latest = self._oob_predictions(data, self._forest)[kept]
            evidence = Evidence(early, latest, n_trees, self._forest.units.target)
            if (n_needed := trees_needed(evidence, data.targets, recipe.sampling)) <= n_trees:
                break
            self._grow(
                data, recipe._replace(seeds=tree_seeds(self._seed, n_needed)[n_trees:]), rows
            )

    def _rows_drawn(self, record: Round, seed: Array) -> Array:
        kept = np.delete(np.arange(record.rows.n_rows), record.rows.weightless)
        counts = draw_counts(PortableKernels(HOST, 1), seed, len(kept), record.recipe.sampling)
        return kept.repeat(counts[0])

    def _check_scorable(self) -> None:
        """Refuse a target that `oob_score` cannot score."""

    def _check_bags(self, setting: str, data: TrainingSet, sampling: Sampling, rows: Rows) -> None:
        if sampling.takes_all(len(data.targets.values)):
            raise ValueError(
                "Out of bag estimation only available if bootstrap=True, or with a max_samples "
                f"that leaves rows out; {setting} needs it."
            )
        width = int(np.sum(data.targets.n_classes)) or self.n_outputs_
        check_room(HOST, rows.n_rows, width, f"The out-of-bag results for {setting}", n_copies=3)
        if not self._rounds:
            return
        if any(record.rows.checksum != rows.checksum for record in self._rounds):
            changed = "y, or which rows have no weight,"
        elif any(record.rows.identity != rows.identity for record in self._rounds):
            changed = "groups"
        elif not data.executor.fills_leaves(self._forest, self._bags(len(self))):
            changed = "X"
        else:
            return
        raise ValueError(
            f"{setting} needs the same rows and groups in every fit of a warm start, but {changed} "
            "has changed. There is no telling which of these rows the earlier trees saw."
        )

    def _oob_predictions(self, data: TrainingSet, forest: Forest) -> Array:
        """Of this model's forest, or of its first trees."""
        return data.executor.oob_predictions(
            self._averaged_forest(forest), self._bags(forest.n_trees)
        )

    def _bags(self, n_trees: int) -> list[tuple[Array, Sampling]]:
        """The seeds and the sampling of the first trees, fit by fit."""
        bags = []
        for record in self._rounds:
            if len(seeds := record.recipe.seeds[:n_trees]):
                bags.append((seeds, record.recipe.sampling))
                n_trees -= len(seeds)
        return bags

    def _score_out_of_bag(self, data: TrainingSet) -> None:
        answers = self._oob_predictions(data, self._forest)
        self._keep_oob(answers, data.values, oob_scores.scored_rows(answers, data.sample_weight))

    def _keep_oob(self, answers: Array, values: Array, scored: Array) -> None:
        """Set the out-of-bag attributes. `scored` marks the rows that count in the score."""
        raise NotImplementedError


class ForestClassifier(Classifier, BaseForest):
    _attributes = """
    oob_decision_function_ : ndarray of shape (rows, classes) or (rows, classes, outputs)
        With `oob_score`: each row's class shares out of bag, or NaN if every tree drew it.
    """
    _tree_class = DecisionTreeClassifier

    def _averaged_forest(self, forest: Forest) -> Forest:
        return forest.as_votes(self._n_classes) if self.voting == "hard" else forest

    def _check_scorable(self) -> None:
        if self.n_outputs_ > 1 and max(self.n_classes_) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                "outputs, each may have two classes at most."
            )

    def _keep_oob(self, answers: Array, values: Array, scored: Array) -> None:
        score: Any = oob_scores.class_score
        if self.n_outputs_ > 1:
            outputs = each_output(answers, self._n_classes)
            padded = [np.hstack([each, 0.0 * each])[:, :2] for each in outputs]  # If one class.
            answers, score = np.stack(padded, axis=2), oob_scores.multilabel_score
        self.oob_decision_function_ = answers
        index = values[scored].astype(np.int64)
        self.oob_score_ = score(self.oob_score, self.classes_, index, answers[scored])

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

    def _keep_oob(self, answers: Array, values: Array, scored: Array) -> None:
        self.oob_prediction_ = shaped_like_y(HOST, answers)
        predicted = self.oob_prediction_[scored]
        self.oob_score_ = oob_scores.regression_score(self.oob_score, values[scored], predicted)

    def predict_trees(self, X: Any) -> Array:
        """Each tree's own prediction, as (rows, trees) or (rows, trees, outputs)."""
        return self._run(tree_means, X, shaped_like_y, results_per_tree=1)
