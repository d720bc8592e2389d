"""A tree's nodes in words, for the text, Graphviz and matplotlib outputs alike."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_outlier_detector

from gpuforest._arrays import Array
from gpuforest._estimators.fitted import check_counts, check_leaves_predict, check_model
from gpuforest._estimators.survival_forest import RandomSurvivalForest
from gpuforest._model.schema import Column
from gpuforest._tables.formatting import (
    calendar_column,
    printable,
    show_category,
    show_number,
    show_percentage,
    show_threshold,
)
from gpuforest.export._colours import node_fills

_MOST_CLASSES = 5


class Branch(NamedTuple):
    child: int
    condition: str
    takes_missing: bool
    """Whether missing values go this way. False if the condition is itself about missing values."""


class NodeText(NamedTuple):
    """What is shown of one node."""

    branches: tuple[Branch, ...]
    """The side on which the node's condition holds, and then the other. Empty if none is shown."""
    is_truncated: bool
    """Whether `max_depth` hides the node's split."""
    size: str
    predictions: list[list[str]]
    """For each output, its mean or its largest class probabilities."""

    def prediction_lines(self) -> list[str]:
        """For a drawing: a line for each class, or with several outputs a line for each output."""
        if len(self.predictions) == 1:
            return self.predictions[0]
        return [f"y[{output}] {', '.join(parts)}" for output, parts in enumerate(self.predictions)]


class TreeText:
    """One tree down to `max_depth`, in words. See `to_text` for the arguments."""

    def __init__(
        self,
        model: Any,
        tree: int,
        max_depth: int | None,
        precision: int | None,
        max_levels: int | None,
        feature_names: Sequence[object] | None,
        class_names: Sequence[Any] | None,
        short_means: bool = False,
    ) -> None:
        check_model(model)
        check_leaves_predict(model)
        check_counts(0, max_depth=max_depth, precision=precision)
        check_counts(1, max_levels=max_levels)
        self._tree = _tree_of(model, tree).tree_
        self._mean_name = _value_name(model)
        self._class_names = _class_names(model._classes, class_names)
        schema, self._precision = model._schema, precision
        self._columns = schema.columns + tuple(calendar_column(each) for _, each in schema.calendar)
        self._names = schema.encoded_names(
            _column_names(schema.names, feature_names, len(schema.columns))
        )
        self._max_levels, self._short_means = max_levels, short_means
        self._is_open = self._tree.children_left >= 0
        if max_depth is not None:
            self._is_open &= self._tree.compute_node_depths() <= max_depth
        self.n_nodes = 2 * int(self._is_open.sum()) + 1
        self._thresholds = self._distinct_thresholds()

    def nodes(self) -> dict[int, NodeText]:
        """The nodes that are shown, depth first, with "yes" before "no"."""
        shown, waiting = {}, [0]
        while waiting:
            node = waiting.pop()
            branches = self._branches(node) if self._is_open[node] else ()
            is_truncated = not branches and bool(self._tree.children_left[node] >= 0)
            shown[node] = NodeText(branches, is_truncated, self._size(node), self._predicts(node))
            waiting += [branch.child for branch in reversed(branches)]
        return shown

    def fills(self, nodes: Iterable[int]) -> list[str]:
        """Each node's colour, which follows the first output."""
        return node_fills(self._tree.value[list(nodes), 0], bool(self._class_names))

    def _size(self, node: int) -> str:
        n_rows = int(self._tree.n_node_samples[node])
        weight = float(self._tree.weighted_n_node_samples[node])
        rows = f"{n_rows:,} row{'s' * (n_rows != 1)}"
        return rows if n_rows in (0, weight) else f"{rows}, weight {self._number(weight)}"

    def _predicts(self, node: int) -> list[list[str]]:
        values = self._tree.value[node]
        if not self._class_names:
            return [[f"{self._mean_name} {self._mean(mean)}"] for mean in values[:, 0].tolist()]
        return [_top_classes(*output) for output in zip(self._class_names, values, strict=True)]

    def _mean(self, mean: float) -> str:
        """With `short_means`, drop a decimal for each further digit before the point."""
        if not self._short_means or self._precision is None or not 10 <= abs(mean) < 1e16:
            return self._number(mean)
        return show_number(mean, max(0, self._precision - int(math.log10(abs(mean)))))

    def _number(self, number: float) -> str:
        return show_number(number, self._precision)

    def _branches(self, node: int) -> tuple[Branch, Branch]:
        tree, column = self._tree, self._columns[self._tree.feature[node]]
        left, right = int(tree.children_left[node]), int(tree.children_right[node])
        name, missing_left = self._names[tree.feature[node]], bool(tree.missing_go_to_left[node])

        def sides(holds: str, fails: str, holds_left: bool, says_missing: bool) -> Any:
            yes, no = (left, right) if holds_left else (right, left)
            return (
                Branch(yes, f"{name} {holds}", not says_missing and missing_left == holds_left),
                Branch(no, f"{name} {fails}", not says_missing and missing_left != holds_left),
            )

        if tree.is_categorical[node]:
            codes, go_left = tree.level_set(node)
            shown = self._category_set(column, codes)
            holds, fails = ("=", "!=") if len(codes) == 1 else ("in", "not in")
            return sides(f"{holds} {shown}", f"{fails} {shown}", go_left, False)
        if tree.threshold[node] == math.inf:
            return sides("is missing", "is not missing", False, True)
        if column.kind == "category" or 0 < len(column.categories) < tree.threshold[node] + 1:
            return sides("is new", "is not new", False, False)
        return sides(f"<= {self._thresholds[node]}", f"> {self._thresholds[node]}", True, False)

    def _category_set(self, column: Column, codes: Array) -> str:
        shown = [show_category(column.categories[code]) for code in codes[: self._max_levels]]
        if len(codes) == 1:
            return shown[0]
        rest = f" and {len(codes) - len(shown):,} more" if len(shown) < len(codes) else ""
        return f"{{{', '.join(shown)}{rest}}}"

    def _distinct_thresholds(self) -> dict[int, str]:
        """Each shown threshold, rounded unless it would then look like another of its column."""
        tree, shown = self._tree, {}
        alike: dict[tuple[int, str], list[int]] = defaultdict(list)
        for node in np.flatnonzero(self._is_open & (tree.threshold < math.inf)).tolist():
            shown[node] = self._threshold(node, self._precision)
            alike[tree.feature[node], shown[node]].append(node)
        for (column, _), nodes in alike.items():
            if self._columns[column].is_plain and _differ(tree.threshold[nodes]):
                shown |= {node: self._threshold(node, None) for node in nodes}
        return shown

    def _threshold(self, node: int, precision: int | None) -> str:
        column = self._columns[self._tree.feature[node]]
        return show_threshold(column, float(self._tree.threshold[node]), precision)


def _differ(thresholds: Array) -> bool:
    """Whether thresholds differ by more than the rounding error of a midpoint."""
    return not math.isclose(thresholds.min(), thresholds.max(), rel_tol=2**-51)


def _top_classes(names: list[str], probabilities: Array) -> list[str]:
    order = np.argsort(-probabilities, kind="stable")[: np.count_nonzero(probabilities)]
    listed = order if len(order) <= _MOST_CLASSES else order[: _MOST_CLASSES - 1]
    parts = [f"{names[at]}: {show_percentage(probabilities[at])}" for at in listed]
    if len(rest := order[len(listed) :]):
        parts.append(f"{len(rest):,} others: {show_percentage(probabilities[rest].sum())}")
    return parts


def _value_name(model: Any) -> str:
    if is_outlier_detector(model):
        return "path length"
    if isinstance(model, RandomSurvivalForest):
        return "risk"
    # A leaf then has a median, and any other node the mean of its leaves.
    return "value" if model.criterion == "absolute_error" else "mean"


def _tree_of(model: Any, tree: int) -> Any:
    """One tree of a forest, or the model itself if it is a single tree."""
    n_trees = model._forest.n_trees
    if not isinstance(tree, Integral) or isinstance(tree, bool):
        raise TypeError(f"tree must be an integer, not {tree!r}.")
    if not -n_trees <= tree < n_trees:
        raise IndexError(f"There is no tree {tree}: the model's are 0 to {n_trees - 1}.")
    return getattr(model, "estimators_", [model])[tree]


def _column_names(own: Any, given: Any, n_columns: int) -> list[str]:
    if given is None:
        given = [n if isinstance(n, str) else f"x[{n}]" for n in own or range(n_columns)]
    return list(map(printable, _listed("feature_names", given, n_columns, "columns")))


def _class_names(classes: list[Array], given: Any) -> list[list[str]]:
    if given is None:
        # A bare number beside its probability would be hard to read.
        given = [[f"class {n}" for n in own] if own.dtype.kind in "iuf" else own for own in classes]
    elif not classes:
        raise ValueError("class_names is for classifiers, and this model has no classes.")
    else:
        given = [given] if len(classes) == 1 else given
        given = _listed("class_names", given, len(classes), "outputs")
    return [
        list(map(printable, _listed("class_names", names, len(labels), "classes")))
        for names, labels in zip(given, classes, strict=True)
    ]


def _listed(argument: str, names: Any, count: int, things: str) -> list[Any]:
    if isinstance(names, str) or len(names := list(names)) != count:
        raise ValueError(f"{argument} must list one entry for each of the {count} {things}.")
    return names
