"""The one migration: from the attributes that gpuforest 0.1.0 stored to the record of today.

It reads plain data and uses no class of the package. A named tuple of 0.1.0 arrives from a file as
a dict, and from a pickle as a tuple that is read by position.
"""

from collections.abc import Collection
from typing import Any

import numpy as np


def migrate(state: dict[str, Any], keys: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """An estimator's plain attributes, and those parts of its record that are among `keys`."""
    attributes = {name: value for name, value in state.items() if name != "_state_version"}
    parts = {
        key: convert(attributes.pop(name))
        for key, (name, convert) in _PARTS.items()
        if key in keys and name in attributes
    }
    unrecorded = {"rounded_columns": None, "profile": None}
    return attributes, parts | (unrecorded if "forest" in parts else {})


def renamed(arrays: dict[str, Any]) -> dict[str, Any]:
    """A forest's arrays, packed or not, under today's names."""
    names = {"levels": "categories", "first_level": "first_category", "n_levels": "n_categories"}
    return {names.get(name, name): array for name, array in arrays.items()}


def _fields(old: Any, names: str = "") -> dict[str, Any]:
    if isinstance(old, tuple):
        return dict(zip(names.split(), old, strict=False))
    return old if isinstance(old, dict) else vars(old)


def _forest(old: Any) -> dict[str, Any]:
    """A category set always went against the missing values."""
    arrays = renamed(_fields(old)["arrays"])
    arrays["categories_left"] = ~arrays["missing_left"][arrays["column"] < 0]
    return {"arrays": arrays, "units": list(_fields(old)["units"])}


def schema_record(old: Any) -> dict[str, Any]:
    """Nothing was rounded to float32, and any value that was not exactly a category was missing."""
    schema, special = _fields(old), []
    for at, column in schema["special"]:
        scale = {name: column[name] for name in ("kind", "origin", "step", "anchors")}
        added = {"categories": column["levels"], "strays": [], "isolates_new": False}
        special.append([at, scale | added])
    every = np.ones(schema["n_columns"], bool)
    return {"names": schema["names"], "is_float32": ~every, "is_strict": every, "special": special}


def _fit(old: Any) -> dict[str, Any]:
    fit = _fields(old, "recipe criterion rows")
    names = "seeds sampling search limits categorical balance_each_tree monotonic"
    recipe = _fields(fit["recipe"], names)
    names = "criterion max_features min_split_rows min_leaf_rows random_cuts"
    search = _fields(recipe["search"], names)
    names = "max_depth max_leaves min_leaf_weight_fraction min_impurity_decrease ccp_alpha"
    limits = _fields(recipe["limits"], names)
    return {
        "seeds": recipe["seeds"],
        "criterion": fit["criterion"],
        "random_splits": search["random_cuts"],
        "max_features": search["max_features"],
        "min_samples_split": search["min_split_rows"],
        "min_samples_leaf": search["min_leaf_rows"],
        "max_depth": limits["max_depth"],
        "max_leaf_nodes": limits["max_leaves"],
        "min_weight_fraction_leaf": limits["min_leaf_weight_fraction"],
        "min_impurity_decrease": limits["min_impurity_decrease"],
        "ccp_alpha": limits["ccp_alpha"],
        "monotonic_cst": list(recipe["monotonic"]),
        "categorical_features": list(recipe["categorical"]),
        "balance_each_tree": recipe["balance_each_tree"],
        **_fields(recipe["sampling"], "n_draws with_replacement"),
        "groups": None,
        **(_pool if is_isolation(old) else _rows)(fit["rows"]),
    }


def is_isolation(fit: Any) -> bool:
    return len(_fields(fit, "recipe criterion rows")["rows"]) >= 6


def _rows(old: Any) -> dict[str, Any]:
    rows = _fields(old, "n_rows weightless checksum")
    checksums = {"checksum": rows["checksum"], "groups_checksum": -1}
    return {"rows": {"n_rows": rows["n_rows"], "zero_weight": rows["weightless"]} | checksums}


def _pool(old: Any) -> dict[str, Any]:
    pool = dict(_fields(old, "n_rows kept weights n_columns columns_per_tree n_levels"))
    pool["positions"], pool["n_categories"] = pool.pop("kept"), pool.pop("n_levels")
    return {"pool": pool}


def _leaf_targets(old: Any) -> dict[str, Any]:
    targets = dict(_fields(old, "values leaf first rank reach"))
    targets["cumulative_weight"] = targets.pop("reach")
    return targets


def _calibration(old: Any) -> dict[str, Any]:
    return _fields(old, "padding stretches") | {"n_groups": 0}


_PARTS: dict[str, tuple[str, Any]] = {
    "schema": ("_schema", schema_record),
    "forest": ("_forest", _forest),
    "criterion": ("_fitted_criterion", lambda name: name),
    "seed": ("_seed", lambda seed: seed),
    "fits": ("_rounds", lambda old: list(map(_fit, old))),
    "mean_path_length": ("_usual_length", lambda length: length),
    "leaf_targets": ("_members", lambda old: list(map(_leaf_targets, old))),
    "calibrations": ("_calibrations", lambda old: list(map(_calibration, old))),
}
