"""A frame with strings, beside the numbers that it is encoded as."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from gpuforest import RandomForestClassifier
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import load_table
from gpuforest.export import encode


def races(scale: float, threads: int) -> Iterator[Race]:
    if not find_spec("pandas"):
        return
    table = load_table("strings", 10 * scale, raw=True)
    frames = {"pandas": table.frame}
    if find_spec("polars") and find_spec("pyarrow"):
        frames["Polars"] = import_module("polars").from_pandas(table.frame)
    forest = partial(RandomForestClassifier, 20, n_jobs=threads, device="cpu", random_state=0)
    for library, frame in frames.items():
        model = forest().fit(frame, table.y)
        codes, twin = encode(model, frame), forest(categorical_features=model.is_categorical_)
        peers = {"its codes, as categories": partial(twin.fit, codes, table.y)}
        title = f"20 trees on {len(frame):,} rows in {library}"
        yield Race(f"Fit {title}", partial(model.fit, frame, table.y), dict(peers))
        peers = {"its codes, as categories": partial(twin.predict, codes)}
        yield Race(f"Predict {title}", partial(model.predict, frame), dict(peers))
