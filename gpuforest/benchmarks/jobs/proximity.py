"""Each row's ten closest, and the embedding, for a table whose dense matrix would take 320 GB."""

from collections.abc import Iterator
from functools import partial

from gpuforest import RandomForestClassifier
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.memory import host_peak
from gpuforest.benchmarks.tables import load_table
from gpuforest.inspection import proximity, proximity_embedding


def races(scale: float, threads: int) -> Iterator[Race]:
    table = load_table("tall", scale)
    model = RandomForestClassifier(n_jobs=threads, random_state=0, device="cpu")
    model.fit(table.X, table.y)
    analyses = {
        "Top-10 proximities": partial(proximity, model, top_k=10, verbose=False),
        "Proximity embedding": partial(proximity_embedding, model, verbose=False),
    }
    for title, analyse in analyses.items():
        analyse(table.X[:20])  # The compiler's memory is not the job's.
        with host_peak() as peak:
            analyse(table.X)
        note = "" if peak.bytes is None else f"Peak memory {peak.bytes / 1e6:,.0f} MB"
        yield Race(
            f"{title}, {len(table.y):,} rows, 100 trees", partial(analyse, table.X), {}, note
        )
