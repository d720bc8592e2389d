"""Lets shap, scikit-learn's tree exports, dtreeviz and eli5 take gpuforest's models.

These tools pick a reader with `isinstance` or `singledispatch`, and both consult `__class__`. When
one of them asks, `__class__` names a type that it can read. All other code sees the real class.

Deriving from scikit-learn's classes, or registering with them, would tell every caller the same.
`sklearn.inspection.partial_dependence` would then change its method, and converters that we have
not checked would misread categorical splits without an error.
"""

import sys
from collections.abc import Iterator
from functools import cached_property
from types import FrameType
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._model.tree_view import TreeView

_SHAP = ("shap.explainers.", "shap.utils.")
_TREE_READERS = ("sklearn.tree._export", "dtreeviz.", "eli5.")
_TYPE_CHECKERS = (*_TREE_READERS, "sklearn.utils._param_validation")
_GO_BETWEENS = ("abc", "gpuforest._estimators.calls")

# The scikit-learn forest and tree for each estimator that predicts from the mean of its trees.
# "*" is Classifier or Regressor.
_COUNTERPARTS = {
    "DecisionTree*": ("", "DecisionTree*"),
    "ExtraTrees*": ("ExtraTrees*", "ExtraTree*"),
    "RandomForest*": ("RandomForest*", "DecisionTree*"),
    "BaggedTrees*": ("RandomForest*", "DecisionTree*"),
    "IsolationForest": ("IsolationForest", "ExtraTreeRegressor"),
}
_USE_FOR_SHAP = "Use gpuforest.inspection.shap_values(model, X).to_explanation()."
_USE_FOR_TREES = (
    "Use gpuforest.plotting.plot_tree, gpuforest.export.to_text or gpuforest.export.to_graphviz "
    "to show a tree, and gpuforest.inspection.shap_values to explain a prediction."
)


def counterpart_names(model: Any) -> list[str]:
    """The names of scikit-learn's matching forest and tree. The list is empty if none matches."""
    task = "Classifier" if is_classifier(model) else "Regressor"
    names = _COUNTERPARTS.get(model._public_class().__name__.replace(task, "*"), ())
    return [name.replace("*", task) for name in names]


def _calling_module(depth: int) -> str:
    """The module `depth` calls above our caller. `singledispatch` counts as its function's."""
    frame: FrameType | None = sys._getframe(depth).f_back
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    module = frame.f_globals.get("__name__") if frame else None
    if frame and module == "functools" and "dispatch" in frame.f_code.co_freevars:
        module = getattr(frame.f_locals["dispatch"](object), "__module__", None)
    return module or ""


def _apparent_class(model: Any) -> type:
    caller = _calling_module(1)
    if caller.startswith(_SHAP):
        if model.__sklearn_is_fitted__():  # `shap.Explainer` would hide any later error.
            model._check_for_shap()
        return dict
    if caller.startswith("eli5.sklearn.explain_prediction") and vars(model).get("voting") == "hard":
        raise ValueError(f"eli5 would ignore voting='hard'. {_USE_FOR_SHAP}")
    if caller.startswith(_TYPE_CHECKERS) and (names := counterpart_names(model)):
        # A tool that looks for one of these classes has imported it, so we never need to.
        package = sys.modules.get("sklearn.ensemble" if names[0] else "sklearn.tree")
        return getattr(package, names[0] or names[1], type(model))
    return type(model)


class ReadByOtherTools:
    """To shap, a model is the dict that it takes for custom trees, which keeps float64 exact."""

    __class__: Any = property(_apparent_class, vars(object)["__class__"].__set__)
    __iter__: Any = None  # Python would otherwise iterate with `__getitem__`.

    def __contains__(self: Any, key: Any) -> bool:
        return isinstance(key, str) and key in self._for_shap()

    def __getitem__(self: Any, key: Any) -> Any:
        if key not in self:
            raise TypeError(f"{type(self).__name__} has no item {key!r}.")
        return self._for_shap()[key]

    @cached_property
    def _encoded_column(self: Any) -> str | None:
        """The name of a column whose thresholds are not in the user's units, if there is one."""
        schema = self._schema
        if not schema.special:
            return None
        used = np.unique(schema.sources[self._forest.at(HOST).routes.feature]).tolist()
        return next((schema.quoted(at) for at in used if at in schema.special), None)

    def _refuse_encoded_columns(self: Any, advice: str) -> None:
        if self._encoded_column:
            raise ValueError(
                f"This tool would misread the splits on column {self._encoded_column}, because "
                f"gpuforest encodes categories, dates and very large numbers. {advice} Or give "
                "the tool gpuforest.export.to_sklearn(model) and gpuforest.export.encode(model, X)."
            )

    def _check_for_tree_reader(self: Any) -> None:
        """Called by `tree_`, whose thresholds those tools take for values of the user's table."""
        if _calling_module(2).startswith(_TREE_READERS):
            self._refuse_encoded_columns(_USE_FOR_TREES)

    def _check_for_shap(self: Any) -> None:
        self._check_fitted()
        if not counterpart_names(self):
            raise ValueError(
                f"shap explains the mean of the trees in scikit-learn's kinds of forest, and would "
                f"misread {type(self).__name__}. Use gpuforest.inspection.shap_values, which takes "
                "every model whose SHAP values can be exact."
            )
        self._refuse_encoded_columns(_USE_FOR_SHAP)
        if strays := next((c.strays for c in self._schema.columns if c.strays), None):
            raise ValueError(f"shap cannot read {strays[0]!r} as a missing value. {_USE_FOR_SHAP}")

    def _for_shap(self: Any) -> dict[str, Any]:
        self._check_for_shap()
        has_classes = is_classifier(self)
        is_float32 = len(self._schema.float32) == self.n_features_in_
        return {
            "trees": self._trees_for_shap(),
            "input_dtype": np.float32 if is_float32 else np.float64,
            "tree_output": "probability" if has_classes else "raw_value",
            "objective": "binary_crossentropy" if has_classes else "squared_error",
        }

    def _trees_for_shap(self: Any) -> Iterator[dict[str, Array]]:
        forest = self._averaged_forest(self._forest.at(HOST))
        for index in range(forest.n_trees):
            tree = TreeView(forest.tree(index), self.n_features_in_, 0, "squared_error")
            left, right = tree.children_left, tree.children_right
            yield {
                "children_left": left,
                "children_right": right,
                "children_default": np.where(tree.missing_go_to_left, left, right),
                "features": tree.feature,
                "thresholds": tree.threshold.copy(),
                "values": tree.value[:, :, 0] / forest.n_trees,
                "node_sample_weight": tree.weighted_n_node_samples.copy(),  # shap writes to it.
            }
