"""The command line."""

import argparse
import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict

from joblib import cpu_count

from gpuforest._arrays.gpu import problem as gpu_problem
from gpuforest._kernels import warm_up
from gpuforest.benchmarks import crossover, gpu, report, tables
from gpuforest.benchmarks.arguments import Options
from gpuforest.benchmarks.check import cases, equality
from gpuforest.benchmarks.check.equality import PASSED
from gpuforest.benchmarks.compare import Comparison, compare
from gpuforest.benchmarks.contenders import CONTENDERS, ESTIMATORS, Contender, available
from gpuforest.benchmarks.jobs import JOBS
from gpuforest.benchmarks.jobs.timing import best_seconds
from gpuforest.benchmarks.measure import Case
from gpuforest.benchmarks.workers import Failure, Workers

# One of each kind, few enough for the default run to take about five minutes on two cores.
_DEFAULT_REAL_TABLES = ("spam", "adult", "letter", "covertype_7class", "california_housing")

_DESCRIPTION = """\
Measure fit time, predict time, peak memory and test loss of gpuforest beside
scikit-learn, oneDAL (scikit-learn-intelex), fastforest and cuML, and print them
as Markdown. All get the same shuffled 80/20 split, trees and threads, and take
turns in processes of their own. A contender that fails is reported and the run
goes on; the exit status is 1 if gpuforest was one."""
_EPILOG = """\
Real tables are read from the folder that GPUFOREST_DATA names, with pandas and
pyarrow. Its catalog.json lists each file's name, task ("classification" or
"regression"), target, rows and non_feature_columns.

examples:
  %(prog)s
  %(prog)s --tables real --seeds 3 --json results.json
  %(prog)s --tables tall --scale 5 --trees 100 --max-depth 16
  %(prog)s --tables strings --scale 10 --raw
  %(prog)s --tables text --estimator extra
  %(prog)s --jobs all
  %(prog)s --gpu"""


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    os.environ[warm_up.ALWAYS_COMPILE] = "1"  # Only the `startup` job times the first use.
    chosen = [CONTENDERS[name] for name in dict.fromkeys(options.contenders or ())]
    if (options.gpu or any(c.on_gpu for c in chosen)) and (problem := gpu_problem()):
        raise SystemExit(f"No GPU can be used: {problem}")
    if options.jobs:
        run_jobs(options)
    elif options.gpu:
        candidate = CONTENDERS["gpuforest-cuda"]
        contenders = chosen or [c for c in available() if c.on_gpu or not c.is_peer]
        run(options, contenders if candidate in contenders else [*contenders, candidate], candidate)
    else:
        run(options, chosen or available())


def run(
    options: argparse.Namespace, contenders: list[Contender], candidate: Contender | None = None
) -> None:
    """Print the report as it is measured. With a candidate, this is the `--gpu` run for it."""
    machine = report.describe_machine(contenders, options.threads)
    print(report.heading(machine, contenders, options.seeds), flush=True)
    comparisons: list[Comparison] = []
    total_limit = gpu.TOTAL_SECONDS if candidate else math.inf
    with closing(Workers(options.time_limit, total_limit)) as workers:
        if candidate:
            _check_gpu(candidate, workers, options)
            results = gpu.comparisons(candidate, contenders, workers, options)
        else:
            rounds = options.seeds, options.repeats
            results = (compare(case, contenders, workers, *rounds) for case in _cases(options))
        for comparison in results:
            comparisons.append(comparison)
            print(report.section(comparison), flush=True)
            if options.json:
                saved = {"machine": machine, "seeds": options.seeds, "tables": comparisons}
                text = json.dumps(saved, indent=1, default=asdict)
                options.json.write_text(text + "\n", encoding="utf-8")
    print(report.summary(comparisons))
    if any(row.failure and not row.contender.is_peer for c in comparisons for row in c.rows):
        raise SystemExit("gpuforest did not finish every table.")


def run_jobs(options: argparse.Namespace) -> None:
    print(report.facts(report.describe_machine([], options.threads)), flush=True)
    for name in JOBS if "all" in options.jobs else options.jobs:
        benchmarks = JOBS[name](options.scale, options.threads)
        lines = [report.benchmark_cells(b, best_seconds(b, options.repeats)) for b in benchmarks]
        table = report.markdown(lines) if lines else "Its packages are not installed."
        print(f"## {name}\n\n{table}\n", flush=True)


def _check_gpu(candidate: Contender, workers: Workers, options: argparse.Namespace) -> None:
    """Exit unless the candidate matches the CPU, and print the sizes from which it is faster."""
    print(f"## {candidate.name} against the CPU\n", flush=True)
    all_equal = True
    for name, outcome in equality.outcomes(cases.FITS, candidate, workers, options.scale):
        print(f"- {outcome.line(name)}", flush=True)
        all_equal = all_equal and outcome.status == PASSED
    if not all_equal:
        raise SystemExit(f"{candidate.name} does not match the CPU, so nothing was timed.")
    print()
    settings = options.trees or gpu.TREES, options.threads, options.scale
    try:
        found = crossover.measure(candidate, workers, *settings)
    except Failure as failure:
        raise SystemExit(f"Timing small fits failed: {failure}") from None
    print(f"## Where {candidate.name} overtakes {options.threads} CPU thread(s)\n")
    print(*(f"- {crossover.verdict(*each)}\n" for each in found.items()), sep="", flush=True)


def _cases(options: argparse.Namespace) -> Iterator[Case]:
    """By default, a large table gets fewer trees, so that scikit-learn needs only seconds."""
    for name in options.tables:
        table = tables.load_table(name, options.scale, options.raw)
        rows, columns = table.X.shape
        per_level = rows * (math.isqrt(columns) if table.is_classification else columns)
        trees = options.trees or (100 if per_level <= 1e5 else 20 if per_level <= 1e6 else 10)
        yield Case(table, trees, options.max_depth, options.threads, estimator=options.estimator)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.gpu:
        if options.tables or options.max_depth or options.raw or options.estimator != "forest":
            parser.error("--gpu chooses its own tables, depths and estimator")
        return options
    if options.estimator == "isolation" and options.max_depth:
        parser.error("an isolation forest chooses its own depth")
    try:
        options.tables = _table_names(options.tables)
    except ValueError as error:
        parser.error(str(error))
    except OSError as error:
        parser.error(f"GPUFOREST_DATA must name a folder with a catalog.json: {error}")
    return options


def _table_names(asked: list[str] | None) -> list[str]:
    known, real = tables.table_names(), tables.real_table_names()
    if not asked:
        return [name for name in known if name not in real or name in _DEFAULT_REAL_TABLES]
    if "real" in asked and not real:
        raise ValueError("there are no real tables: set GPUFOREST_DATA")
    sets = {"generated": list(tables.GENERATED), "real": real, "all": known}
    names = [name for word in asked for name in sets.get(word, [word])]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"no table {unknown[0]!r}; choose from {', '.join([*sets, *known])}")
    return list(dict.fromkeys(names))


def _parser() -> argparse.ArgumentParser:
    program = "python -m gpuforest.benchmarks"
    parser = argparse.ArgumentParser(program, description=_DESCRIPTION, epilog=_EPILOG)
    options = Options(parser)
    options.names(
        "--tables",
        f"generated tables ({', '.join(tables.GENERATED)}), bundled ones "
        f"({', '.join(tables.BUNDLED)}), real ones, or the sets generated, real and all "
        "(default: the generated and bundled tables, and up to five real ones)",
    )
    options.names("--contenders", "any of %(choices)s (default: all that can run)", CONTENDERS)
    options.add(
        "--estimator",
        choices=ESTIMATORS,
        default="forest",
        help="the kind of estimator to time; for bagged, the peers grow random forests with "
        "every column as a candidate (default: %(default)s)",
    )
    options.names(
        "--jobs",
        "time other work than a plain fit: any of %(choices)s. Of the other options, only "
        "--threads, --repeats and --scale apply",
        [*JOBS, "all"],
    )
    options.flag("--raw", "give gpuforest pandas frames; the peers still get ordinal codes")
    options.positive("--trees", "default: 100, or 20 or 10 on large tables")
    options.positive("--max-depth", "default: fully grown")
    options.positive("--threads", "default: every core", cpu_count())
    options.positive("--seeds", "splits to average the loss over", 1)
    options.positive("--repeats", "rounds to time (default: 2); small tables get more", 2)
    options.positive("--scale", "multiplies generated rows; tall has 200,000", 1.0, "FACTOR")
    options.positive("--time-limit", "for a fit and its predictions (default: 180)", 180, "SECONDS")
    options.output_file("--json", "also write the results there")
    options.flag(
        "--gpu",
        "compare CUDA's fits with the CPU's as `python -m gpuforest check` does, and exit "
        "with 1 if they differ; then find the sizes from which it wins, and time it on up to ten "
        "million generated rows, beside gpuforest's CPU and portable kernels and cuML. Ends "
        "within ten minutes, and needs no network. `check --profile` times each stage",
    )
    return parser
