"""What there is to say about each node of a tree, whatever draws it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._estimators.fitted import check_model
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest.export._models import classes_of, tree_of
from gpuforest.export._values import printable, show_level, show_number, show_threshold

_MOST_CLASSES = 5


class Branch(NamedTuple):
    child: int
    condition: str
    takes_missing: bool
    """False on both sides where the conditions themselves speak of missing values."""


class Outline:
    """A tree down to `max_depth`, in words. See `to_text` for the arguments."""

    def __init__(
        self,
        model: Any,
        tree: int,
        *,
        max_depth: int | None,
        precision: int | None,
        max_levels: int | None,
        feature_names: Sequence[object] | None,
        class_names: Sequence[Any] | None,
        short_means: bool = False,
    ) -> None:
        check_model(model)
        check_count("max_depth", max_depth, 0)
        check_count("precision", precision, 0)
        check_count("max_levels", max_levels, 1)
        self.tree = tree_of(model, tree).tree_
        self._isolates = isinstance(model, IsolationForest)
        self.class_names = _class_names(classes_of(model), class_names)
        self._columns, self._precision = model._schema.columns, precision
        self._names = _column_names(model._schema.names, feature_names, len(self._columns))
        self._max_levels, self._short_means = max_levels, short_means
        self._is_open = self.tree.children_left >= 0
        if max_depth is not None:
            self._is_open &= self.tree.compute_node_depths() <= max_depth
        self._thresholds = self._distinct_thresholds()

    def walk(self) -> Iterator[tuple[int, tuple[Branch, ...]]]:
        """Each node that is shown and its branches, depth first, with "yes" before "no"."""
        waiting = [0]
        while waiting:
            node = waiting.pop()
            branches = self._branches(node) if self._is_open[node] else ()
            yield node, branches
            waiting += [branch.child for branch in reversed(branches)]

    def n_shown(self) -> int:
        return 2 * int(self._is_open.sum()) + 1

    def is_cut(self, node: int) -> bool:
        """Whether `max_depth` hides the node's split."""
        return bool(self.tree.children_left[node] >= 0 and not self._is_open[node])

    def size(self, node: int) -> str:
        n_rows = int(self.tree.n_node_samples[node])
        weight = float(self.tree.weighted_n_node_samples[node])
        rows = f"{n_rows:,} row{'s' * (n_rows != 1)}"
        return rows if n_rows in (0, weight) else f"{rows}, weight {self._number(weight)}"

    def leaf_values(self, node: int) -> list[list[str]]:
        """For each output, its mean or its largest class shares."""
        values = self.tree.value[node]
        if not self.class_names:
            what = "path length" if self._isolates else "mean"
            return [[f"{what} {self._mean(mean)}"] for mean in values[:, 0].tolist()]
        return [_shares(*output) for output in zip(self.class_names, values, strict=True)]

    def answer_lines(self, node: int) -> list[str]:
        """For a drawing: a line for each class share, or with several outputs for each output."""
        answers = self.leaf_values(node)
        if len(answers) == 1:
            return answers[0]
        return [f"y[{output}] {', '.join(parts)}" for output, parts in enumerate(answers)]

    def _mean(self, mean: float) -> str:
        """A short mean gives up a decimal for each further digit before the point."""
        if not self._short_means or self._precision is None or not 10 <= abs(mean) < 1e16:
            return self._number(mean)
        return show_number(mean, max(0, self._precision - int(math.log10(abs(mean)))))

    def _number(self, number: float) -> str:
        return show_number(number, self._precision)

    def _branches(self, node: int) -> tuple[Branch, Branch]:
        """The side on which the node's question holds, and then the other."""
        tree, name = self.tree, printable(self._names[self.tree.feature[node]])
        left, right = int(tree.children_left[node]), int(tree.children_right[node])
        column, missing_left = (
            self._columns[tree.feature[node]],
            bool(tree.missing_go_to_left[node]),
        )
        if tree.is_categorical[node]:
            levels, go_left = tree.category_set(node)
            yes, no = (left, right) if go_left else (right, left)
            shown = self._level_set(tree.feature[node], levels)
            holds, fails = ("=", "!=") if len(levels) == 1 else ("in", "not in")
            return (
                Branch(yes, f"{name} {holds} {shown}", missing_left == go_left),
                Branch(no, f"{name} {fails} {shown}", missing_left != go_left),
            )
        if tree.threshold[node] == math.inf:
            return (
                Branch(right, f"{name} is missing", False),
                Branch(left, f"{name} is not missing", False),
            )
        if column.kind == "category" or 0 < len(column.categories) < tree.threshold[node] + 1:
            return (
                Branch(right, f"{name} is new", not missing_left),
                Branch(left, f"{name} is not new", missing_left),
            )
        shown = self._thresholds[node]
        return (
            Branch(left, f"{name} <= {shown}", missing_left),
            Branch(right, f"{name} > {shown}", not missing_left),
        )

    def _level_set(self, column: int, numbers: Array) -> str:
        levels = self._columns[column].categories
        shown = [show_level(levels[number]) for number in numbers[: self._max_levels]]
        if len(numbers) == 1:
            return shown[0]
        rest = f" and {len(numbers) - len(shown):,} more" if len(shown) < len(numbers) else ""
        return f"{{{', '.join(shown)}{rest}}}"

    def _distinct_thresholds(self) -> dict[int, str]:
        """Rounded, except where two thresholds of one column would then look the same."""
        tree, shown = self.tree, {}
        alike: dict[tuple[int, str], list[int]] = defaultdict(list)
        for node in np.flatnonzero(self._is_open & (tree.threshold < math.inf)).tolist():
            shown[node] = self._threshold(node, self._precision)
            alike[tree.feature[node], shown[node]].append(node)
        for (column, _), nodes in alike.items():
            if self._columns[column].is_plain and _differ(tree.threshold[nodes]):
                shown |= {node: self._threshold(node, None) for node in nodes}
        return shown

    def _threshold(self, node: int, precision: int | None) -> str:
        column = self._columns[self.tree.feature[node]]
        return show_threshold(column, float(self.tree.threshold[node]), precision)


def _differ(thresholds: Array) -> bool:
    """Midpoints of different pairs can be the same but for the last bits, which tell nothing."""
    return not math.isclose(thresholds.min(), thresholds.max(), rel_tol=2**-51)


def _shares(names: list[str], shares: Array) -> list[str]:
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    listed = order if len(order) <= _MOST_CLASSES else order[: _MOST_CLASSES - 1]
    parts = [f"{names[at]}: {_percent(shares[at])}" for at in listed]
    if len(rest := order[len(listed) :]):
        parts.append(f"{len(rest):,} others: {_percent(shares[rest].sum())}")
    return parts


def _percent(share: float) -> str:
    """A mixed node never reads as a pure one."""
    if share == 1.0:
        return "100%"
    return "<0.1%" if share < 0.0005 else ">99.9%" if share >= 0.9995 else f"{share:.1%}"


def check_count(name: str, value: Any, least: int) -> None:
    is_count = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
    if value is not None and not is_count:
        raise ValueError(f"{name} must be None or an integer of at least {least}, not {value!r}.")


def _column_names(own: Any, given: Any, n_columns: int) -> list[object]:
    if given is not None:
        return _listed("feature_names", given, n_columns, "columns")
    return [name if isinstance(name, str) else f"x[{name}]" for name in own or range(n_columns)]


def _class_names(classes: list[Array], given: Any) -> list[list[str]]:
    if given is None:
        # A bare number beside its share would be hard to read.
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
