"""The paths by which pickles name classes: public ones today, private ones in gpuforest 0.1.0.

`pickle.load` and `joblib.load` import an old path before any code of ours sees the data. So each
old name is added to its module, or to an empty module in `sys.modules` if that one is gone.
A public class that moves to another module needs an entry too.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest._model import version_1
from gpuforest._model.schema import PLAIN, Schema
from gpuforest._model.tree_view import CategorySet

ESTIMATORS: dict[str, Any] = {}
"""The public estimators by name."""


class OldTuple(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *fields: Any) -> "OldTuple":
        return super().__new__(cls, fields)


class OldObject:
    """Stands in for a class whose state was a dict."""


def _old_estimator(name: str, state: dict[str, Any]) -> Any:
    model = ESTIMATORS[name]()
    model.__setstate__(state | {"_state_version": 1})
    return model


def _old_tree(forest: Any, _: int, n_features: int, n_classes: Any, criterion: str) -> Any:
    """A `tree_`, from the arguments that 0.1.0 pickled."""
    state = {"_forest": forest, "_fitted_criterion": criterion, "n_features_in_": n_features}
    state |= {"n_classes_": n_classes, "n_outputs_": np.size(n_classes)}
    task = "Classifier" if n_classes else "Regressor"
    tree = _old_estimator(f"DecisionTree{task}", state)
    tree._schema = Schema(None, (PLAIN,) * n_features)
    return tree.tree_


def owner_of_old_trees(state: dict[str, Any]) -> Any:
    """An ensemble whose `estimators_` are those that 0.1.0 pickled with this state."""
    name = state["_kind"].__name__.replace("DecisionTree", "RandomForest")
    name = "IsolationForest" if version_1.is_isolation(state["_rounds"][0]) else name
    trees = {key: state[key] for key in ("_forest", "_rounds")}
    return _old_estimator(name, state["_settings"] | state["_fitted"] | trees)


OLD_PRIVATE: dict[str, dict[str, Any]] = {
    "_analysis.intervals": {"Calibration": OldTuple},
    "_analysis.isolation": {"Pool": OldTuple},
    "_estimators.ensemble": {"Round": OldTuple},
    "_estimators.forest": {"Rows": OldTuple},
    "_kernels.contract": {"Search": OldTuple},
    "_model.forest": {"Forest": OldObject},
    "_model.members": {"Members": OldTuple},
    "_model.schema": {"Schema": OldObject},
    "_model.tree_view": {"LevelSet": CategorySet},
    "_prediction.nodes": {"Nodes": _old_tree},
    "_training.recipe": {"Recipe": OldTuple, "Sampling": OldTuple, "Limits": OldTuple},
}
"""Define nothing new under these names. tests/storage/test_pickles.py lists the exceptions."""


def publish(package: str) -> None:
    """Give a public package's classes its path, and let their old paths resolve."""
    namespace = vars(sys.modules[package])
    classes = {n: namespace[n] for n in namespace["__all__"] if isinstance(namespace[n], type)}
    for kind in classes.values():
        kind.__module__ = package
    if package != "gpuforest":
        return
    ESTIMATORS.update({name: kind for name, kind in classes.items() if hasattr(kind, "fit")})
    for module, objects in OLD_PRIVATE.items():
        for name, target in objects.items():
            vars(_module(f"gpuforest.{module}")).setdefault(name, target)


def _module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return sys.modules.setdefault(name, ModuleType(name))
