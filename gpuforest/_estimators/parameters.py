"""Each parameter's check and its text, written once."""

import functools
import math
import re
import textwrap
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils._param_validation import InvalidParameterError

from gpuforest._estimators.oob_scores import is_scorer_name
from gpuforest._rules.criteria import CRITERIA


class Parameter(NamedTuple):
    accepts: Callable[[Any], bool]
    kinds: str
    """What `accepts` lets through, in words."""
    meaning: str


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_int(value: Any, least: float) -> bool:
    return isinstance(value, Integral) and not _is_flag(value) and int(value) >= least


def _is_number(value: Any, most: float = math.inf) -> bool:
    return isinstance(value, Real) and not _is_flag(value) and 0 <= float(value) <= most


def _is_fraction(value: Any, most: float = 1.0) -> bool:
    return _is_number(value, most) and not isinstance(value, Integral) and 0 < value < math.inf


def _is_one_of(value: Any, *options: str) -> bool:
    return isinstance(value, str) and value in options


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(each, Mapping) and _is_class_weight(each) for each in value)
    if isinstance(value, Mapping):
        return all(_is_number(weight) and weight < math.inf for weight in value.values())
    return value is None or _is_one_of(value, "balanced", "balanced_subsample")


def _is_column_choice(value: Any) -> bool:
    is_list = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
    return is_list or value is None or _is_one_of(value, "from_dtype")


PARAMETERS = {
    "n_estimators": Parameter(
        lambda v: _is_int(v, 1) or _is_one_of(v, "auto"),
        "an int >= 1 or 'auto'",
        "The number of trees. 'auto' adds them until the out-of-bag loss is stable, which takes "
        "from 100 to 2,000, and gives the same forest as asking for `n_estimators_` trees.",
    ),
    "max_depth": Parameter(
        lambda v: v is None or _is_int(v, 1),
        "an int >= 1 or None",
        "The most splits between the root and a leaf.",
    ),
    "min_samples_split": Parameter(
        lambda v: _is_int(v, 2) or _is_fraction(v),
        "an int >= 2 or a float in (0, 1]",
        "The fewest distinct rows in a node that splits. A float is a fraction of a tree's draws.",
    ),
    "min_samples_leaf": Parameter(
        lambda v: _is_int(v, 1) or (_is_fraction(v) and v < 1),
        "an int >= 1 or a float in (0, 1)",
        "The fewest distinct rows in a leaf. A float is a fraction of a tree's draws.",
    ),
    "min_weight_fraction_leaf": Parameter(
        lambda v: _is_number(v, 0.5),
        "a float in [0, 0.5]",
        "The least fraction of a tree's weight in a leaf.",
    ),
    "max_features": Parameter(
        lambda v: v is None or _is_one_of(v, "sqrt", "log2") or _is_int(v, 1) or _is_fraction(v),
        "'sqrt', 'log2', an int >= 1, a float in (0, 1] or None",
        "How many columns each node compares, of those that vary in it. None means all.",
    ),
    "max_leaf_nodes": Parameter(
        lambda v: v is None or _is_int(v, 2),
        "an int >= 2 or None",
        "Keep the leaves that growing the best split first would give, up to this many.",
    ),
    "min_impurity_decrease": Parameter(
        _is_number,
        "a float >= 0",
        "The least decrease in impurity for a split, times the node's fraction of the weight.",
    ),
    "bootstrap": Parameter(_is_flag, "a bool", "Whether trees draw their rows with replacement."),
    "class_weight": Parameter(
        _is_class_weight,
        "a dict from labels to weights >= 0, a list of one dict for each output, 'balanced', "
        "'balanced_subsample' or None",
        "Multiplies each row's weight. 'balanced' gives every class the same total weight, and "
        "'balanced_subsample' does so within each tree's own sample.",
    ),
    "splitter": Parameter(
        lambda v: _is_one_of(v, "best", "random"),
        "'best' or 'random'",
        "'random' tries one threshold in each column, drawn evenly over the node's values.",
    ),
    "ccp_alpha": Parameter(
        _is_number,
        "a float >= 0",
        "The price of a split. Each tree is pruned to the least impurity plus the price of all.",
    ),
    "monotonic_cst": Parameter(
        lambda v: v is None or (isinstance(v, Collection) and not isinstance(v, str | bytes)),
        "-1, 0 or 1 for each column, a dict of those by column name, or None",
        "With 1, the prediction never falls as the column rises; with -1 it never rises. It "
        "applies to a single target, or to the probability of the second of two classes.",
    ),
    "warm_start": Parameter(
        _is_flag,
        "a bool",
        "Whether `fit` keeps the trees it has, and adds as many as make `n_estimators`.",
    ),
    "voting": Parameter(
        lambda v: _is_one_of(v, "soft", "hard"),
        "'soft' or 'hard'",
        "'soft' averages the trees' class probabilities. 'hard' gives each tree one vote.",
    ),
    "categorical_features": Parameter(
        _is_column_choice,
        "'from_dtype', column names, indices, a mask or None",
        "The columns whose values have no order. 'from_dtype' takes unordered categories, and "
        "text that is neither amounts nor dates. Such text is ordered alphabetically if a list or "
        "None leaves it out.",
    ),
    "calendar_features": Parameter(
        _is_flag,
        "a bool",
        "Whether trees may also split a column of dates by its weekday, day of the year, day of "
        "the month, hour and minute, in its own time zone. Each is offered only where the "
        "training data show a pattern that repeats.",
    ),
    "n_jobs": Parameter(
        lambda v: v is None or (_is_int(v, -math.inf) and v != 0),
        "a non-zero int or None",
        "CPU threads. None is every core that the process may use, or a worker's part of them.",
    ),
    "random_state": Parameter(
        lambda v: v is None or isinstance(v, np.random.RandomState) or _is_int(v, 0),
        "an int >= 0, a RandomState or None",
        "One seed gives one forest, on every device and with any number of threads.",
    ),
    "verbose": Parameter(
        lambda v: _is_flag(v) or _is_int(v, 0),
        "a bool or an int >= 0",
        "Whether `fit` shows a progress bar with the time left.",
    ),
    "max_samples": Parameter(
        lambda v: v is None or _is_int(v, 1) or _is_fraction(v, math.inf),
        "an int >= 1, a float > 0 or None",
        "The draws for each tree; a float is a fraction of the rows, and None is one per row. "
        "Without `bootstrap` they are drawn without replacement. With `groups` in `fit`, this "
        "counts groups and not rows.",
    ),
    "device": Parameter(
        lambda v: isinstance(v, str) and bool(re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", v)),
        "'auto', 'cpu', 'cuda' or 'cuda:N'",
        "'auto' leaves GPU arrays where they are, and sends a job to a GPU if that saves time, "
        "start-up included. If that GPU is full or fails, the CPU takes over, with one warning.",
    ),
    "kernels": Parameter(
        lambda v: _is_one_of(v, "auto", "compiled", "portable"),
        "'auto', 'compiled' or 'portable'",
        "'portable' is array code that needs no compiler, and is much slower. 'auto' uses it for "
        "small jobs, until compiling pays.",
    ),
    "max_memory": Parameter(
        lambda v: v is None or (_is_number(v) and 1 <= v < math.inf),
        "a number of bytes or None",
        "The working memory of a fit, beyond the input and the forest. None is half of what is "
        "free. It never changes the forest.",
    ),
}


TREE_COUNT = Parameter(lambda v: _is_int(v, 1), "an int >= 1", "The number of trees.")
ISOLATION_PARAMETERS = PARAMETERS | {
    "n_estimators": TREE_COUNT,
    "max_samples": Parameter(
        lambda v: _is_one_of(v, "auto") or _is_int(v, 1) or _is_fraction(v),
        "'auto', an int >= 1 or a float in (0, 1]",
        "The draws for each tree; a float is a fraction of the rows. 'auto' is 256, or all if "
        "fewer.",
    ),
    "max_features": Parameter(
        lambda v: _is_int(v, 1) or _is_fraction(v),
        "an int >= 1 or a float in (0, 1]",
        "How many columns each tree may split on; a float is a fraction of them.",
    ),
    "contamination": Parameter(
        lambda v: _is_one_of(v, "auto") or _is_fraction(v, 0.5),
        "'auto' or a float in (0, 0.5]",
        "The fraction of the training rows that count as outliers. 'auto' puts the threshold at "
        "a score of -0.5.",
    ),
}

IMPUTER_PARAMETERS = PARAMETERS | {
    "n_estimators": TREE_COUNT._replace(meaning="The number of trees for each column."),
    "min_samples_split": Parameter(
        lambda v: _is_one_of(v, "auto") or PARAMETERS["min_samples_split"].accepts(v),
        "'auto', an int >= 2 or a float in (0, 1]",
        "The fewest distinct rows in a node that splits. 'auto' is 8, or a thousandth of the rows "
        "if that is more, so that the model of a large table stays small.",
    ),
    "max_samples": Parameter(
        lambda v: v is None or _is_int(v, 1) or _is_fraction(v),
        "an int >= 1, a float in (0, 1] or None",
        "The most rows for each tree, or groups if `fit` has those. A float is a fraction of those "
        "in which the column is known, and None is all.",
    ),
    "n_sweeps": Parameter(
        lambda v: _is_int(v, 1),
        "an int >= 1",
        "How often `transform` predicts each missing cell, from the latest values of the others.",
    ),
}

AUTO_PARAMETERS = {
    "n_estimators": PARAMETERS["n_estimators"]._replace(
        meaning="The number of bagged trees. 'auto' is 500 for a small table, down to 100 for a "
        "large one. Early stopping sets the number of boosted trees."
    ),
    "class_weight": Parameter(
        lambda v: _is_class_weight(v) and not _is_one_of(v, "balanced_subsample"),
        "a dict from labels to weights >= 0, 'balanced' or None",
        "Multiplies each row's weight. The probabilities are calibrated for the weighted classes.",
    ),
}


@functools.cache
def supervised(for_classes: bool) -> dict[str, Parameter]:
    """The parameters of a classifier, or of a regressor."""
    names = [name for name, own in CRITERIA.items() if bool(own.class_impurity) == for_classes]
    default, example = ("accuracy", "roc_auc") if for_classes else ("R²", "neg_mean_squared_error")
    return PARAMETERS | {
        "criterion": Parameter(
            lambda v: _is_one_of(v, *names),
            "one of " + ", ".join(map(repr, names)),
            "The impurity that splits decrease.",
        ),
        "oob_score": Parameter(
            lambda v: _is_flag(v) or callable(v) or is_scorer_name(v, for_classes),
            f"a bool, a callable or a scorer name such as {example!r}",
            "Whether to score each training row by the trees that did not draw it. A scorer or a "
            f"callable `metric(y_true, y_pred)` replaces {default}. The score is not weighted.",
        ),
    }


def check(owner: str, values: Mapping[str, Any], parameters: dict[str, Parameter]) -> None:
    for name, value in values.items():
        if name in parameters and not parameters[name].accepts(value):
            kinds = parameters[name].kinds
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {kinds}. Got {value!r}."
            )


def _or_word(name: str, word: str, meaning: str) -> Parameter:
    own = PARAMETERS[name]
    return Parameter(
        lambda v: _is_one_of(v, word) or own.accepts(v),
        f"{word!r}, {own.kinds}",
        f"{own.meaning} {word!r} {meaning}.",
    )


_MANY_FEATURES = _or_word("max_features", "sqrt+20", "is 20 more than 'sqrt'")
SURVIVAL_PARAMETERS = PARAMETERS | {
    "max_features": _MANY_FEATURES,
    "n_estimators": TREE_COUNT,
    "oob_score": Parameter(_is_flag, "a bool", "Whether to compute Harrell's C out of bag."),
    "max_samples": _or_word("max_samples", "auto", "is 3 / ∛rows, but from 0.2 to 1"),
}
HONEST_PARAMETERS = supervised(for_classes=False) | {
    "n_estimators": TREE_COUNT._replace(
        meaning="The number of trees. Standard errors need about 1,000, and are too large with few."
    ),
    "max_samples": Parameter(
        lambda v: _is_fraction(v, 0.5),
        "a float in (0, 0.5]",
        "The fraction of the rows, or of the groups, that a tree draws. Half of those choose its "
        "splits, and the other half fill its leaves.",
    ),
    "max_features": _MANY_FEATURES,
}


def describe(defaults: dict[str, Any], parameters: dict[str, Parameter]) -> str:
    """The Parameters section of a docstring."""
    lines = ["Parameters", "----------"]
    for name, default in defaults.items():
        lines.append(f"{name} : {parameters[name].kinds}, default={default!r}")
        lines.append(textwrap.indent(textwrap.fill(parameters[name].meaning, 84), "    "))
    return "\n".join(lines)
