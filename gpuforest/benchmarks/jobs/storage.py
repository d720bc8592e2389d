"""Saving and loading a forest, beside scikit-learn's pickle of the same trees."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gpuforest
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import load_table
from gpuforest.export import to_sklearn

_PEER = "scikit-learn's pickle"


def races(scale: float, threads: int) -> Iterator[Race]:
    for name, kind, share in (
        ("tall", gpuforest.RandomForestClassifier, 0.25),
        ("regression", gpuforest.RandomForestRegressor, 0.5),
    ):
        table = load_table(name, scale * share)
        model = kind(random_state=0, n_jobs=threads, device="cpu").fit(table.X, table.y)
        twin, what = (
            to_sklearn(model, allow_rounding=True),
            f"100 trees of {len(table.y):,} rows of {name}",
        )
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder, "model.gpuforest"), Path(folder, "model.pickle")
            save, dump = partial(gpuforest.save, model, ours), partial(_dump, twin, theirs)
            save()
            dump()
            size, peer_size = ours.stat().st_size, theirs.stat().st_size
            note = f"{size / 1e6:.1f} MB, {size / peer_size:.1%} of the pickle"
            load, unpickle = partial(gpuforest.load, ours), partial(_unpickle, theirs)
            yield Race(f"Load {what}", load, {_PEER: unpickle}, note)
            yield Race(f"Save {what}", save, {_PEER: dump}, "Only gpuforest waits for the disk.")


def _dump(model: Any, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)
