"""Compare the auto forests with default CatBoost, LightGBM and random forests, on raw tables.

Every model runs on one thread, and its time is the CPU time of its fit. The real tables are read
from the folder that GPUFOREST_DATA names. Results that are already in the --json file are reused,
unless --models names their model, so the slow libraries need to run only once. gpuforest's times
include any compiling, so on a first run measure its models again.
"""

import argparse
import json
import time
import warnings
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import gpuforest
from gpuforest.benchmarks import report, tables
from gpuforest.benchmarks.arguments import Options

MODELS = ("auto", "forest", "catboost", "lightgbm", "sigmoid", "isotonic")
"""The last two are the default forest inside CalibratedClassifierCV."""
TUNED_ON = (
    *("adult", "belgian_motor_claims", "california_housing", "covertype_7class", "diamonds"),
    *("letter", "loans", "mammography", "titanic"),
)
"""The auto forests' constants were chosen on these tables. The others were held out."""
_ON_REQUEST = ("fashion_mnist",)
"""CatBoost takes minutes on these, so they run only if --tables names them."""
_MOST_ROWS, _MOST_COLUMNS = 10_000, 200
_MOST_CLASSES_FOR_CATEGORIES = 10
"""With more classes, CatBoost gets ordinal codes. Its target statistics would take many minutes."""
_NAMES = {"catboost": "CatBoost", "lightgbm": "LightGBM", "forest": "Default forest"}

Results = dict[str, dict[str, list[dict[str, float]]]]
"""For each table and model, the measurements of each split."""


def splits(n_rows: int) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """70% of the rows train and the rest test, up to 10,000 each. Small tables get more splits."""
    n_training = min(_MOST_ROWS, round(0.7 * n_rows))
    for seed in range(3 if n_rows < 5_000 else 1):
        order = np.random.default_rng(seed).permutation(n_rows)
        yield order[:n_training], order[n_training : n_training + _MOST_ROWS]


def _model_and_input(
    name: str, table: tables.Dataset, seed: int, n_training: int
) -> tuple[Any, Any]:
    import pandas as pd

    task = "Classifier" if table.is_classification else "Regressor"
    step = -(-table.X.shape[1] // _MOST_COLUMNS)  # A wide table keeps evenly spaced columns.
    codes = pd.DataFrame(table.X[:, ::step])
    X = codes if table.frame is None else table.frame.iloc[:, ::step]
    if name not in ("catboost", "lightgbm"):
        family = "AutoForest" if name == "auto" else "RandomForest"
        settings = {"n_jobs": 1, "device": "cpu", "kernels": "compiled", "random_state": seed}
        model = getattr(gpuforest, family + task)(**settings)
        if name in ("sigmoid", "isotonic"):  # Listed folds may lack a rare class.
            model = CalibratedClassifierCV(
                model, method=name, cv=list(KFold(5).split(range(n_training)))
            )
        return model, X
    X = X.set_axis([f"c{at}" for at in range(X.shape[1])], axis=1)
    X = X.astype({column: "int64" for column in X if X[column].dtype.kind == "M"})
    text = [column for column in X if not pd.api.types.is_numeric_dtype(X[column])]
    if name == "lightgbm":
        model = getattr(import_module(name), "LGBM" + task)(n_jobs=1, verbose=-1, random_state=seed)
        return model, X.astype(dict.fromkeys(text, "category"))
    if table.is_classification and table.y.max() >= _MOST_CLASSES_FOR_CATEGORIES:
        X, text = codes, []
    X = X.assign(
        **{column: X[column].astype(object).fillna("missing").astype(str) for column in text}
    )
    settings = {"thread_count": 1, "verbose": 0, "allow_writing_files": False, "random_seed": seed}
    return getattr(import_module(name), "CatBoost" + task)(cat_features=text, **settings), X


def measure(name: str, table: tables.Dataset) -> list[dict[str, float]]:
    measurements = []
    for seed, (training, test) in enumerate(splits(len(table.y))):
        model, X = _model_and_input(name, table, seed, len(training))
        began = time.process_time()
        model.fit(X.iloc[training], table.y[training])
        seconds = time.process_time() - began
        if table.is_classification:
            predicted = np.zeros((len(test), table.y.max() + 1))
            predicted[:, np.asarray(model.classes_, int)] = model.predict_proba(X.iloc[test])
        else:
            predicted = model.predict(X.iloc[test])
        measurements.append({"seconds": seconds, **losses(predicted, table.y[test])})
    return measurements


def losses(predicted: NDArray[Any], y: NDArray[Any]) -> dict[str, float]:
    """The squared error; or the Brier score, the log loss and the expected calibration error."""
    if predicted.ndim == 1:
        return {"loss": float(np.mean((predicted - y) ** 2))}
    is_true = y[:, None] == np.arange(predicted.shape[1])
    confidence = predicted.max(axis=1)
    excess = (confidence - (predicted.argmax(axis=1) == y))[np.argsort(confidence, stable=True)]
    return {
        "loss": float(np.mean(np.sum((predicted - is_true) ** 2, axis=1))),
        "log_loss": float(-np.mean(np.log(np.maximum(predicted[is_true], 1e-15)))),
        "calibration": float(sum(abs(part.sum()) for part in np.array_split(excess, 10)) / len(y)),
    }


def _means(results: Results, model: str, key: str) -> dict[str, float]:
    """The mean over the splits, for each table that has this measurement."""
    measured = {table: own[model] for table, own in results.items() if model in own}
    return {
        table: float(np.mean([each[key] for each in own]))
        for table, own in measured.items()
        if key in own[0]
    }


def ratios(results: Results, model: str, key: str = "loss") -> dict[str, float]:
    """For each table, the auto forest's measurement as a multiple of this model's."""
    ours, theirs = _means(results, "auto", key), _means(results, model, key)
    return {table: ours[table] / theirs[table] for table in ours if table in theirs}


def summary(results: Results) -> str:
    """Markdown tables of the auto forest's losses and times, relative to each other model's."""

    def geometric_mean(by_table: dict[str, float]) -> str:
        return f"{np.exp(np.mean(np.log(list(by_table.values())))):.3f}" if by_table else ""

    lines = {table: {"Auto's loss over": table} for table in results}
    overall = []
    for model in MODELS[1:]:
        if not (own := ratios(results, model)):
            continue
        for table, line in lines.items():
            line[model] = f"{own[table]:.3f}" if table in own else ""
        seconds = [
            sum(_means(results, name, "seconds")[table] for table in own)
            for name in ("auto", model)
        ]
        held_out = {table: ratio for table, ratio in own.items() if table not in TUNED_ON}
        line = {
            "Auto over": model,
            "Loss": geometric_mean(own),
            "Held out": geometric_mean(held_out),
        }
        line["Median"] = f"{np.median(list(own.values())):.3f}"
        line["Worst"] = f"{max(own.values()):.3f}"
        line["Log loss"] = geometric_mean(ratios(results, model, "log_loss"))
        line["Calibration error"] = geometric_mean(ratios(results, model, "calibration"))
        overall.append(line | {"CPU seconds": "{:.0f} / {:.0f}".format(*seconds)})
    if not overall:
        return "There is nothing to compare yet."
    return f"{report.markdown(list(lines.values()))}\n\n{report.markdown(overall)}"


def draw(results: Results) -> Any:
    from gpuforest.benchmarks.chart import dot_chart

    series: dict[str, dict[str, float]] = {label: {} for label in _NAMES.values()}
    for model, label in _NAMES.items():
        for name, ratio in ratios(results, model).items():
            series[label][name + " *" * (name not in TUNED_ON)] = min(1 / ratio, 2.0)
    ticks = {tick: f"{tick}x" for tick in (0.9, 1, 1.1, 1.25, 1.5)} | {2: "≥2x"}
    label = "Test loss relative to the auto forest's (* held out from its tuning)"
    return dot_chart(series, ticks, label)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m gpuforest.benchmarks.accuracy", description=__doc__)
    add = Options(parser)
    choices = [*tables.BUNDLED, *tables.real_table_names()]
    add.names("--tables", "the tables (default: the real ones, or else scikit-learn's)", choices)
    add.names("--models", "measure only these, even if they have results", MODELS)
    add.output_file("--json", "read earlier results from this file, and write all to it")
    add.output_file("--chart", "draw the losses in this picture")
    options = parser.parse_args(arguments)
    is_resumed = options.json and options.json.exists()
    results: Results = json.loads(options.json.read_bytes()) if is_resumed else {}

    installed = [name for name in MODELS if name not in ("catboost", "lightgbm") or find_spec(name)]
    usual = [name for name in tables.real_table_names() if name not in _ON_REQUEST]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in options.tables or usual or tables.BUNDLED:
            table, own = tables.load_table(name, raw=True), results.setdefault(name, {})
            for model in options.models or [each for each in installed if each not in own]:
                if table.is_classification or model not in ("sigmoid", "isotonic"):
                    own[model] = measure(model, table)
                if options.json:
                    options.json.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    print(summary(results))
    if options.chart:
        draw(results).savefig(options.chart, dpi=120)


if __name__ == "__main__":
    main()
