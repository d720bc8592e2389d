"""Each parameter's check and its text, written once."""

import math
import re
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils._param_validation import InvalidParameterError

from gpuforest._estimators.oob_scores import is_scorer_name
from gpuforest._rules.criteria import CRITERIA


class Values(NamedTuple):
    """Some values that a parameter may take, in words and as a test."""

    words: str
    test: Callable[[Any], bool]


class Parameter(NamedTuple):
    kinds: Sequence[Values | str | None]
    """What it accepts. A string or None stands for itself."""
    meaning: str

    def accepts(self, value: Any) -> bool:
        if isinstance(value, str | None) and value in self.kinds:
            return True
        return any(kind.test(value) for kind in self.kinds if isinstance(kind, Values))

    @property
    def words(self) -> str:
        *others, last = (own.words if isinstance(own, Values) else repr(own) for own in self.kinds)
        return f"{', '.join(others)} or {last}" if others else last


def _is_int(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: Any, most: float = math.inf) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= most


def _is_positive_float(value: Any) -> bool:
    return is_number(value) and not isinstance(value, Integral) and 0 < value < math.inf


def _is_collection(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def _is_list(value: Any) -> bool:
    return _is_collection(value) and not isinstance(value, Mapping)


def _are_weights(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    return all(is_number(weight) and weight < math.inf for weight in value.values())


def _integer(least: int) -> Values:
    return Values(f"an int >= {least}", lambda v: _is_int(v) and int(v) >= least)


def _fraction(most: float) -> Values:
    return Values(f"a float in (0, {most}]", lambda v: _is_positive_float(v) and v <= most)


COUNT, FRACTION = _integer(1), _fraction(1)
_FLAG = Values("a bool", lambda v: isinstance(v, bool | np.bool_))
_NUMBER = Values("a float >= 0", is_number)
_RANDOM_STATE = Values("a RandomState", lambda v: isinstance(v, np.random.RandomState))
_NUMBERED_GPU = Values(
    "'cuda:N'", lambda v: isinstance(v, str) and bool(re.fullmatch(r"cuda:[0-9]+", v))
)
_WEIGHTS = Values("a dict from labels to weights >= 0", _are_weights)
_WEIGHTS_BY_OUTPUT = Values(
    "a list of one dict for each output",
    lambda v: isinstance(v, list | tuple) and all(map(_are_weights, v)),
)

PARAMETERS = {
    "n_estimators": Parameter(
        [COUNT, "auto"],
        "The number of trees. 'auto' adds them until the out-of-bag loss is stable, which takes "
        "from 100 to 2,000, and gives the same forest as asking for `n_estimators_` trees.",
    ),
    "max_depth": Parameter([COUNT, None], "The most splits between the root and a leaf."),
    "min_samples_split": Parameter(
        [_integer(2), FRACTION],
        "The fewest distinct rows in a node that splits. A float is a fraction of a tree's draws.",
    ),
    "min_samples_leaf": Parameter(
        [COUNT, Values("a float in (0, 1)", lambda v: FRACTION.test(v) and v < 1)],
        "The fewest distinct rows in a leaf. A float is a fraction of a tree's draws.",
    ),
    "min_weight_fraction_leaf": Parameter(
        [Values("a float in [0, 0.5]", lambda v: is_number(v, 0.5))],
        "The least fraction of a tree's weight in a leaf.",
    ),
    "max_features": Parameter(
        ["sqrt", "log2", COUNT, FRACTION, None],
        "How many columns each node compares, of those that vary in it. None means all.",
    ),
    "max_leaf_nodes": Parameter(
        [_integer(2), None],
        "Keep the leaves that growing the best split first would give, up to this many.",
    ),
    "min_impurity_decrease": Parameter(
        [_NUMBER],
        "The least decrease in impurity for a split, times the node's fraction of the weight.",
    ),
    "bootstrap": Parameter([_FLAG], "Whether trees draw their rows with replacement."),
    "class_weight": Parameter(
        [_WEIGHTS, _WEIGHTS_BY_OUTPUT, "balanced", "balanced_subsample", None],
        "Multiplies each row's weight. 'balanced' gives every class the same total weight, and "
        "'balanced_subsample' does so within each tree's own sample.",
    ),
    "splitter": Parameter(
        ["best", "random"],
        "'random' tries one threshold in each column, drawn evenly over the node's values.",
    ),
    "ccp_alpha": Parameter(
        [_NUMBER],
        "The price of a split. Each tree is pruned to the least impurity plus the price of all.",
    ),
    "monotonic_cst": Parameter(
        [
            Values("-1, 0 or 1 for each column, a dict of those by column name", _is_collection),
            None,
        ],
        "With 1, the prediction never falls as the column rises; with -1 it never rises. It "
        "applies to a single target, or to the probability of the second of two classes.",
    ),
    "warm_start": Parameter(
        [_FLAG], "Whether `fit` keeps the trees it has, and adds as many as make `n_estimators`."
    ),
    "voting": Parameter(
        ["soft", "hard"],
        "'soft' averages the trees' class probabilities. 'hard' gives each tree one vote.",
    ),
    "categorical_features": Parameter(
        ["from_dtype", Values("column names, indices, a mask", _is_list), None],
        "The columns whose values have no order. 'from_dtype' takes unordered categories, and "
        "text that is neither amounts nor dates. Such text is ordered alphabetically if a list or "
        "None leaves it out.",
    ),
    "calendar_features": Parameter(
        [_FLAG],
        "Whether trees may also split a column of dates by its weekday, day of the year, day of "
        "the month, hour and minute, in its own time zone. Each is offered only where the "
        "training data show a pattern that repeats.",
    ),
    "n_jobs": Parameter(
        [Values("a non-zero int", lambda v: _is_int(v) and v != 0), None],
        "CPU threads. None is every core that the process may use, or a worker's part of them.",
    ),
    "random_state": Parameter(
        [_integer(0), _RANDOM_STATE, None],
        "One seed gives one forest, on every device and with any number of threads.",
    ),
    "verbose": Parameter(
        [_FLAG, _integer(0)], "Whether `fit` shows a progress bar with the time left."
    ),
    "max_samples": Parameter(
        [COUNT, Values("a float > 0", _is_positive_float), None],
        "The draws for each tree; a float is a fraction of the rows, and None is one per row. "
        "Without `bootstrap` they are drawn without replacement. With `groups` in `fit`, this "
        "counts groups and not rows.",
    ),
    "device": Parameter(
        ["auto", "cpu", "cuda", _NUMBERED_GPU],
        "'auto' leaves GPU arrays where they are, and sends a job to a GPU if that saves time, "
        "start-up included. If that GPU is full or fails, the CPU takes over, with one warning.",
    ),
    "kernels": Parameter(
        ["auto", "compiled", "portable"],
        "'portable' is array code that needs no compiler, and is much slower. 'auto' uses it for "
        "small jobs, until compiling pays.",
    ),
    "max_memory": Parameter(
        [Values("a number of bytes", lambda v: is_number(v) and 1 <= v < math.inf), None],
        "The working memory of a fit, beyond the input and the forest. None is half of what is "
        "free. It never changes the forest.",
    ),
}


TREE_COUNT = Parameter([COUNT], "The number of trees.")
ISOLATION_PARAMETERS = PARAMETERS | {
    "n_estimators": TREE_COUNT,
    "max_samples": Parameter(
        ["auto", COUNT, FRACTION],
        "The draws for each tree; a float is a fraction of the rows. 'auto' is 256, or all if "
        "fewer.",
    ),
    "max_features": Parameter(
        [COUNT, FRACTION], "How many columns each tree may split on; a float is a fraction of them."
    ),
    "contamination": Parameter(
        ["auto", _fraction(0.5)],
        "The fraction of the training rows that count as outliers. 'auto' puts the threshold at "
        "a score of -0.5.",
    ),
}

IMPUTER_PARAMETERS = PARAMETERS | {
    "n_estimators": TREE_COUNT._replace(meaning="The number of trees for each column."),
    "min_samples_split": Parameter(
        ["auto", _integer(2), FRACTION],
        "The fewest distinct rows in a node that splits. 'auto' is 8, or a thousandth of the rows "
        "if that is more, so that the model of a large table stays small.",
    ),
    "max_samples": Parameter(
        [COUNT, FRACTION, None],
        "The most rows for each tree, or groups if `fit` has those. A float is a fraction of those "
        "in which the column is known, and None is all.",
    ),
    "n_sweeps": Parameter(
        [COUNT],
        "How often `transform` predicts each missing cell, from the latest values of the others.",
    ),
}

AUTO_PARAMETERS = {
    "n_estimators": PARAMETERS["n_estimators"]._replace(
        meaning="The number of bagged trees. 'auto' is 500 for a small table, down to 100 for a "
        "large one. Early stopping sets the number of boosted trees."
    ),
    "class_weight": Parameter(
        [_WEIGHTS, "balanced", None],
        "Multiplies each row's weight. The probabilities are calibrated for the weighted classes.",
    ),
}


def supervised(for_classes: bool) -> dict[str, Parameter]:
    """The parameters of a classifier, or of a regressor."""
    names = [name for name, own in CRITERIA.items() if bool(own.class_impurity) == for_classes]
    default, example = ("accuracy", "roc_auc") if for_classes else ("R²", "neg_mean_squared_error")
    scorer = Values(f"a scorer name such as {example!r}", lambda v: is_scorer_name(v, for_classes))
    return PARAMETERS | {
        "criterion": Parameter(names, "The impurity that splits decrease."),
        "oob_score": Parameter(
            [_FLAG, Values("a callable", callable), scorer],
            "Whether to score each training row by the trees that did not draw it. A scorer or a "
            f"callable `metric(y_true, y_pred)` replaces {default}. The score is not weighted.",
        ),
    }


def check(model: Any) -> None:
    for name, value in vars(model).items():
        if (own := model._parameters.get(name)) and not own.accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(model).__name__} must be {own.words}. "
                f"Got {value!r}."
            )


def _or_word(name: str, word: str, meaning: str) -> Parameter:
    own = PARAMETERS[name]
    return Parameter([word, *own.kinds], f"{own.meaning} {word!r} {meaning}.")


_MANY_FEATURES = _or_word("max_features", "sqrt+20", "is 20 more than 'sqrt'")
SURVIVAL_PARAMETERS = PARAMETERS | {
    "max_features": _MANY_FEATURES,
    "n_estimators": TREE_COUNT,
    "oob_score": Parameter([_FLAG], "Whether to compute Harrell's C out of bag."),
    "max_samples": _or_word("max_samples", "auto", "is 3 / ∛rows, but from 0.2 to 1"),
}
HONEST_PARAMETERS = supervised(for_classes=False) | {
    "n_estimators": TREE_COUNT._replace(
        meaning="The number of trees. Standard errors need about 1,000, and are too large with few."
    ),
    "max_samples": Parameter(
        [_fraction(0.5)],
        "The fraction of the rows, or of the groups, that a tree draws. Half of those choose its "
        "splits, and the other half fill its leaves.",
    ),
    "max_features": _MANY_FEATURES,
}


def describe(defaults: dict[str, Any], parameters: dict[str, Parameter]) -> str:
    """The Parameters section of a docstring."""
    lines = ["Parameters", "----------"]
    for name, default in defaults.items():
        lines.append(f"{name} : {parameters[name].words}, default={default!r}")
        lines.append(textwrap.indent(textwrap.fill(parameters[name].meaning, 84), "    "))
    return "\n".join(lines)
