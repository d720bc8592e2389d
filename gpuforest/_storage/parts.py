"""The mapping between a record's parts and the estimators' private attributes.

The keys are the format, which docs/file-format.md describes. The attributes and their classes may
change freely. A part may hold plain values, arrays, and other estimators.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest._analysis.effects import Residuals
from gpuforest._analysis.intervals import Calibration
from gpuforest._arrays.backend import HOST
from gpuforest._auto.additive import AdditiveModel, Terms
from gpuforest._auto.blend import Blend
from gpuforest._estimators.auto_forest import AutoForest
from gpuforest._estimators.base import BaseTrees, TableEstimator
from gpuforest._estimators.causal_forest import CausalForest
from gpuforest._estimators.column_forests import ColumnForest
from gpuforest._estimators.decision_tree import BaseDecisionTree
from gpuforest._estimators.ensemble import FitRecord, SampledTrees, TrainingRows
from gpuforest._estimators.imputer import ForestImputer
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest._estimators.stored import PARTS, Part
from gpuforest._estimators.survival_forest import RandomSurvivalForest
from gpuforest._kernels.contract import SplitParameters
from gpuforest._model.forest import Forest, Units
from gpuforest._model.members import Members
from gpuforest._model.schema import Schema
from gpuforest._recipes.honest import HonestSampler
from gpuforest._recipes.isolation import IsolationSampler, isolation_recipe
from gpuforest._rules.criteria import CRITERIA
from gpuforest._storage.scalars import from_parts, in_parts
from gpuforest._tables.profile import Profile, Rounded
from gpuforest._training.recipe import Recipe, StoppingParameters
from gpuforest._training.sampled_tables import SampledTables
from gpuforest._training.samplers import Groups, Sampler


class Keyed(NamedTuple):
    """Stores a named tuple as a dict with these keys, in the order of its fields. None stays."""

    kind: Any
    keys: str

    def write(self, value: Any) -> Any:
        return None if value is None else dict(zip(self.keys.split(), value, strict=True))

    def read(self, stored: Any) -> Any:
        return None if stored is None else self.kind(*(stored[key] for key in self.keys.split()))


def each(attribute: str, write: Callable[[Any], Any], read: Callable[[Any], Any]) -> Part:
    """A tuple, stored as a list."""
    return Part(attribute, lambda own: list(map(write, own)), lambda own: tuple(map(read, own)))


def _write_forest(forest: Forest | None) -> dict[str, Any] | None:
    if forest is None:
        return None
    return {"arrays": forest.at(HOST).arrays, "units": list(forest.units)}


def _read_forest(stored: dict[str, Any] | None) -> Forest | None:
    if stored is None:
        return None
    arrays = {name: np.asarray(array) for name, array in stored["arrays"].items()}
    return Forest(arrays, Units(*stored["units"]))


_SPLITS = Keyed(
    SplitParameters, "criterion max_features min_samples_split min_samples_leaf random_splits"
)
_STOPPING = Keyed(
    StoppingParameters,
    "max_depth max_leaf_nodes min_weight_fraction_leaf min_impurity_decrease ccp_alpha",
)
_GROUPS = Keyed(Groups, "n_groups of_weighted of_zero_weight")
_ROWS = Keyed(TrainingRows, "n_rows zero_weight checksum groups_checksum")
_TABLES = Keyed(SampledTables, "n_columns columns_per_tree n_categories")
_PROFILE = Keyed(Profile, "n_rows n_sampled n_missing least greatest")
_ROUNDED = Keyed(Rounded, "columns least greatest")
_TARGETS = Keyed(Members, "values leaf first rank cumulative_weight")
_COLUMN_FOREST = Keyed(ColumnForest, "column estimator least greatest cells")
_RESIDUALS = Keyed(Residuals, "outcome treatment variance weights two_values")
_TERMS = Keyed(Terms, "column low high if_missing")
_CALIBRATION = Keyed(Calibration, "padding stretches n_groups")


def _write_column_forest(own: ColumnForest) -> dict[str, Any]:
    return _COLUMN_FOREST.write(own._replace(cells=list(map(in_parts, own.cells))))


def _read_column_forest(stored: dict[str, Any]) -> ColumnForest:
    return _COLUMN_FOREST.read(stored | {"cells": list(map(from_parts, stored["cells"]))})


def _write_fit(fit: FitRecord) -> dict[str, Any]:
    recipe, rows, sampler = fit.recipe, fit.rows, fit.recipe.sampler
    stored = {
        "seeds": recipe.seeds,
        **_SPLITS.write(recipe.splitting),
        **_STOPPING.write(recipe.stopping),
        "criterion": recipe.criterion.name,
        "monotonic_cst": list(recipe.monotonic),
        "categorical_features": list(recipe.categorical),
        "balance_each_tree": recipe.balance_each_tree,
        "n_draws": sampler.n_draws,
        "with_replacement": sampler.with_replacement,
        "groups": _GROUPS.write(sampler.groups),
    }
    if isinstance(rows, TrainingRows):
        return stored | {"rows": _ROWS.write(rows), "honest": sampler.holds_out}
    pool = {"n_rows": sampler.n_rows, "positions": sampler.row_numbers}
    pool["weights"] = getattr(sampler, "chances", None)
    return stored | {"pool": pool | _TABLES.write(rows[:3])}


def _read_fit(fit: dict[str, Any]) -> FitRecord:
    """A recipe is restored only as far as it describes the trees. No more are grown from it."""
    draws = fit["n_draws"], fit["with_replacement"], _GROUPS.read(fit["groups"])
    if pool := fit.get("pool"):
        sampler = IsolationSampler(pool["n_rows"], *draws, pool["positions"], pool["weights"])
        tables = _TABLES.read(pool)
        recipe = isolation_recipe(fit["seeds"], sampler, tables)
        return FitRecord(recipe, tables)
    rows, criterion = _ROWS.read(fit["rows"]), CRITERIA[fit["criterion"]]
    kind = HonestSampler if fit.get("honest") else Sampler
    recipe = Recipe(
        fit["seeds"],
        kind(rows.n_rows - len(rows.weightless), *draws),
        criterion,
        _SPLITS.read(fit | {"criterion": criterion.formula}),
        _STOPPING.read(fit),
        categorical=tuple(fit["categorical_features"]),
        balance_each_tree=fit["balance_each_tree"],
        monotonic=tuple(fit["monotonic_cst"]),
    )
    return FitRecord(recipe, rows)


def _write_blend(blend: Blend) -> dict[str, Any]:
    terms, centres, coefficients = blend.additive
    stored = {
        "forest_weight": blend.forest_weight,
        "intercept": blend.intercept,
        "smoothing": blend.smoothing,
    }
    return stored | _TERMS.write(terms) | {"centres": centres, "coefficients": coefficients}


def _read_blend(stored: dict[str, Any]) -> Blend:
    additive = AdditiveModel(_TERMS.read(stored), stored["centres"], stored["coefficients"])
    return Blend(stored["forest_weight"], stored["intercept"], additive, None, stored["smoothing"])


PARTS[TableEstimator] = {
    "schema": Part("_schema", Schema.to_record, Schema.from_record),
    "profile": Part("_profile", _PROFILE.write, _PROFILE.read),
}
PARTS[ForestImputer] = {
    key: each(f"_{key}", _write_column_forest, _read_column_forest) for key in ("drafts", "forests")
}
PARTS[BaseTrees] = {
    "forest": Part("_forest", _write_forest, _read_forest),
    "rounded_columns": Part("_rounded", _ROUNDED.write, _ROUNDED.read),
}
PARTS[BaseDecisionTree] = {"criterion": Part("_fitted_criterion")}
PARTS[SampledTrees] = {"seed": Part("_seed"), "fits": each("_fits", _write_fit, _read_fit)}
PARTS[AutoForest] = {
    "blend": Part("_blend", _write_blend, _read_blend),
    "boosted_forest": Part("_blend.boosted", _write_forest, _read_forest),
}
PARTS[IsolationForest] = {"mean_path_length": Part("_usual_length")}
PARTS[RandomSurvivalForest] = {
    "leaf_targets": each("_forest.members", _TARGETS.write, _TARGETS.read)
}
PARTS[CausalForest] = {
    "residuals": Part("_residuals", _RESIDUALS.write, _RESIDUALS.read),
    "effect_unit": Part("_effect_unit"),
}
PARTS[RandomForestQuantileRegressor] = PARTS[RandomSurvivalForest] | {
    "calibrations": each("_calibrations", _CALIBRATION.write, _CALIBRATION.read),
}
