"""A fitted model as its scikit-learn counterpart."""

import copy
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.other_tools import counterpart_names
from gpuforest._estimators.recipes import directions_of, encoded_count
from gpuforest._model.tree_view import TreeView
from gpuforest._rules.criteria import CRITERIA
from gpuforest.export import _category_runs, _sklearn_tree
from gpuforest.export._models import averaged_forest, check_sizes, rounding_problem

# An export takes the model's other parameters, where scikit-learn has them too.
_NOT_COPIED = {"categorical_features", "n_jobs", "oob_score", "verbose", "warm_start"}
_ENCODER = ("_preprocessor", "_categorical_encoder", "_categorical_counts")


@on_snapshot
def to_sklearn(model: Any, *, categories: str = "thresholds", allow_rounding: bool = False) -> Any:
    """A fitted scikit-learn estimator that predicts the same, and needs no gpuforest to run.

    It takes `encode(model, X)`. scikit-learn casts its input to float32, and every float32 row
    gets the same prediction from each tree as in `model`.

    Parameters
    ----------
    model : fitted gpuforest estimator
    categories : "thresholds" or "native", default="thresholds"
        How to write categorical splits. Every tool reads thresholds correctly, but a set may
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
    forest_kind, tree_kind = _counterparts(model)
    check_sizes(forest, "scikit-learn", n_copies=2)  # Its inner nodes hold values too.
    if not allow_rounding and (problem := rounding_problem(model)):
        raise ValueError(
            f"scikit-learn casts its input to float32, and {problem} Use to_onnx or to_treelite, "
            "subtract a typical value from the column before fitting, or accept the change with "
            "allow_rounding=True."
        )
    if categories == "native":
        n_codes = _sklearn_tree.native_code_counts(model)
    else:
        _sklearn_tree.check_rewriting(model)
        n_codes = np.full(model._schema.n_encoded, -1, np.intp)
    counts = _sklearn_tree.code_counts(model)
    if forest_kind is None:
        return _with_encoder(_tree(model, tree_kind, n_codes, counts), n_codes)
    exported = _unfitted(forest_kind, model).set_params(n_estimators=model._forest.n_trees)
    exported.estimators_ = _trees(model, tree_kind, n_codes, counts)
    exported.estimator_ = tree_kind()
    if forest_kind is ensemble.IsolationForest:
        return _isolation_forest(model, exported, n_codes)
    _copy_attributes(exported, model, n_codes)
    return _with_encoder(exported, n_codes)


def _counterparts(model: Any) -> tuple[Any, Any]:
    if names := counterpart_names(model):
        return getattr(ensemble, names[0], None), getattr(tree, names[1])
    raise ValueError(f"scikit-learn has no estimator that predicts as {type(model).__name__} does.")


def _unfitted(kind: Any, model: Any) -> Any:
    exported = kind()
    # Bagged trees have no `max_features`: every column is a candidate.
    shared = {"max_features": None} | model.get_params()
    names = set(shared) & set(exported.get_params()) - _NOT_COPIED
    exported.set_params(**{name: copy.deepcopy(shared[name]) for name in names})
    if model._schema.calendar:  # These two settings must describe the encoded columns.
        if "max_features" in names:
            exported.max_features = encoded_count(shared["max_features"], model._schema)
        if "monotonic_cst" in names and model.monotonic_cst is not None:
            directions = directions_of(model.monotonic_cst, model._schema)
            exported.monotonic_cst = [*directions, *[0] * len(model._schema.calendar)]
    if "criterion" in names:
        exported.criterion = _known_criterion(exported.criterion)
    return exported


def _known_criterion(criterion: str) -> str:
    return CRITERIA[criterion].sklearn_stand_in or criterion


def _trees(model: Any, kind: Any, n_codes: Array, counts: Array) -> list[Any]:
    votes = getattr(model, "voting", "soft") == "hard"
    trees = [_tree(each, kind, n_codes, counts, votes) for each in model.estimators_]
    for exported in trees if is_classifier(model) else []:
        # The trees of scikit-learn's forests predict a class's index, and not its label.
        indices = [np.arange(count, dtype=np.float64) for count in exported.tree_.n_classes]
        exported.classes_ = indices[0] if len(indices) == 1 else indices
    return trees


def _tree(model: Any, kind: Any, n_codes: Array, counts: Array, votes: bool = False) -> Any:
    """`counts` are the `code_counts` of the whole forest, for which its input is encoded."""
    exported = _unfitted(kind, model)
    # Not `tree_`, whose impurities may be by a criterion that the export does not name.
    exported.criterion = _known_criterion(model._fitted_criterion)
    view = TreeView(model._forest, model._schema.n_encoded, model._n_classes, exported.criterion)
    nodes: Any = view
    values = _votes(view) if votes else view.value
    if n_codes.max() < 0 and view.is_categorical.any():
        runs = _category_runs.run_ends(model._forest.at(HOST), view, counts)
        nodes = _category_runs.rewritten(view, values, runs)
        values = nodes.value
    exported.tree_ = _sklearn_tree.compiled_tree(view, nodes, values, n_codes)
    exported.max_features_ = encoded_count(model.max_features_, model._schema)
    _copy_attributes(exported, model, n_codes)
    if not exported._support_missing_values(np.empty((1, 1))):
        exported.monotonic_cst = None  # Older versions would refuse NaN, even to predict.
    return exported


def _votes(view: TreeView) -> Array:
    """Node values with each leaf wholly for its best class, so that a mean counts votes."""
    votes = view.value.argmax(axis=2)[:, :, None] == np.arange(view.max_n_classes)
    return np.where(view.children_left[:, None, None] < 0, votes, view.value)


def _copy_attributes(exported: Any, model: Any, n_codes: Array) -> None:
    exported.n_features_in_ = model._schema.n_encoded
    exported.n_outputs_ = model.n_outputs_
    if is_classifier(model):
        exported.classes_ = copy.deepcopy(model.classes_)
        exported.n_classes_ = copy.deepcopy(model.n_classes_)
    if _sklearn_tree.HAS_CATEGORIES:
        mask = n_codes >= 0 if n_codes.max() >= 0 else None
        exported.categorical_features = exported.is_categorical_ = mask
        vars(exported).update(dict.fromkeys(_ENCODER))


def _with_encoder(exported: Any, n_codes: Array) -> Any:
    """Fit the export's encoder, so that each code stands for itself and others are missing."""
    if n_codes.max() >= 0:
        every_category = np.minimum(np.arange(n_codes.max())[:, None], n_codes - 1)
        exported._preprocess_X(every_category.astype(np.float32), reset=True)
    return exported


def _isolation_forest(model: Any, exported: Any, n_codes: Array) -> Any:
    if len({record.recipe.sampler.n_draws for record in model._fits}) > 1:
        raise ValueError(
            "A warm start gave this model's trees samples of different sizes, and scikit-learn "
            "scores every tree against one size. Fit again with a single max_samples."
        )
    trees = exported.estimators_
    # The forest itself knows nothing of categories, so each tree encodes them.
    encoder = vars(_with_encoder(trees[0], n_codes))
    for each in trees:
        vars(each).update({name: encoder[name] for name in _ENCODER if name in encoder})
    exported.n_features_in_ = exported._max_features = model._schema.n_encoded
    exported.estimators_features_ = [np.arange(model._schema.n_encoded)] * len(trees)
    exported.max_samples_ = exported._max_samples = model.max_samples_
    exported.offset_ = model.offset_
    exported._decision_path_lengths = tuple(each.tree_.compute_node_depths() for each in trees)
    # scikit-learn adds these to a leaf's depth, which counts the root as 1, and takes 1 away.
    exported._average_path_length_per_tree = tuple(
        each.tree_.value[:, 0, 0] - (each.tree_.compute_node_depths() - 1) for each in trees
    )
    return exported
