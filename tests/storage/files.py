"""Comparing models, and rewriting files as a program that knows the format could."""

import json

import numpy as np

from gpuforest._storage import container

METHODS = ("predict", "predict_proba", "predict_interval", "score_samples", "apply")


def results(model, X):
    if hasattr(model, "transform"):
        return {"transform": model.transform(X.mask(np.eye(*X.shape, dtype=bool))).to_numpy(str)}
    return {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}


def assert_same(ours, theirs):
    """Equal in type and value, all the way down."""
    assert type(ours) is type(theirs)
    if hasattr(ours, "fit"):
        assert_same(ours.__getstate__(), theirs.__getstate__())
    elif isinstance(ours, np.random.RandomState):
        assert_same(ours.get_state(), theirs.get_state())
    elif isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_same(ours[key], theirs[key])
    elif isinstance(ours, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind in "OT":
            assert_same(ours.tolist(), theirs.tolist())
        else:
            assert ours.tobytes() == theirs.tobytes()
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif not isinstance(ours, set | frozenset):
        assert repr(ours) == repr(theirs)
    else:
        assert ours == theirs


def opened(content):
    tensors = container.tensors_of(bytes(content))
    document = json.loads(tensors.pop("document").tobytes())
    return document, {name: tensors[name].copy() for name in sorted(tensors)}


def closed(document, tensors):
    text = np.frombuffer(json.dumps(document).encode(), np.uint8)
    return container.sealed(tensors | {"document": text})
