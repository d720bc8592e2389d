"""Draw the fit speeds in files that `--json` wrote.

python -m gpuforest.benchmarks.chart chart.png results.json [more.json ...]
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gpuforest.benchmarks.contenders import SAME_FOREST_PEERS
from gpuforest.benchmarks.measure import describe_depth


def speed(table: dict[str, Any]) -> float:
    """How many times as fast gpuforest's CPU kernels fit as oneDAL or scikit-learn."""
    seconds = {
        row["contender"]["name"]: row["measurement"]["fit_seconds"]
        for row in table["rows"]
        if row["measurement"]
    }
    fastest = min(seconds[name] for name in SAME_FOREST_PEERS if name in seconds)
    return fastest / seconds["gpuforest-cpu"]


def dot_chart(series: dict[str, dict[str, float]], ticks: dict[float, str], label: str) -> Figure:
    """A row for each table, with a dot for its ratio in each series."""
    figure = Figure((6.5, 1.4 + 0.22 * max(map(len, series.values()))), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel=label)
    for (name, ratios), marker in zip(series.items(), "oD^sv", strict=False):
        rows = sorted(ratios, key=ratios.__getitem__)
        axes.scatter([ratios[row] for row in rows], rows, marker=marker, label=name, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.minorticks_off()
    axes.margins(y=0.04)
    axes.grid(color="0.9")
    figure.legend(loc="outside upper right", ncols=len(series), frameon=False)
    return figure


def draw(runs: list[dict[str, Any]]) -> Figure:
    series: dict[str, dict[str, float]] = {}
    for table in (table for run in runs for table in run["tables"]):
        depth = describe_depth(table["max_depth"]).capitalize()
        series.setdefault(depth, {})[table["table"]] = speed(table)
    label = "Fit speed against the faster of oneDAL and scikit-learn"
    return dot_chart(series, {tick: f"{tick}x" for tick in (1, 2, 4, 8, 16)}, label)


if __name__ == "__main__":
    picture, *results = map(Path, sys.argv[1:])
    draw([json.loads(path.read_bytes()) for path in results]).savefig(picture, dpi=120)
