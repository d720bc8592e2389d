"""Fitted models as files that run no code when opened. docs/file-format.md gives the format."""

import json
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import gpuforest._storage.parts  # noqa: F401 (it fills the table of parts)
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.pickle_paths import ESTIMATORS
from gpuforest._estimators.stored import Stored
from gpuforest._storage import container
from gpuforest._storage.document import Reader, Writer
from gpuforest._storage.scalars import MissingClassError


@on_snapshot
def save(model: Stored, path: container.File) -> None:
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
    writer = Writer()
    text = json.dumps(writer.write_estimator(model), separators=(",", ":"))
    document = np.frombuffer(text.encode("ascii"), np.uint8)
    container.write(container.sealed(writer.tensors | {"document": document}), path)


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
            model = Reader(tensors, len(text)).read_estimator(json.loads(text))
        check_is_fitted(model)
    except (MissingClassError, ImportError, MemoryError):
        raise
    except Exception as error:  # Any value may be of any type, and so fail in any way.
        raise ValueError(
            f"{container.name_of(path)} was altered: it matches its checksum, but holds no valid "
            f"model ({error})."
        ) from error
    return model
