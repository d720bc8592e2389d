"""The tables to measure on: generated, bundled with scikit-learn, or read from GPUFOREST_DATA."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets

Arrays = tuple[NDArray[Any], NDArray[Any]]

# A smaller table leaves too few test rows to estimate a loss from.
MIN_ROWS = 50


@dataclass(frozen=True)
class Table:
    name: str
    X: NDArray[np.float32]  # (rows, columns), NaN where missing
    y: NDArray[Any]  # (rows,): int32 class codes from 0, or float64 targets
    is_classification: bool


def _tall(rows: int) -> Arrays:
    # The shape of HIGGS. Half the labels are drawn at random, so the trees fill out as they do
    # there, and the best possible accuracy is about the same: 0.75.
    return datasets.make_classification(
        rows, 28, n_informative=14, n_clusters_per_class=8, flip_y=0.5, random_state=0
    )


def _wide(rows: int) -> Arrays:
    return datasets.make_classification(
        rows, 1000, n_informative=20, n_redundant=30, flip_y=0.1, random_state=0
    )


def _many_classes(rows: int) -> Arrays:
    return datasets.make_classification(
        rows, 32, n_informative=20, n_classes=100, class_sep=2.0, random_state=0
    )


def _regression(rows: int) -> Arrays:
    return datasets.make_friedman1(rows, 20, noise=1.0, random_state=0)


# Each generator with its row count at scale 1.
GENERATED: dict[str, tuple[Callable[[int], Arrays], int]] = {
    "tall": (_tall, 200_000),
    "wide": (_wide, 5_000),
    "many_classes": (_many_classes, 25_000),
    "regression": (_regression, 50_000),
}
BUNDLED = {"digits": datasets.load_digits, "breast_cancer": datasets.load_breast_cancer}


def real_table_names() -> list[str]:
    """The tables in the folder that GPUFOREST_DATA names; none when it is not set."""
    return list(_catalog())


def table_names() -> list[str]:
    """Every name that `load_table` takes."""
    return [*GENERATED, *BUNDLED, *real_table_names()]


def load_table(name: str, scale: float = 1.0) -> Table:
    """Load a table. `scale` multiplies the row count of a generated one."""
    if name in GENERATED:
        generate, rows = GENERATED[name]
        X, y = generate(max(MIN_ROWS, round(rows * scale)))
        is_classification = name != "regression"
    elif name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True)
        is_classification = True
    elif entry := _catalog().get(name):
        X, y = _read(entry)
        is_classification = entry["task"] == "classification"
    else:
        raise ValueError(f"No table is called {name!r}. Choose from {', '.join(table_names())}.")
    if is_classification:
        y = np.unique(y, return_inverse=True)[1].astype(np.int32)
    else:
        y = y.astype(np.float64)
    return Table(name, np.ascontiguousarray(X, dtype=np.float32), y, is_classification)


def _catalog() -> dict[str, dict[str, Any]]:
    folder = os.environ.get("GPUFOREST_DATA")
    if not folder:
        return {}
    entries = json.loads(Path(folder, "catalog.json").read_text(encoding="utf-8"))
    return {
        Path(entry["name"]).stem: entry | {"path": Path(folder, entry["name"])}
        for entry in entries
        if entry["rows"] >= MIN_ROWS
    }


def _read(entry: dict[str, Any]) -> Arrays:
    import pandas as pd

    def as_numbers(column: pd.Series) -> NDArray[np.float32]:
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(dtype=np.float32, na_value=np.nan)
        codes, _ = pd.factorize(column, sort=True)
        return np.where(codes < 0, np.nan, codes).astype(np.float32)

    path = entry["path"]
    frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    features = frame.drop(columns=[entry["target"], *entry["non_feature_columns"]])
    X = np.column_stack([as_numbers(features[name]) for name in features])
    return X, frame[entry["target"]].to_numpy()
