"""The tables to measure on: generated, bundled with scikit-learn, or read from GPUFOREST_DATA."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer

Arrays = tuple[Any, NDArray[Any]]

# A smaller table leaves too few test rows to estimate a loss from.
MIN_ROWS = 50


@dataclass(frozen=True)
class Dataset:
    name: str
    X: Any  # float32 (rows, columns), NaN where missing; dense or CSR
    y: NDArray[Any]  # (rows,): int32 class codes from 0, or float64 targets
    is_classification: bool
    frame: Any = None  # if set, gpuforest gets this, and X holds its ordinal codes


def _text(rows: int) -> Arrays:
    # Each row is the TF-IDF of 130 Zipf-distributed words, about 100 of them distinct. Beyond the
    # hundred commonest, one word in four is replaced by a word of the row's class with a near rank.
    n_words, n_classes, length = 100_000, 8, 130
    rng = np.random.default_rng(0)
    zipf = 1 / np.arange(1, n_words + 1)
    y = rng.integers(n_classes, size=rows)
    rank = rng.choice(n_words, (rows, length), p=zipf / zipf.sum())
    is_topical = (rng.random(rank.shape) < 1 / 4) & (rank >= 100)
    rank = np.where(is_topical, rank // n_classes * n_classes + y[:, None], rank)
    cells = np.repeat(np.arange(rows, dtype=np.int32), length), rank.ravel().astype(np.int32)
    counts = sparse.csr_array((np.ones(rank.size), cells), (rows, n_words))
    return TfidfTransformer().fit_transform(counts), y


_STRING_CATEGORIES = (3, 12, 60, 1_000, 20_000)


def _strings(rows: int) -> Arrays:
    # The first columns are codes, which `_with_strings` spells out.
    rng = np.random.default_rng(0)
    codes = [(count * rng.random(rows) ** 2).astype(int) for count in _STRING_CATEGORIES]
    numbers = rng.normal(size=(rows, 10))
    effects = sum(rng.normal(size=code.max() + 1)[code] for code in codes)
    score = effects + numbers[:, 0] * numbers[:, 1] + numbers[:, 2] + rng.normal(size=rows)
    return np.column_stack([*codes, numbers]), score > np.median(score)


def _with_strings(X: NDArray[np.float32]) -> Any:
    import pandas as pd

    frame = pd.DataFrame(X).add_prefix("x")
    for name, count in zip(frame, _STRING_CATEGORIES, strict=False):
        words = np.array([f"category {code:05}" for code in range(count)], object)
        frame[name] = words[frame[name].to_numpy(int)]
    return frame


_classes = partial(datasets.make_classification, n_informative=20, random_state=0)
# This has the shape of HIGGS. Half the labels are drawn at random, so that the trees grow as large
# as they do there, and the best possible accuracy is about the same: 0.75.
_tall = partial(_classes, n_features=28, n_informative=14, n_clusters_per_class=8, flip_y=0.5)
_friedman = partial(datasets.make_friedman1, n_features=20, noise=1.0, random_state=0)

# Each generator with its row count at scale 1.
GENERATED: dict[str, tuple[Callable[[int], Arrays], int]] = {
    "tall": (_tall, 200_000),
    "wide": (partial(_classes, n_features=1000, n_redundant=30, flip_y=0.1), 5_000),
    "many_classes": (partial(_classes, n_features=32, n_classes=100, class_sep=2.0), 25_000),
    "regression": (_friedman, 50_000),
    "text": (_text, 20_000),
    "strings": (_strings, 100_000),
}
BUNDLED = {"digits": datasets.load_digits, "breast_cancer": datasets.load_breast_cancer}


def real_table_names() -> list[str]:
    """The tables in the folder that GPUFOREST_DATA names; none when it is not set."""
    return list(_catalog())


def table_names() -> list[str]:
    """Every name that `load_table` takes."""
    return [*GENERATED, *BUNDLED, *real_table_names()]


def load_table(name: str, scale: float = 1.0, raw: bool = False) -> Dataset:
    """Load a table. `scale` multiplies the row count of a generated one.

    With `raw`, a real table and "strings" also come as a frame.
    """
    frame, is_classification = None, name != "regression"
    if name in GENERATED:
        generate, rows = GENERATED[name]
        X, y = generate(max(MIN_ROWS, round(rows * scale)))
    elif name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True)
    elif entry := _catalog().get(name):
        frame, X, y = _read(entry)
        is_classification = entry["task"] == "classification"
    else:
        raise ValueError(f"No table is called {name!r}. Choose from {', '.join(table_names())}.")
    if is_classification:
        y = np.unique(y, return_inverse=True)[1].astype(np.int32)
    else:
        y = y.astype(np.float64)
    X = X.astype(np.float32) if sparse.issparse(X) else np.ascontiguousarray(X, dtype=np.float32)
    if raw and name == "strings":
        frame = _with_strings(X)
    return Dataset(name, X, y, is_classification, frame if raw else None)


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


def _read(entry: dict[str, Any]) -> tuple[Any, NDArray[np.float32], NDArray[Any]]:
    """The features as a frame, the same with ordinal codes for text, and the target."""
    import pandas as pd

    def as_numbers(column: pd.Series) -> NDArray[np.float32]:
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(dtype=np.float32, na_value=np.nan)
        codes, _ = pd.factorize(column, sort=True)
        return np.where(codes < 0, np.nan, codes).astype(np.float32)

    path = entry["path"]
    frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    X = frame.drop(columns=[entry["target"], *entry["non_feature_columns"]])
    codes = np.column_stack([as_numbers(X[name]) for name in X])
    return X, codes, frame[entry["target"]].to_numpy()
