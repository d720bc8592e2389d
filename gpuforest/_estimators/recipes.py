"""What a model's checked parameters mean for a given table."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuforest._arrays import Array
from gpuforest._kernels.contract import SplitParameters
from gpuforest._model.schema import Schema
from gpuforest._recipes.medians import RANKS, Medians
from gpuforest._rules.criteria import CRITERIA
from gpuforest._rules.packing import MAX_DRAWS_PER_ROW
from gpuforest._tables.matching import by_column_name, for_each_column
from gpuforest._training.leaves import LeafEstimator
from gpuforest._training.recipe import Recipe, StoppingParameters
from gpuforest._training.samplers import Groups, Sampler
from gpuforest._training.targets import Targets

_MAX_COUNT = 2**31 - 1


def make_recipe(model: Any, seeds: Array, sampler: Sampler, targets: Targets) -> Recipe:
    schema, criterion = model._schema, CRITERIA[model.criterion]
    min_leaf = _row_count(model.min_samples_leaf, sampler)
    relabeller, leaf_estimator = model._recipe_parts(sampler)
    if criterion.name == "absolute_error":
        stores_means = leaf_estimator == LeafEstimator()
        relabeller, leaf_estimator = RANKS, Medians(None if stores_means else leaf_estimator)
    return Recipe(
        seeds=seeds,
        sampler=sampler,
        criterion=criterion,
        splitting=SplitParameters(
            criterion=criterion.formula,
            max_features=encoded_count(getattr(model, "max_features", None), schema),
            min_split_rows=max(_row_count(model.min_samples_split, sampler), 2 * min_leaf),
            min_leaf_rows=min_leaf,
            random_splits=model._random_splits,
        ),
        stopping=StoppingParameters(
            max_depth=model.max_depth and int(model.max_depth),
            max_leaf_nodes=model.max_leaf_nodes and int(model.max_leaf_nodes),
            min_weight_fraction_leaf=float(model.min_weight_fraction_leaf),
            min_impurity_decrease=float(model.min_impurity_decrease),
            ccp_alpha=float(model.ccp_alpha),
        ),
        relabeller=relabeller,
        leaf_estimator=leaf_estimator,
        categorical=schema.categorical,
        balance_each_tree=getattr(model, "class_weight", None) == "balanced_subsample",
        monotonic=_directions(model.monotonic_cst, schema, targets),
    )


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state) % 2**63
    return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))


def make_sampler(
    max_samples: Any, bootstrap: bool, n_rows: int, groups: Groups | None = None
) -> Sampler:
    """With `groups`, `max_samples` counts them and not rows."""
    n_units = n_rows if groups is None else groups.n_groups
    if max_samples is None:
        return Sampler(n_rows, n_units, bootstrap, groups)
    is_count = isinstance(max_samples, Integral)
    n_draws = int(max_samples) if is_count else max(1, int(float(max_samples) * n_units))
    most = min(_MAX_COUNT * n_units // n_rows, MAX_DRAWS_PER_ROW * n_units)
    if n_draws > (most := most if bootstrap else n_units):
        raise ValueError(
            f"max_samples={max_samples} asks for {n_draws:,} draws"
            f"{'' if groups is None else ' of groups'}, but with bootstrap={bootstrap} the most is "
            f"{most:,}."
        )
    return Sampler(n_rows, n_draws, bootstrap, groups)


def _row_count(value: Any, sampler: Sampler) -> int:
    count = value if isinstance(value, Integral) else math.ceil(float(value) * sampler.mean_rows)
    return min(int(count), _MAX_COUNT // 2)


def encoded_count(max_features: Any, schema: Schema) -> int:
    """`max_features` counts the table's columns, and takes the same fraction of the encoded."""
    n_columns = len(schema.columns)
    return round(column_count(max_features, n_columns) * schema.n_encoded / n_columns)


def table_count(n_encoded: int, schema: Schema) -> int:
    """The number of the table's columns that `encoded_count` turned into `n_encoded`."""
    return round(n_encoded * len(schema.columns) / schema.n_encoded)


def column_count(max_features: Any, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        root = math.isqrt(n_columns)
        count = {"sqrt": root, "sqrt+20": root + 20, "log2": math.log2(n_columns)}[max_features]
    elif isinstance(max_features, Integral):
        count = int(max_features)
    else:
        count = float(max_features) * n_columns
    return min(max(1, int(count)), n_columns)


def _directions(setting: Any, schema: Schema, targets: Targets) -> tuple[int, ...]:
    if setting is None:
        return ()
    if targets.values.ndim > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if targets.n_classes not in (0, 1, 2):
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification."
        )
    directions = directions_of(setting, schema) + (0,) * len(schema.calendar)
    return directions if any(directions) and targets.n_classes != 1 else ()


def directions_of(setting: Any, schema: Schema) -> tuple[int, ...]:
    """What `monotonic_cst` asks of each of the table's columns."""
    if setting is None:
        return (0,) * len(schema.columns)
    if isinstance(setting := by_column_name(setting, schema.names), Mapping):
        names = schema.names or range(len(schema.columns))
        setting = for_each_column("monotonic_cst", setting, names, 0)
    directions = np.array(setting, object, ndmin=1).tolist()
    if len(directions) != len(schema.columns):
        raise ValueError(
            f"monotonic_cst has shape {len(directions)} but the input data X has "
            f"{len(schema.columns)} features."
        )
    if wrong := [each for each in directions if each not in (-1, 0, 1)]:
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1. It holds {wrong}."
        )
    reasons = dict.fromkeys(schema.categorical, "which is categorical and so has no order")
    reasons |= {at: "whose calendar the trees of this warm start use" for at, _ in schema.calendar}
    for at, reason in reasons.items():
        if directions[at]:
            raise ValueError(f"monotonic_cst constrains column {schema.quoted(at)}, {reason}.")
    return tuple(map(int, directions))
