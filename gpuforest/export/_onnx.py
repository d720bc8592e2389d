"""A fitted model as an ONNX graph: its input, and the outputs of each kind of estimator."""

import json
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._estimators.auto_forest import AutoForest
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._model.schema import Schema
from gpuforest._tables.matrices import EXACT_IN_FLOAT32
from gpuforest.export._models import averaged_forest, needs_float64
from gpuforest.export._onnx_blend import add_blend
from gpuforest.export._onnx_columns import add_columns
from gpuforest.export._onnx_graph import Graph, Tensor
from gpuforest.export._onnx_trees import add_totals, n_bytes

_MOST_BYTES = 2**31 - 1


@on_snapshot
def to_onnx(model: Any, *, inputs: str = "matrix", dtype: Any = None) -> Any:
    """An `onnx.ModelProto` that predicts as `model` does. `onnx.save` writes it to a file.

    Every row reaches the same leaves as in `model`. The outputs are plain tensors, and those that
    are not labels are float64:

    - A classifier has "label" and "probabilities". With several outputs it has "label",
      "probabilities_0", "probabilities_1" and so on.
    - A regressor has "prediction".
    - An isolation forest has "label", "decision_function" and "score_samples".

    Parameters
    ----------
    model : fitted gpuforest estimator
    inputs : "matrix" or "columns", default="matrix"
        "matrix" is one input, "X": a dense `encode(model, X).astype(dtype)`. "columns" is an input
        of shape (rows,) for each raw column, under its name, so serving needs no gpuforest. Text
        and ISO 8601 dates are strings, with "<NA>" for a missing value. Numbers, and durations in
        seconds, are floats with NaN. Integers too large for float64 are int64.
    dtype : float32, float64 or None, default=None
        The type of the floats. For columns, None is float64. For a matrix it is float32, unless
        rounding values like the training values to that could move one across a threshold.

    Raises
    ------
    ValueError
        If ONNX cannot express the model exactly. The message says why.
    """
    forest = averaged_forest(model, "ONNX", takes_auto=True)
    if inputs not in ("matrix", "columns"):
        raise ValueError(f"inputs must be 'matrix' or 'columns', not {inputs!r}.")
    if dtype is None:
        is_wide = inputs == "columns" or model._schema.most_categories > EXACT_IN_FLOAT32
        dtype = np.float64 if is_wide or needs_float64(model) else np.float32
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    if np.dtype(dtype) == np.float32 and inputs == "matrix":
        _check_categories(model._schema)
    labels = [_plain_labels(classes) for classes in model._classes]
    _check_size(n_bytes(forest))

    graph = Graph(type(model).__name__)
    if inputs == "columns":
        X = add_columns(graph, model._schema, dtype)
    else:
        X = graph.add_input("X", dtype, model._schema.n_encoded).cast(np.float64)
    is_categorical = model.is_categorical_[model._schema.sources]
    means = add_totals(X, forest, is_categorical) / float(forest.n_trees) * forest.units.target
    if isinstance(model, AutoForest):
        means = add_blend(X, means, model._blend, is_categorical)
    if labels:
        _add_classes(graph, means, labels)
    elif isinstance(model, IsolationForest):
        _add_scores(graph, means.apply("Squeeze", [1]), model)
    elif forest.n_outputs > 1:
        graph.add_output("prediction", means, float, forest.n_outputs)
    else:
        graph.add_output("prediction", means.apply("Squeeze", [1]), float)
    _check_size(graph.n_bytes())
    return graph.model


def _check_categories(schema: Schema) -> None:
    for at, column in schema.special.items():
        if len(column.categories) > EXACT_IN_FLOAT32:
            raise ValueError(
                f"Column {schema.quoted(at)} has {len(column.categories):,} categories, "
                "more than float32 can tell apart. Pass dtype=np.float64."
            )


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise ValueError(
            f"An ONNX model holds at most {_MOST_BYTES:,} bytes, and this one needs {size:,} or "
            "more. Fit fewer or smaller trees, or use to_treelite."
        )


def _plain_labels(classes: Array) -> Array:
    """The labels as text, or in the widest type of their kind."""
    values = classes.tolist()
    if all(isinstance(value, str) for value in values):
        return classes.astype(object)
    if classes.dtype.kind not in "mM":  # `tolist` gives integers for some times.
        plain = np.array(values, np.uint64 if classes.dtype == np.uint64 else None)
        if plain.dtype.kind in "biuf" and plain.tolist() == values:
            return plain
    raise ValueError(
        f"An ONNX tensor holds text, booleans or 64-bit numbers, and not labels such as "
        f"{classes[-1]!r}. Fit on labels of one of those types."
    )


def _add_classes(graph: Graph, means: Tensor, labels: list[Array]) -> None:
    best, start, is_multiple = [], 0, len(labels) > 1
    probabilities = {}
    for output, classes in enumerate(labels):
        own = means.apply("Slice", [start], [start + len(classes)], [1])
        best.append(own.apply("ArgMax", axis=1, keepdims=int(is_multiple)) + start)
        probabilities[f"probabilities_{output}" if is_multiple else "probabilities"] = own
        start += len(classes)
    names = [classes.tolist() for classes in labels]
    graph.model.metadata_props.add(
        key="classes", value=json.dumps(names if is_multiple else names[0])
    )
    every = np.concatenate(labels)
    label = graph.apply("Concat", *best, axis=-1).look_up(every)
    graph.add_output("label", label, every.dtype, *[len(labels)] * is_multiple)
    for (name, own), classes in zip(probabilities.items(), labels, strict=True):
        graph.add_output(name, own, float, len(classes))


def _add_scores(graph: Graph, lengths: Tensor, model: IsolationForest) -> None:
    """Add the steps of `IsolationForest._scores`."""
    if model._usual_length:
        ratio = lengths / model._usual_length
        ratio = ((ratio - 1.0).apply("Abs") < 1e-12).where(1.0, ratio)
    else:
        ratio = lengths * 0.0 + 1.0
    scores = graph.apply("Pow", 0.5, ratio).apply("Neg")
    margins = scores - model.offset_
    graph.add_output("label", (margins < 0.0).where(-1, 1), np.int64)
    graph.add_output("decision_function", margins, float)
    graph.add_output("score_samples", scores, float)
