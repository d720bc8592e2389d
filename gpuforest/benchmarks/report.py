"""Comparisons as Markdown."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from gpuforest import __version__
from gpuforest._arrays import gpu
from gpuforest._versions import installed
from gpuforest.benchmarks.compare import Comparison, Row
from gpuforest.benchmarks.contenders import CUML_BINS, ESTIMATORS, SAME_FOREST_PEERS, Contender
from gpuforest.benchmarks.jobs.timing import Benchmark
from gpuforest.benchmarks.measure import describe_depth, describe_time

_PACKAGES = re.compile(
    r"numpy|numba(-cuda)?|scikit-learn(-intelex)?|(cupy|cuml)(-cu\w+)?"
    r"|fastforest|shap|quantile-forest|treelite|ydf|distributed"
)

_FIT, _PREDICT = "Fit speed vs CPU peers", "Predict speed vs CPU peers"
_FIT_CUML, _PREDICT_CUML = "Fit speed vs cuML", "Predict speed vs cuML"
_FIT_FASTFOREST = "Fit speed vs fastforest"
_LOSS = "Loss vs sklearn"
_RATIOS = (_FIT, _PREDICT, _FIT_CUML, _PREDICT_CUML, _FIT_FASTFOREST, _LOSS)


def describe_machine(contenders: list[Contender], threads: int) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    facts = {
        "CPU": model[1] if model else platform.processor() or platform.machine(),
        "Threads": str(threads),
    }
    if any(contender.on_gpu for contender in contenders):
        facts["GPU"] = f"{gpu.describe(0)}, driver {gpu.cuda().runtime.driverGetVersion()}"
    versions = {"Python": platform.python_version(), "gpuforest": __version__}
    versions |= installed(_PACKAGES)
    return facts | {"Versions": ", ".join(map(" ".join, versions.items()))}


def facts(machine: dict[str, str]) -> str:
    lines = "".join(f"- {name}: {value}\n" for name, value in machine.items())
    return f"# gpuforest benchmarks\n\n{lines}"


def heading(machine: dict[str, str], contenders: list[Contender], seeds: int) -> str:
    lines = [
        "- Times are the best of the rounds, from host arrays to host arrays, without compiling.",
        "- Memory is the peak of a fit above the loaded data.",
        f"- Loss is the Brier score or mean squared error, over {seeds} shuffled split(s).",
        "- Speeds are against the faster of scikit-learn and oneDAL, unless another peer is named. "
        "Above 1 is faster.",
    ]
    if any(contender.name == "fastforest" for contender in contenders):
        lines.append(
            "- fastforest gets the same number of trees, and otherwise its defaults. It searches "
            "a sample of each node's rows, and grows smaller trees."
        )
    if any(contender.name == "cuml" for contender in contenders):
        lines.append(f"- cuML gets {CUML_BINS} bins, and the same depth and columns as the rest.")
    return facts(machine) + "\n".join(lines) + "\n"


def ratios(comparison: Comparison, row: Row) -> dict[str, float]:
    """The row against its peers, by column title, leaving out the peers that did not finish."""
    own = row.measurement
    if own is None:
        return {}
    by_name = {r.contender.name: r.measurement for r in comparison.rows if r.measurement}
    found = {}
    if peers := [by_name[name] for name in SAME_FOREST_PEERS if name in by_name]:
        found[_FIT] = min(peer.fit_seconds for peer in peers) / own.fit_seconds
        found[_PREDICT] = min(peer.predict_seconds for peer in peers) / own.predict_seconds
    if row.contender.on_gpu and (cuml := by_name.get("cuml")):
        found[_FIT_CUML] = cuml.fit_seconds / own.fit_seconds
        found[_PREDICT_CUML] = cuml.predict_seconds / own.predict_seconds
    if not row.contender.is_peer and (fastforest := by_name.get("fastforest")):
        found[_FIT_FASTFOREST] = fastforest.fit_seconds / own.fit_seconds
    if (sklearn := by_name.get("sklearn")) and sklearn.loss > 0 and own.loss > 0:
        found[_LOSS] = own.loss / sklearn.loss
    return found


def section(comparison: Comparison) -> str:
    c = comparison
    task = f"{c.classes} classes" if c.classes else "regression"
    estimator = "" if c.estimator == "forest" else f", {ESTIMATORS[c.estimator]}"
    parts = [
        f"## {c.table}, {describe_depth(c.max_depth)}{estimator}",
        f"{c.train_rows:,} training and {c.test_rows:,} test rows, {c.columns:,} columns, {task}; "
        f"{c.trees} trees, {c.rounds} round(s).",
        markdown([_cells(c, row) for row in c.rows]),
    ]
    if c.estimator == "isolation":
        parts.append("Loss is 1 - AUC for the rarest class, or the top twentieth of the targets.")
    if c.raw:
        parts.append("gpuforest got the frame. The peers got its ordinal codes, made untimed.")
    parts += [f"{row.contender.name} was skipped: {row.skipped}." for row in c.rows if row.skipped]
    if filled := [row.contender.name for row in c.rows if row.nan_filled and not row.skipped]:
        parts.append(f"NaN was filled with medians, untimed, for {' and '.join(filled)}.")
    parts += [f"**{row.contender.name} failed:** {row.failure}" for row in c.rows if row.failure]
    return "\n\n".join(parts) + "\n"


def summary(comparisons: Sequence[Comparison]) -> str:
    """Each contender's geometric mean ratios, with its worst fit speed and worst loss."""
    by_contender: dict[str, list[dict[str, float]]] = {}
    for comparison in comparisons:
        for row in comparison.rows:
            per_table = by_contender.setdefault(row.contender.name, [])
            if row.measurement:
                per_table.append(ratios(comparison, row))
    lines = []
    for name, per_table in by_contender.items():
        values = {title: [r[title] for r in per_table if title in r] for title in _RATIOS}
        means = {title: geometric_mean(found) for title, found in values.items() if found}
        lines.append(
            {"Contender": name, "Tables": f"{len(per_table)} of {len(comparisons)}"}
            | _ratio_cells(means)
            | {
                "Worst fit speed": _format(min(values[_FIT], default=None), ".2f"),
                "Worst loss": _format(max(values[_LOSS], default=None), ".3f"),
            }
        )
    return f"## Geometric means\n\n{markdown(lines)}\n"


def benchmark_cells(benchmark: Benchmark, seconds: list[float]) -> dict[str, str]:
    ours, *theirs = seconds
    others = zip(benchmark.others, theirs, strict=True)
    return {
        "Work": benchmark.title,
        "gpuforest": describe_time(ours),
        "Others": ", ".join(f"{name} {describe_time(own)}" for name, own in others),
        "Speed vs the fastest": f"{min(theirs) / ours:.2f}" if theirs else "",
        "Note": benchmark.note,
    }


def _cells(comparison: Comparison, row: Row) -> dict[str, str]:
    m = row.measurement
    if m is None:
        return {"Contender": row.contender.name, "Fit (s)": "skipped" if row.skipped else "failed"}
    return {
        "Contender": row.contender.name,
        "Fit (s)": _format(m.fit_seconds, ".3f"),
        "Predict (ms)": _format(m.predict_seconds, ".1f", unit=1e-3),
        "Host (MiB)": _format(m.host_bytes, ".0f", unit=2**20),
        "Device (MiB)": _format(m.device_bytes, ".0f", unit=2**20),
        "Loss": _format(m.loss, ".5g"),
        "Accuracy": _format(m.accuracy, ".4f"),
    } | _ratio_cells(ratios(comparison, row))


def _ratio_cells(found: dict[str, float]) -> dict[str, str]:
    return {
        title: _format(found.get(title), ".3f" if title == _LOSS else ".2f") for title in _RATIOS
    }


def _format(value: float | None, spec: str, unit: float = 1) -> str:
    return "" if value is None else format(value / unit, spec)


def markdown(rows: list[dict[str, str]]) -> str:
    """A table that also lines up in a terminal, without the columns that are empty."""
    columns: list[list[str]] = []
    for title in max(rows, key=len):
        cells = [row.get(title, "") for row in rows]
        if any(cells):
            width = max(3, *map(len, [title, *cells]))
            pad = str.rjust if columns else str.ljust
            rule = "-" * (width - 1) + (":" if columns else "-")
            columns.append([pad(cell, width) for cell in (title, rule, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
