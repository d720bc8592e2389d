"""How much each column moved each row's prediction."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuforest._analysis.shap import explain
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, NoRoomError, to_host
from gpuforest._auto import analyses
from gpuforest._estimators.auto_forest import AutoForest, AutoForestClassifier
from gpuforest._estimators.calls import on_snapshot, progress_bar
from gpuforest._estimators.costs import Kind
from gpuforest._estimators.placement import place_prediction
from gpuforest._kernels.contract import Kernels
from gpuforest._model import version_1
from gpuforest._model.schema import Column, Schema, Value
from gpuforest._tables.cells import as_coded
from gpuforest._tables.formatting import show_value, value_of
from gpuforest._tables.libraries import library_of
from gpuforest._tables.matching import match_columns
from gpuforest._tables.matrices import is_sparse, put_matrix
from gpuforest._tables.opening import open_table
from gpuforest._training.planning import memory_budget
from gpuforest.inspection import _common

_SPLITS_PER_TRAVERSAL = 16  # Explaining a row at this many splits costs about one traversal.


@dataclass(frozen=True, eq=False)
class ShapValues:
    """For each row, `values.sum(axis=1) + base_values` is the model's prediction.

    Attributes
    ----------
    values : array of shape (rows, columns) or (rows, columns, outputs)
        A classifier has an output for each class, even if there are only two.
    base_values : array of shape (rows,) or (rows, outputs)
        The mean prediction over the trees' training samples. It is the same in every row.
    data : ndarray of shape (rows, columns)
        The rows as numbers, NaN where missing. A category is its code, and times keep their
        order. `feature_values` gives a column as it was.
    feature_names : ndarray of str, of shape (columns,)
    is_categorical : ndarray of bool, of shape (columns,)
        Whether the column's numbers in `data` have no order.
    output_names : ndarray of str, of shape (outputs,)
        A classifier's labels, or "prediction".
    """

    values: Array
    base_values: Array
    data: NDArray[np.floating[Any]]
    feature_names: NDArray[np.object_]
    is_categorical: NDArray[np.bool_]
    output_names: NDArray[np.object_]
    _schema: Schema = field(repr=False)
    _cells: dict[int, list[Any]] | None = field(default=None, repr=False)
    """The columns that `data` cannot give back: booleans, and values that training did not see."""
    _index: Any = field(default=None, repr=False)
    """The row labels of a pandas frame."""
    _is_mean: bool = field(default=False, repr=False)
    """Whether these explain the mean of a model whose `predict` gives a quantile."""

    def feature_values(self, feature: str | int) -> NDArray[Any]:
        """One column's numbers, categories or times. A category that training never saw is None."""
        (at,) = _common.positions_of([feature], self._schema)
        return _common.real_values(self._schema.columns[at], self.data[:, at])

    def to_frame(self) -> Any:
        """A pandas frame of `values`, with the index of `X` if it had one.

        With several outputs, as in any classifier, `frame[output_name]` has that output's columns.
        """
        import pandas

        values, columns = to_host(self.values), pandas.Index(list(self.feature_names))
        if values.ndim == 3:
            levels = [list(self.output_names), columns]
            columns = pandas.MultiIndex.from_product(levels, names=["output", "feature"])
            values = values.transpose(0, 2, 1).reshape(len(values), -1)
        return pandas.DataFrame(values, self._index, columns)

    def to_explanation(self) -> Any:
        """A `shap.Explanation`, for that package's plots. Its `display_data` has the real values.

        With several outputs, choose one by its position: `explanation[:, :, 1]`.
        """
        import shap

        shown = np.empty(self.data.shape, object)
        for at, column in enumerate(self._schema.columns):
            is_plain = column.is_plain and not column.is_float32 and at not in (self._cells or {})
            shown[:, at] = self.data[:, at] if is_plain else list(map(_displayed, self._column(at)))
        return shap.Explanation(
            np.array(to_host(self.values)),
            np.array(to_host(self.base_values)),
            self.data.astype(np.float64),
            display_data=shown,
            feature_names=list(self.feature_names),
            output_names=list(self.output_names) if self.values.ndim == 3 else None,
        )

    def _column(self, at: int, rows: slice = slice(None)) -> list[Value | None]:
        """A column's cells as they were given, with None for missing values."""
        if self._cells and at in self._cells:
            return self._cells[at][rows]
        return [value_of(self._schema.columns[at], each) for each in self.data[rows, at].tolist()]

    def __getstate__(self) -> dict[str, Any]:
        state = {name.removeprefix("_"): value for name, value in vars(self).items()}
        return state | {"schema": self._schema.to_record()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        record = fields.pop("schema", None) or version_1.schema_record(fields.pop("_schema"))
        private = {f"_{n}": fields.pop(n) for n in ("cells", "index", "is_mean") if n in fields}
        self.__dict__.update(fields, **private, _schema=Schema.from_record(record))


@on_snapshot
def shap_values(model: Any, X: Any, *, verbose: bool | None = None) -> ShapValues:
    """Divide each row's prediction among its columns, by exact path-dependent TreeSHAP.

    The values are those of `shap.TreeExplainer` with no background data. The time grows with the
    rows times the forest's leaves, so a sample of some thousand rows is usually enough.

    Parameters
    ----------
    model : fitted forest or tree
        What is explained is a classifier's `predict_proba`, a regressor's mean prediction, or an
        isolation forest's mean path length.
    X : frame, array or sparse matrix, of shape (rows, columns)
        Any rows that the model can predict.
    verbose : bool, default=None
        Whether to show a progress bar. By default it appears once the job proves long.

    Returns
    -------
    ShapValues
        `values` and `base_values` are in the array library of `X`, and on its device.
    """
    features, forest = _common.read_rows(model, X, takes_auto=True), _common.averaged_forest(model)
    if isinstance(model, AutoForestClassifier):
        raise TypeError(
            "AutoForestClassifier has no exact TreeSHAP values, because its calibrated "
            "probabilities are not a sum over trees. Use oob_permutation_importance or "
            "partial_dependence, or fit a RandomForestClassifier."
        )
    data, n_classes = features.matrix, model._n_classes
    shape, sources = (data.shape[0], model.n_features_in_, forest.n_outputs), model._schema.sources
    _check_room(HOST, shape)

    def work(kernels: Kernels) -> tuple[Array, Array]:
        if not kernels.backend.is_host:
            _check_room(kernels.backend, shape)
        matrix, budget = put_matrix(kernels.backend, data), memory_budget(kernels, model.max_memory)
        with progress_bar(forest.n_trees, "tree", verbose) as advance:
            values, expected = explain(kernels, forest, matrix, sources, n_classes, budget, advance)
        if isinstance(model, AutoForest):
            analyses.add_shap_values(kernels, model._blend, matrix, sources, values)
            expected = expected + model._blend.intercept
        base_values = np.tile(expected, (matrix.shape[0], 1))
        if not n_classes and forest.n_outputs == 1:
            values, base_values = values[:, :, 0], base_values[:, 0]
        return features.input_backend.put(values), features.input_backend.put(base_values)

    n_results = math.prod(shape[1:])
    n_traversals = forest.routes.column.shape[0] // _SPLITS_PER_TRAVERSAL
    placement = place_prediction(model, features, forest, Kind("shap"), n_results, n_traversals)
    values, base_values = placement.run(work)
    data = data.toarray() if is_sparse(data) else np.array(to_host(data)[:, : shape[1]])
    return ShapValues(
        values=values,
        base_values=base_values,
        data=data,
        feature_names=model._schema.labels,
        is_categorical=model.is_categorical_,
        output_names=_common.output_names(model),
        _schema=model._schema,
        _cells=_cells_lost_in_encoding(model, X, data),
        _index=X.index if library_of(X) == "pandas" else None,
        _is_mean=hasattr(model, "default_quantiles"),
    )


def _cells_lost_in_encoding(model: Any, X: Any, data: Array) -> dict[int, list[Any]]:
    table, schema, lost = open_table(X), model._schema, {}
    inexact = {at for at, column in schema.special.items() if _has_unseen(column, data[:, at])}
    may_be_boolean = set()
    if table.matrix is None:
        is_binary = ((data == 0) | (data == 1) | np.isnan(data)).all(axis=0)
        may_be_boolean = set(np.flatnonzero(is_binary).tolist()) - set(schema.special)
    if not inexact and not may_be_boolean:
        return {}
    positions = match_columns(schema, table, type(model).__name__)
    with table.backend.made_current():
        for at in inexact | may_be_boolean:
            codes, distinct, *_ = as_coded(table.read(positions[at]))
            if at in inexact or any(isinstance(each, bool) for each in distinct):
                known = zip(to_host(codes).tolist(), ~np.isnan(data[:, at]), strict=True)
                lost[at] = [_displayed(distinct[code]) if has else None for code, has in known]
    return lost


def _has_unseen(column: Column, numbers: Array) -> bool:
    """Whether there may be a new category, or a time or integer between those of training."""
    numbers = numbers[np.isfinite(numbers)]
    return column.anchors is not None or bool((column.is_new(numbers) | (numbers % 1 > 0)).any())


def _displayed(cell: Value | None) -> Any:
    """shap's plots can write only numbers and text."""
    if cell is None:
        return math.nan
    return cell if isinstance(cell, str | int | float) else show_value(cell)


def _check_room(backend: Backend, shape: tuple[int, ...]) -> None:
    n_rows, n_columns, n_outputs = shape
    needed, free = 8 * n_rows * n_columns * (n_outputs + 1), backend.free_bytes()
    if needed > free:
        raise NoRoomError(
            f"SHAP values for {n_rows} rows, {n_columns} columns and {n_outputs} outputs take "
            f"{needed} bytes, but only {free} are free. Explain fewer rows at a time."
        )
