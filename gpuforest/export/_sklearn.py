"""A fitted model as its scikit-learn namesake."""

import copy
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._estimators.calls import on_snapshot
from gpuforest._model.tree_view import TreeView
from gpuforest.export import _level_runs, _sklearn_tree
from gpuforest.export._models import averaged_forest, check_sizes
from gpuforest.export._precision import rounding_problem
from gpuforest.export._sklearn_levels import (
    check_rewriting,
    level_counts,
    native_level_counts,
)

# An estimator, by the name of its class or of a base class, and what stands for it and its trees.
_NAMESAKES = {
    "DecisionTreeClassifier": (None, tree.DecisionTreeClassifier),
    "DecisionTreeRegressor": (None, tree.DecisionTreeRegressor),
    "ExtraTreesClassifier": (ensemble.ExtraTreesClassifier, tree.ExtraTreeClassifier),
    "ExtraTreesRegressor": (ensemble.ExtraTreesRegressor, tree.ExtraTreeRegressor),
    "IsolationForest": (ensemble.IsolationForest, tree.ExtraTreeRegressor),
    "RandomForestClassifier": (ensemble.RandomForestClassifier, tree.DecisionTreeClassifier),
    "RandomForestRegressor": (ensemble.RandomForestRegressor, tree.DecisionTreeRegressor),
    "BaggedTreesClassifier": (ensemble.RandomForestClassifier, tree.DecisionTreeClassifier),
    "BaggedTreesRegressor": (ensemble.RandomForestRegressor, tree.DecisionTreeRegressor),
}
_SHARED_PARAMETERS = (
    "bootstrap",
    "ccp_alpha",
    "class_weight",
    "contamination",
    "criterion",
    "max_depth",
    "max_features",
    "max_leaf_nodes",
    "max_samples",
    "min_impurity_decrease",
    "min_samples_leaf",
    "min_samples_split",
    "min_weight_fraction_leaf",
    "monotonic_cst",
    "random_state",
    "splitter",
)
_ENCODER = ("_preprocessor", "_categorical_encoder", "_categorical_counts")


@on_snapshot
def to_sklearn(model: Any, *, categories: str = "thresholds", allow_rounding: bool = False) -> Any:
    """A fitted scikit-learn estimator that predicts the same, and needs no gpuforest to run.

    It takes `encode(model, X)`. scikit-learn casts its input to float32, and every float32 row
    gets the same answer from each tree as in `model`.

    Parameters
    ----------
    model : fitted gpuforest estimator
    categories : "thresholds" or "native", default="thresholds"
        How to write splits on sets of levels. Every tool reads thresholds rightly, but a set may
        need several, with copies of the branches below, so nodes get new numbers and deep trees
        may be refused. "native" keeps the trees as they are, in scikit-learn 1.10 or later. It is
        for prediction only: shap 0.54, `plot_tree` and `export_text` misread it, with no error.
    allow_rounding : bool, default=False
        Export even if that cast would change the leaves of over 0.1% of rows like the training
        rows, as it does with coordinates or epoch seconds.

    Raises
    ------
    ValueError
        If the installed scikit-learn cannot express the model exactly. The message says why.
    """
    forest = averaged_forest(model, "scikit-learn")
    if categories not in ("thresholds", "native"):
        raise ValueError(f"categories must be 'thresholds' or 'native', not {categories!r}.")
    forest_kind, tree_kind = _namesakes(model)
    check_sizes(forest, "scikit-learn", n_copies=2)  # Its inner nodes hold values too.
    if not allow_rounding and (problem := rounding_problem(model)):
        raise ValueError(
            f"scikit-learn casts its input to float32, and {problem} Use to_onnx or to_treelite, "
            "subtract a typical value from the column before fitting, or accept the change with "
            "allow_rounding=True."
        )
    if categories == "native":
        n_levels = native_level_counts(model)
    else:
        check_rewriting(model)
        n_levels = np.full(model.n_features_in_, -1, np.intp)
    if forest_kind is None:
        return _with_encoder(_tree(model, tree_kind, n_levels, level_counts(model)), n_levels)
    exported = _unfitted(forest_kind, model).set_params(n_estimators=model._forest.n_trees)
    exported.estimators_ = _trees(model, tree_kind, n_levels)
    exported.estimator_ = tree_kind()
    if forest_kind is ensemble.IsolationForest:
        return _isolation_forest(model, exported, n_levels)
    _describe(exported, model, n_levels)
    return _with_encoder(exported, n_levels)


def _namesakes(model: Any) -> tuple[Any, Any]:
    for kind in type(model).__mro__:
        if kind.__name__ in _NAMESAKES:
            return _NAMESAKES[kind.__name__]
    raise ValueError(f"scikit-learn has no estimator that predicts as {type(model).__name__} does.")


def _unfitted(kind: Any, model: Any) -> Any:
    exported = kind()
    # Bagged trees have no `max_features`: every column is a candidate.
    shared = {"max_features": None} | model.get_params()
    names = set(_SHARED_PARAMETERS) & set(shared) & set(exported.get_params())
    exported.set_params(**{name: copy.deepcopy(shared[name]) for name in names})
    if "criterion" in names:
        exported.criterion = _known_criterion(exported.criterion)
    return exported


def _known_criterion(criterion: str) -> str:
    return "gini" if criterion == "misclassification" else criterion


def _trees(model: Any, kind: Any, n_levels: Array) -> list[Any]:
    votes = getattr(model, "voting", "soft") == "hard"
    counts = level_counts(model)
    trees = [_tree(each, kind, n_levels, counts, votes) for each in model.estimators_]
    for exported in trees if is_classifier(model) else []:
        # The trees of scikit-learn's forests predict a class's index, and not its label.
        indices = [np.arange(count, dtype=np.float64) for count in exported.tree_.n_classes]
        exported.classes_ = indices[0] if len(indices) == 1 else indices
    return trees


def _tree(model: Any, kind: Any, n_levels: Array, counts: Array, votes: bool = False) -> Any:
    """`counts` are the `level_counts` of the whole forest, for which its input is encoded."""
    exported = _unfitted(kind, model)
    # Not `tree_`, whose impurities may be by a criterion that the export does not name.
    exported.criterion = _known_criterion(model._fitted_criterion)
    view = TreeView(model._forest, model.n_features_in_, model._n_classes, exported.criterion)
    values = _votes(view) if votes else view.value
    if n_levels.max() < 0 and view.is_categorical.any():
        cuts = _level_runs.cuts_of(model._forest.at(HOST), view, counts)
        nodes = _level_runs.rewritten(view, values, cuts)
        exported.tree_ = _sklearn_tree.compiled_tree(view, nodes, nodes.value, n_levels)
    else:
        exported.tree_ = _sklearn_tree.compiled_tree(view, view, values, n_levels)
    exported.max_features_ = model.max_features_
    _describe(exported, model, n_levels)
    if not exported._support_missing_values(np.empty((1, 1))):
        exported.monotonic_cst = None  # Older versions would refuse NaN, even to predict.
    return exported


def _votes(view: TreeView) -> Array:
    """Leaves that give all to their best class, so that the mean over trees counts votes."""
    votes = view.value.argmax(axis=2)[:, :, None] == np.arange(view.max_n_classes)
    return np.where(view.children_left[:, None, None] < 0, votes, view.value)


def _describe(exported: Any, model: Any, n_levels: Array) -> None:
    exported.n_features_in_ = model.n_features_in_
    exported.n_outputs_ = model.n_outputs_
    if is_classifier(model):
        exported.classes_ = copy.deepcopy(model.classes_)
        exported.n_classes_ = copy.deepcopy(model.n_classes_)
    if _sklearn_tree.HAS_CATEGORIES:
        mask = n_levels >= 0 if n_levels.max() >= 0 else None
        exported.categorical_features = exported.is_categorical_ = mask
        vars(exported).update(dict.fromkeys(_ENCODER))


def _with_encoder(exported: Any, n_levels: Array) -> Any:
    """Teach the estimator that each level's number stands for itself, and others are missing."""
    if n_levels.max() >= 0:
        every_category = np.minimum(np.arange(n_levels.max())[:, None], n_levels - 1)
        exported._preprocess_X(every_category.astype(np.float32), reset=True)
    return exported


def _isolation_forest(model: Any, exported: Any, n_levels: Array) -> Any:
    if len({record.recipe.sampling.n_draws for record in model._rounds}) > 1:
        raise ValueError(
            "A warm start gave this model's trees samples of different sizes, and scikit-learn "
            "scores every tree against one size. Fit again with a single max_samples."
        )
    trees = exported.estimators_
    # The forest itself knows nothing of categories, so each tree encodes them.
    encoder = vars(_with_encoder(trees[0], n_levels))
    for each in trees:
        vars(each).update({name: encoder[name] for name in _ENCODER if name in encoder})
    exported.n_features_in_ = exported._max_features = model.n_features_in_
    exported.estimators_features_ = [np.arange(model.n_features_in_)] * len(trees)
    exported.max_samples_ = exported._max_samples = model.max_samples_
    exported.offset_ = model.offset_
    exported._decision_path_lengths = tuple(each.tree_.compute_node_depths() for each in trees)
    # scikit-learn adds these to a leaf's depth, which counts the root as 1, and takes 1 away.
    exported._average_path_length_per_tree = tuple(
        each.tree_.value[:, 0, 0] - (each.tree_.compute_node_depths() - 1) for each in trees
    )
    return exported
