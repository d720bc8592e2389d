"""A fit with `oob_score`, beside the same fit without."""

from collections.abc import Iterator
from functools import partial

from gpuforest.benchmarks.contenders import CONTENDERS
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.measure import Case
from gpuforest.benchmarks.tables import load_table


def races(scale: float, threads: int) -> Iterator[Race]:
    for name in ("tall", "regression", "many_classes", "wide", "digits"):
        table = load_table(name, scale * 0.5)
        for depth in (None, 8):
            build = partial(Case(table, 100, depth, threads).build, CONTENDERS["gpuforest-cpu"], 0)
            yield Race(
                f"{len(table.y):,} rows of {name}, {f'depth {depth}' if depth else 'fully grown'}",
                partial(build(oob_score=True).fit, table.X, table.y),
                {"without": partial(build().fit, table.X, table.y)},
            )
