"""A fitted model as its scikit-learn namesake."""

import copy
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.ensemble._iforest import _average_path_length

from gpuforest._arrays import Array
from gpuforest._arrays.place import HOST
from gpuforest._model.tree_view import TreeView
from gpuforest.export import _sklearn_tree
from gpuforest.export._models import check_model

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


def to_sklearn(model: Any) -> Any:
    """A fitted scikit-learn estimator with the same trees, which needs no gpuforest to run.

    It takes `encode(model, X)`. scikit-learn casts its input to float32, and every float32 row
    reaches the same leaves, under the same numbers, as in `model`.

    shap 0.54 misreads scikit-learn's splits on categories, and gives no error. To use it, fit with
    `categorical_features=None`.

    Raises
    ------
    ValueError
        If the installed scikit-learn cannot express the model exactly. The message says why.
    """
    check_model(model)
    forest_kind, tree_kind = _namesakes(model)
    _check_sums(model)
    n_levels = _level_counts(model)
    if forest_kind is None:
        return _with_encoder(_tree(model, tree_kind, n_levels), n_levels)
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


def _check_sums(model: Any) -> None:
    forest = model._forest.at(HOST)
    largest = float(np.abs(forest.answers.values).max(initial=0.0)) * forest.units.target
    if largest * forest.n_trees == np.inf:
        raise ValueError(
            f"scikit-learn adds up the trees' predictions, and {forest.n_trees} values as large "
            f"as {largest:.3g} would overflow. Fit on smaller targets."
        )


def _level_counts(model: Any) -> Array:
    """The number of levels of each column with a split on categories, and -1 for the others."""
    schema, column = model._schema, model._forest.at(HOST).routes.column
    n_levels = np.full(len(schema.columns), -1, np.intp)
    for at in np.unique(~column[column < 0]).tolist():
        n_levels[at] = len(schema.columns[at].levels)
        if not _sklearn_tree.HAS_CATEGORIES:
            reason = f"the trees of scikit-learn {sklearn.__version__} have none (1.10 adds them)"
        elif n_levels[at] > _sklearn_tree.MOST_LEVELS:
            reason = (
                f"scikit-learn's hold at most {_sklearn_tree.MOST_LEVELS} levels, where this "
                f"column has {n_levels[at]}"
            )
        else:
            continue
        raise ValueError(
            f"The model has categorical splits on column "
            f"{at if schema.names is None else schema.names[at]!r}, and {reason}. To export, fit "
            "with categorical_features=None, which orders the levels, or encode them as numbers."
        )
    return n_levels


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
    trees = [_tree(each, kind, n_levels, votes) for each in model.estimators_]
    for exported in trees if is_classifier(model) else []:
        # The trees of scikit-learn's forests predict a class's index, and not its label.
        indices = [np.arange(count, dtype=np.float64) for count in exported.tree_.n_classes]
        exported.classes_ = indices[0] if len(indices) == 1 else indices
    return trees


def _tree(model: Any, kind: Any, n_levels: Array, votes: bool = False) -> Any:
    exported = _unfitted(kind, model)
    # Not `tree_`, whose impurities may be by a criterion that the export does not name.
    exported.criterion = _known_criterion(model._fitted_criterion)
    view = TreeView(model._forest, 0, model.n_features_in_, model._n_classes, exported.criterion)
    values = _votes(view) if votes else view.value
    exported.tree_ = _sklearn_tree.compiled_tree(view, values, n_levels)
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
        every_level = np.minimum(np.arange(n_levels.max())[:, None], n_levels - 1)
        exported._preprocess_X(every_level.astype(np.float32), reset=True)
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
    exported._average_path_length_per_tree = tuple(
        _average_path_length(each.tree_.n_node_samples) for each in trees
    )
    return exported
