import copy

import numpy as np
from sklearn.base import is_classifier

import gpuforest
from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest._model.schema import PLAIN, Schema
from gpuforest.export import encode

KINDS = [
    name + task
    for name in ("RandomForest", "ExtraTrees", "BaggedTrees", "DecisionTree")
    for task in ("Classifier", "Regressor")
]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(240, 4)).astype(np.float32)
Y = X[:, 0] + X[:, 1] * X[:, 2]
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [-0.5, 0.5])]
X[RANDOM.random(X.shape) < 0.1] = np.nan


def fitted(kind, X=X, y=None, **settings):
    model = getattr(gpuforest, kind)(random_state=0, device="cpu", **settings)
    if "n_estimators" in model.get_params():
        model.n_estimators = 6
    default = LABELS if is_classifier(model) else Y
    return model.fit(X[:160], (default if y is None else y)[:160])


def table_of_categories(n_categories):
    number = np.arange(800) % n_categories
    y = np.random.default_rng(1).integers(0, 3, n_categories)[number]
    table = {"v": np.arange(800) % 3, "port": [f"port {n}" for n in number[:-9]] + [None] * 9}
    return table, y


def one_tree(X, y, kind=RandomForestClassifier, sample_weight=None, **settings):
    """A forest of one tree that sees every row and column."""
    defaults = {"bootstrap": False, "max_features": None, "random_state": 0, "device": "cpu"}
    return kind(1, **defaults | settings).fit(X, y, sample_weight)


def one_regression_tree(X, y, **settings):
    return one_tree(X, y, RandomForestRegressor, **settings)


def on_encoded_rows(model):
    """The model, made to take the matrix that its exports take."""
    model = copy.copy(model)
    model._schema = Schema(None, (PLAIN,) * model.n_features_in_)
    return model


def rows_on_thresholds(model, table, dtype, most_rows=300):
    """The table, and its rows moved to each side of a split on their path, or to an extreme."""
    with np.errstate(over="ignore"):
        rows = encode(model, table).astype(dtype)
    random = np.random.default_rng(0)
    moved = rows[random.integers(len(rows), size=most_rows)]
    extreme, every = moved.copy(), np.arange(most_rows)
    columns = random.integers(rows.shape[1], size=most_rows)
    extreme[every, columns] = random.choice([np.nan, np.inf, -np.inf], most_rows)
    is_category = model.is_categorical_[columns]
    new = np.array([len(column.categories) for column in model._schema.columns])[columns]
    extreme[every[is_category], columns[is_category]] = np.where(every % 2, new, np.nan)[
        is_category
    ]

    trees = getattr(model, "estimators_", [model])
    column, threshold = (
        np.concatenate([getattr(each.tree_, name) for each in trees])
        for name in ("feature", "threshold")
    )
    paths = on_encoded_rows(model).decision_path(moved)
    paths = paths[0] if isinstance(paths, tuple) else paths
    node = paths.indices[random.integers(paths.indptr[:-1], paths.indptr[1:])]
    is_numeric = (column[node] >= 0) & ~np.isnan(threshold[node])
    moved, node = moved[is_numeric], node[is_numeric]
    parts = [rows, extreme]
    with np.errstate(over="ignore"):
        on = threshold[node].astype(dtype)
        for values in (on, np.nextafter(on, -np.inf), np.nextafter(on, np.inf)):
            parts.append(moved.copy())
            parts[-1][np.arange(len(node)), column[node]] = values
    rows = np.concatenate(parts)
    rows[:, model.is_categorical_] = np.round(rows[:, model.is_categorical_])
    return rows
