"""Jobs that time predicting with a fitted forest, and storing it."""

import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss

import gpuforest
from gpuforest.benchmarks.contenders import CONTENDERS, CPU
from gpuforest.benchmarks.jobs.timing import Benchmark, fitted, if_installed, sklearn_twin
from gpuforest.benchmarks.measure import Case, describe_depth
from gpuforest.benchmarks.tables import load_table
from gpuforest.export import to_treelite

_PREDICTED = {"tall": 0.25, "regression": 0.6, "many_classes": 0.6, "wide": 1.0, "digits": 1.0}
"""The fraction of each table's rows."""
_SERVED_ROWS = 1000
_QUANTILES = [0.05, 0.5, 0.95]
_QUANTILE_SETTINGS: dict[str, dict[str, Any]] = {
    "full trees": {},
    "leaves of 5, all kept": {"min_samples_leaf": 5, "max_samples_leaf": None},
    "leaves of 5, one kept": {"min_samples_leaf": 5, "max_samples_leaf": 1},
}


def predict(scale: float, threads: int) -> Iterator[Benchmark]:
    """Batches. scikit-learn and Treelite get gpuforest's trees; oneDAL and YDF grow their own."""
    for name, fraction in _PREDICTED.items():
        table = load_table(name, scale * fraction)
        for case in (Case(table, 100, depth, threads, 0.5) for depth in (None, 8)):
            X, new, y, _ = case.split(CPU)
            model = case.build(CPU).fit(X, y)
            others: dict[str, Any] = {}
            others["sklearn"] = partial(case.predict, sklearn_twin(model, threads), new)
            if if_installed("sklearnex"):
                peer = case.build(CONTENDERS["onedal"]).fit(X, y)
                others["oneDAL"] = partial(case.predict, peer, new)
            if gtil := if_installed("treelite.gtil"):
                others["Treelite"] = partial(gtil.predict, to_treelite(model), new, nthread=threads)
            if ydf := if_installed("ydf"):
                peer = _ydf_learner(ydf, case).train({"X": X, "y": y}, verbose=0)
                others["YDF"] = partial(peer.predict, {"X": new}, num_threads=threads)
            title = f"{len(new):,} rows of {name}, {describe_depth(case.max_depth)}"
            yield Benchmark(title, partial(case.predict, model, new), others)


def held_out(scale: float, threads: int) -> Iterator[Benchmark]:
    """The held-out fifth of the largest tables, beside the fastest peer that takes each."""
    for name, trees in (("tall", 50), ("regression", 50), ("text", 100)):
        case = Case(load_table(name, scale), trees, None, threads)
        X, new, y, _ = case.split(CPU)
        model = case.build(CPU).fit(X, y)
        if name != "text" and if_installed("sklearnex"):
            label, peer = "oneDAL", case.build(CONTENDERS["onedal"]).fit(X, y)
        else:
            label, peer = "sklearn", sklearn_twin(model, threads)
        title = f"{new.shape[0]:,} rows of {name}, {trees} trees"
        others = {label: partial(case.predict, peer, new)}
        yield Benchmark(title, partial(case.predict, model, new), others)


def _ydf_learner(ydf: Any, case: Case) -> Any:
    return ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if case.table.is_classification else ydf.Task.REGRESSION,
        num_trees=case.trees,
        max_depth=case.max_depth + 1 if case.max_depth else -1,  # YDF counts the root.
        min_examples=1,
        winner_take_all=False,
        compute_oob_performances=False,
        num_threads=case.threads,
    )


def serving(scale: float, threads: int) -> Iterator[Benchmark]:
    """Predicting one row at a time, as a web service does. Each call has a new row."""
    for name, fraction in (("breast_cancer", 1.0), ("strings", 0.5)):
        table, model = fitted(name, scale * fraction, threads)
        rows = table.X[:_SERVED_ROWS, None]
        as_array = _in_turn(model.predict, rows)
        twin = sklearn_twin(model, 1)  # Threads would only slow it down.
        title = f"A NumPy row; 100 trees of {len(table.y):,} rows of {name}"
        yield Benchmark(title, as_array, {"sklearn": _in_turn(twin.predict, rows)})
        if name == "strings" and if_installed("pandas"):
            frame = load_table(name, scale * fraction, raw=True).frame
            model, frame = clone(model).fit(frame, table.y), frame[:_SERVED_ROWS]
            frames = [frame[row : row + 1] for row in range(len(frame))]
            for kind, each in (("dict", frame.to_dict("records")), ("pandas row", frames)):
                title = f"The same as a {kind}, with its strings"
                yield Benchmark(title, _in_turn(model.predict, each), {"a NumPy row": as_array})


def _in_turn(predict: Callable[[Any], Any], rows: Iterable[Any]) -> Callable[[], object]:
    endless = itertools.cycle(rows)
    return lambda: predict(next(endless))


def quantiles(scale: float, threads: int) -> Iterator[Benchmark]:
    """Quantile regression, beside quantile-forest."""
    table = load_table("regression", scale * 0.6)
    X, new, y, truth = Case(table, 100, None, threads, test_fraction=2 / 3).split(CPU)

    def loss_of(model: Any) -> float:
        pairs = zip(model.predict(new, _QUANTILES).T, _QUANTILES, strict=True)
        return sum(mean_pinball_loss(truth, each, alpha=q) for each, q in pairs) / len(_QUANTILES)

    def fit_and_predict(model: Any) -> object:
        return clone(model).fit(X, y).predict(new, _QUANTILES)

    for title, own in _QUANTILE_SETTINGS.items():
        settings: dict[str, Any] = {"n_jobs": threads, "random_state": 0} | own
        model = gpuforest.RandomForestQuantileRegressor(device="cpu", **settings).fit(X, y)
        peers = {}
        if package := if_installed("quantile_forest"):
            peers["quantile-forest"] = package.RandomForestQuantileRegressor(**settings).fit(X, y)
        losses = " against ".join(f"{loss_of(each):.4f}" for each in (model, *peers.values()))
        yield Benchmark(
            f"3 quantiles of {len(new):,} rows; {title}",
            partial(model.predict, new, _QUANTILES),
            {name: partial(peer.predict, new, _QUANTILES) for name, peer in peers.items()},
            f"Pinball loss {losses}",
        )
        if not own:
            others = {name: partial(fit_and_predict, peer) for name, peer in peers.items()}
            title = f"The same, after a fit on {len(y):,} rows"
            yield Benchmark(title, partial(fit_and_predict, model), others)


def storage(scale: float, threads: int) -> Iterator[Benchmark]:
    """Saving and loading a forest, beside scikit-learn's pickle of the same trees."""
    peer = "scikit-learn's pickle"
    for name, fraction in (("tall", 0.25), ("regression", 0.5)):
        table, model = fitted(name, scale * fraction, threads)
        what = f"100 trees of {len(table.y):,} rows of {name}"
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder, "model.gpuforest"), Path(folder, "model.pickle")
            save = partial(gpuforest.save, model, ours)
            dump = partial(_dump, sklearn_twin(model, threads), theirs)
            save()
            dump()
            size, peer_size = ours.stat().st_size, theirs.stat().st_size
            note = f"{size / 1e6:.1f} MB, {size / peer_size:.1%} of the pickle"
            load, unpickle = partial(gpuforest.load, ours), partial(_unpickle, theirs)
            yield Benchmark(f"Load {what}", load, {peer: unpickle}, note)
            yield Benchmark(f"Save {what}", save, {peer: dump}, "Only gpuforest syncs the file.")


def _dump(model: Any, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)
