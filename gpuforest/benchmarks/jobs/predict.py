"""Batch prediction, beside every CPU predictor that is installed.

scikit-learn and Treelite are given gpuforest's own trees. oneDAL and YDF grow their own.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gpuforest.benchmarks.contenders import CONTENDERS
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.measure import Case
from gpuforest.benchmarks.tables import load_table
from gpuforest.export import to_sklearn, to_treelite

_SHARES = {"tall": 0.25, "regression": 0.6, "many_classes": 0.6, "wide": 1.0, "digits": 1.0}


def races(scale: float, threads: int) -> Iterator[Race]:
    for name, share in _SHARES.items():
        table = load_table(name, scale * share)
        for depth in (None, 8):
            case, ours = Case(table, 100, depth, threads, 0.5), CONTENDERS["gpuforest-cpu"]
            X, new, y, _ = case.split(ours, 0)
            model = case.build(ours, 0).fit(X, y)
            twin = to_sklearn(model, allow_rounding=True).set_params(n_jobs=threads)
            others: dict[str, Callable[[], object]] = {"sklearn": partial(case.predict, twin, new)}
            if find_spec("sklearnex"):
                peer = case.build(CONTENDERS["onedal"], 0).fit(X, y)
                others["oneDAL"] = partial(case.predict, peer, new)
            if find_spec("treelite"):
                predict = import_module("treelite.gtil").predict
                others["Treelite"] = partial(predict, to_treelite(model), new, nthread=threads)
            if find_spec("ydf"):
                others["YDF"] = _ydf(case, X, y, new)
            title = f"{len(new):,} rows of {name}, {f'depth {depth}' if depth else 'fully grown'}"
            yield Race(title, partial(case.predict, model, new), others)


def _ydf(case: Case, X: Any, y: Any, new: Any) -> Callable[[], object]:
    ydf = import_module("ydf")
    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if case.table.is_classification else ydf.Task.REGRESSION,
        num_trees=case.trees,
        max_depth=case.max_depth + 1 if case.max_depth else -1,  # It counts the root.
        min_examples=1,
        winner_take_all=False,
        compute_oob_performances=False,
        num_threads=case.threads,
    )
    model = learner.train({"X": X, "y": y}, verbose=0)
    return partial(model.predict, {"X": new}, num_threads=case.threads)
