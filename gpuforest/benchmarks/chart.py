"""Draw the fit speeds in files that `--json` wrote.

python -m gpuforest.benchmarks.chart chart.png results.json [more.json ...]
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gpuforest.benchmarks.contenders import SAME_FOREST_PEERS


def speed(table: dict[str, Any]) -> float:
    """How many times as fast gpuforest's CPU kernels fit as oneDAL or scikit-learn."""
    seconds = {
        row["contender"]["name"]: row["measurement"]["fit_seconds"]
        for row in table["rows"]
        if row["measurement"]
    }
    fastest = min(seconds[name] for name in SAME_FOREST_PEERS if name in seconds)
    return fastest / seconds["gpuforest-cpu"]


def draw(runs: list[dict[str, Any]]) -> Figure:
    series: dict[str, dict[str, float]] = {}
    for table in (table for run in runs for table in run["tables"]):
        depth = f"Depth {table['max_depth']}" if table["max_depth"] else "Fully grown"
        series.setdefault(depth, {})[table["table"]] = speed(table)
    figure = Figure((6.5, 1.2 + 0.22 * max(map(len, series.values()))), layout="constrained")
    axes = figure.add_subplot(xscale="log")
    for (depth, speeds), marker in zip(series.items(), "oD^sv", strict=False):
        names = sorted(speeds, key=speeds.__getitem__)
        axes.scatter([speeds[name] for name in names], names, marker=marker, label=depth, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    ticks = [1, 2, 4, 8, 16]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel("Fit speed against the faster of oneDAL and scikit-learn")
    axes.margins(y=0.03)
    axes.grid(color="0.9")
    axes.legend(loc="lower right")
    return figure


if __name__ == "__main__":
    picture, *results = map(Path, sys.argv[1:])
    draw([json.loads(path.read_bytes()) for path in results]).savefig(picture, dpi=120)
