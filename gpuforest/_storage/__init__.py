"""Fitted models as files that run no code when opened. docs/saving.md gives the format."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuforest._arrays.backend import to_host
from gpuforest._estimators.bagged_trees import BaggedTreesClassifier, BaggedTreesRegressor
from gpuforest._estimators.base import BaseTrees
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuforest._estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest._estimators.random_forest import RandomForestClassifier, RandomForestRegressor
from gpuforest._storage import checks, container
from gpuforest._storage.document import Reader, Writer
from gpuforest._storage.packing import require
from gpuforest._storage.scalars import MissingClassError
from gpuforest._tables.matching import by_column_name, for_each_column

ESTIMATORS: dict[str, type[BaseTrees]] = {
    kind.__name__: kind
    for kind in (
        BaggedTreesClassifier,
        BaggedTreesRegressor,
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        IsolationForest,
        RandomForestClassifier,
        RandomForestQuantileRegressor,
        RandomForestRegressor,
    )
}

_LISTS = ("categorical_features", "monotonic_cst", "default_quantiles")
_ADVICE = {
    "oob_score": "Call set_params(oob_score=True) first, which keeps oob_score_ as it is",
    "random_state": "Call set_params(random_state=None) first, which keeps the trees' seeds",
    "classes_": "Fit on labels that are numbers, text or times",
}


@on_snapshot
def save(model: BaseTrees, path: container.File) -> None:
    """Write a fitted model to one file, which `load` opens on any machine.

    An existing file is replaced in one step, and stays whole if the write fails.

    Parameters
    ----------
    model : fitted gpuforest estimator
    path : str, path or binary file object
        No suffix is added to a path. A file object is written from its position, and stays open.

    Raises
    ------
    TypeError
        If `model` is of another class, such as a pipeline or a subclass.
    ValueError
        If it holds something that only code could restore, such as a function of your own.
    """
    kind = type(model)
    if kind not in ESTIMATORS.values():
        raise TypeError(
            f"save takes one of gpuforest's own estimators, not {kind.__module__}.{kind.__name__}. "
            "For a pipeline, a search or a subclass, save the forest inside it or use pickle."
        )
    check_is_fitted(model)
    checks.check_settings(model)
    checks.check_names(kind, model.__getstate__())
    writer, state = Writer(), {}
    for name, value in model.__getstate__().items():
        try:
            state[name] = writer.write(_as_plain(name, value, model) if name in _LISTS else value)
        except TypeError as error:
            advice = _ADVICE.get(name, "Change or delete it first")
            raise ValueError(
                f"{name} cannot be saved: it holds {error}, which only code could restore, and a "
                f"saved file runs none. {advice}, or use pickle."
            ) from None
    checks.check_fit(model)  # A file that would not load must not replace one that does.
    text = json.dumps({"estimator": kind.__name__, "state": state}, separators=(",", ":"))
    document = np.frombuffer(text.encode("ascii"), np.uint8)
    container.write(container.sealed(writer.tensors | {"document": document}), path)


def _as_plain(name: str, setting: Any, model: BaseTrees) -> Any:
    """Another library's list, such as a frame's columns, means the same as a list of its items."""
    names = model._schema.names
    if names and (named := by_column_name(setting, names)) is not setting:
        if setting.dtype.kind == "b":  # A mask.
            return for_each_column("The mask", named, names, False)
        if name == "monotonic_cst":
            return named
    is_plain = isinstance(setting, str | tuple | set | frozenset | range | Mapping | np.ndarray)
    return list(to_host(setting)) if isinstance(setting, Collection) and not is_plain else setting


def load(path: container.File) -> Any:
    """Read a model that `save` wrote. This runs no code from the file, and needs no GPU.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is read from its position to its end, and stays open.

    Returns
    -------
    fitted gpuforest estimator

    Raises
    ------
    ValueError
        If the file is truncated, altered, from a newer gpuforest, or no model. It says which.
    """
    content = container.read(path)
    try:
        tensors = container.tensors_of(content)
        del content
        text = tensors.pop("document").tobytes()
        with np.errstate(all="raise"):
            return _restored(json.loads(text), Reader(tensors, len(text)))
    except (MissingClassError, ImportError, MemoryError):
        raise
    except Exception as error:  # Any value may be of any type, and so fail in any way.
        raise ValueError(
            f"{container.name_of(path)} was altered: it matches its checksum, but holds no valid "
            f"model ({error})."
        ) from error


def _restored(document: dict[str, Any], reader: Reader) -> BaseTrees:
    require(document["estimator"] in ESTIMATORS, "the estimator is unknown")
    model = ESTIMATORS[document["estimator"]]()  # Parameters newer than the file keep defaults.
    checks.check_names(type(model), document["state"])
    settings = model.get_params()
    state = {
        name: reader.read(node, is_inspected=name in settings or name.startswith("_"))
        for name, node in document["state"].items()
    }
    model.__setstate__(state)
    checks.check_settings(model)
    checks.check_fit(model)
    return model
