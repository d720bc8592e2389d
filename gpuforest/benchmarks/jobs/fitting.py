"""Jobs that time a fit beside another way to make it."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_classification

from gpuforest import DecisionTreeClassifier, RandomForestClassifier
from gpuforest.benchmarks.contenders import CONTENDERS, CPU
from gpuforest.benchmarks.jobs.timing import Benchmark, if_installed
from gpuforest.benchmarks.measure import Case, describe_depth, peak_mebibytes
from gpuforest.benchmarks.tables import MIN_ROWS, Dataset, load_table
from gpuforest.export import encode


def dask(scale: float, threads: int) -> Iterator[Benchmark]:
    """A fit on two Dask workers of one thread each, beside the same fit on one."""
    if not (distributed := if_installed("distributed")):
        return
    from gpuforest.dask import fit

    table = load_table("tall", scale)
    on_cluster = partial(fit, Case(table, 100, None, 1).build(CPU), table.X, table.y)
    with _cluster(distributed, 2) as two, _cluster(distributed, 1) as one:
        fit(Case(table, 1, None, 1).build(CPU), table.X, table.y, client=one)  # Loads the kernels.
        title = f"Fit 100 trees on {len(table.y):,} rows, two Dask workers"
        others = {"one worker": partial(on_cluster, client=one)}
        yield Benchmark(title, partial(on_cluster, client=two), others)


@contextlib.contextmanager
def _cluster(distributed: Any, n_workers: int) -> Iterator[Any]:
    cluster = distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def frames(scale: float, threads: int) -> Iterator[Benchmark]:
    """A frame with strings, beside the numbers that it is encoded as."""
    if not if_installed("pandas"):
        return
    table = load_table("strings", 10 * scale, raw=True)
    by_library = {"pandas": table.frame}
    if (polars := if_installed("polars")) and if_installed("pyarrow"):
        by_library["Polars"] = polars.from_pandas(table.frame)
    build, other = partial(Case(table, 20, None, threads).build, CPU), "its codes, as categories"
    for library, frame in by_library.items():
        model = build().fit(frame, table.y)
        codes, twin = encode(model, frame), build(categorical_features=model.is_categorical_)
        for method, targets in (("fit", [table.y]), ("predict", [])):
            yield Benchmark(
                f"{method.title()} 20 trees on {len(frame):,} rows in {library}",
                partial(getattr(model, method), frame, *targets),
                {other: partial(getattr(twin, method), codes, *targets)},
            )


def out_of_bag(scale: float, threads: int) -> Iterator[Benchmark]:
    """A fit with `oob_score`, beside the same fit without."""
    for name in ("tall", "regression", "many_classes", "wide", "digits"):
        table = load_table(name, scale * 0.5)
        for case in (Case(table, 100, depth, threads) for depth in (None, 8)):
            yield Benchmark(
                f"{len(table.y):,} rows of {name}, {describe_depth(case.max_depth)}",
                partial(case.build(CPU, oob_score=True).fit, table.X, table.y),
                {"without": partial(case.build(CPU).fit, table.X, table.y)},
            )


def scaling(scale: float, threads: int) -> Iterator[Benchmark]:
    """How a fit's time and memory follow the threads, rows, columns, classes and trees."""
    base = {"rows": max(MIN_ROWS, round(50_000 * scale)), "columns": 25, "classes": 4, "trees": 20}

    def fit(n_jobs: int, rows: int, columns: int, classes: int, trees: int) -> Callable[[], object]:
        X, y = make_classification(
            rows, columns, n_informative=15, n_classes=classes, flip_y=0.2, random_state=0
        )
        model = RandomForestClassifier(trees) if trees > 1 else DecisionTreeClassifier()
        model.set_params(n_jobs=n_jobs, device="cpu", random_state=0)
        return partial(model.fit, X.astype(np.float32), y)

    for rows, trees in ((base["rows"] // 10, 100), (4 * base["rows"], 100), (10 * base["rows"], 1)):
        size = base | {"rows": max(MIN_ROWS, rows), "trees": trees}
        title = f"{threads} threads; {trees} tree(s) of {size['rows']:,} rows"
        yield Benchmark(title, fit(threads, **size), {"one thread": fit(1, **size)})

    small = fit(threads, **base)
    for name, count in base.items():
        large = fit(threads, **base | {name: 10 * count})
        note = f"Peak memory {peak_mebibytes(large)} against {peak_mebibytes(small)}"
        yield Benchmark(f"{10 * count:,} {name}", large, {f"{count:,}": small}, note)


def shapes(scale: float, threads: int) -> Iterator[Benchmark]:
    """Tables of which each tree reads little, beside scikit-learn."""
    rng, peer = np.random.default_rng(0), CONTENDERS["sklearn"]
    n_long, n_wide = (max(MIN_ROWS, round(size * scale)) for size in (60_000, 150_000))
    small_samples = {"bootstrap": True, "max_samples": max(n_long // 30, 2)}
    for shape, sampling in (((n_long, 512), small_samples), ((150, n_wide), {})):
        X = rng.standard_normal(shape, np.float32)
        table = Dataset("", X, (X[:, :20].sum(axis=1) > 0).astype(np.int32), True)
        for estimator in ("isolation", "forest", "extra"):
            case = Case(table, 100, None, threads, estimator=estimator)
            settings = {} if estimator == "isolation" else sampling
            ours, theirs = (
                partial(case.build(each, **settings).fit, X, table.y) for each in (CPU, peer)
            )
            title = f"{estimator}, {shape[0]:,} x {shape[1]:,}"
            title += f", max_samples={settings['max_samples']}" if settings else ""
            note = f"Peak memory {peak_mebibytes(ours)} against {peak_mebibytes(theirs)}"
            yield Benchmark(title, ours, {"sklearn": theirs}, note)
