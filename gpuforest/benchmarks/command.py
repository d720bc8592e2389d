"""The command line."""

import argparse
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict

from joblib import cpu_count

from gpuforest._arrays.gpu import problem as gpu_problem
from gpuforest.benchmarks import crossover, gpu, jobs, report, tables
from gpuforest.benchmarks.arguments import output_file, positive
from gpuforest.benchmarks.check import cases, equality
from gpuforest.benchmarks.check.steps import PASSED
from gpuforest.benchmarks.compare import Comparison, compare
from gpuforest.benchmarks.contenders import CONTENDERS, ESTIMATORS, Contender, available
from gpuforest.benchmarks.measure import Case
from gpuforest.benchmarks.workers import Failure, Workers

# One of each kind, few enough for the default run to take about five minutes on two cores.
_DEFAULT_REAL_TABLES = ("spam", "adult", "letter", "covertype_7class", "california_housing")
_GPU_CONTENDERS = ("cuml", "gpuforest-cpu", "gpuforest-cuda", "gpuforest-cuda-portable")

_DESCRIPTION = """\
Measure fit time, predict time, peak memory and test loss of gpuforest beside
scikit-learn, oneDAL (scikit-learn-intelex) and cuML, and print them as Markdown.
All get the same shuffled 80/20 split, parameters and threads, and take turns in
processes of their own. A contender that fails is reported and the run goes on;
the exit status is 1 if gpuforest was one."""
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
    chosen = [CONTENDERS[name] for name in dict.fromkeys(options.contenders or ())]
    if (options.gpu or any(c.on_gpu for c in chosen)) and (problem := gpu_problem()):
        raise SystemExit(f"No GPU can be used: {problem}")
    if options.jobs:
        run_jobs(options)
        return
    if not options.gpu:
        run(options, chosen or available())
        return
    candidate = CONTENDERS["gpuforest-cuda"]
    contenders = chosen or [c for c in available() if c.name in _GPU_CONTENDERS]
    run(options, contenders if candidate in contenders else [*contenders, candidate], candidate)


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
            _require_equality(candidate, workers, options)
            _print_crossover(candidate, workers, options)
            results = gpu.comparisons(candidate, contenders, workers, options)
        else:
            rounds = options.seeds, options.repeats
            results = (compare(case, contenders, workers, *rounds) for case in _cases(options))
        for comparison in results:
            comparisons.append(comparison)
            print(report.section(comparison), flush=True)
            if options.json:
                _write_json(options, machine, comparisons)
    print(report.summary(comparisons))
    if any(row.failure and not row.contender.is_peer for c in comparisons for row in c.rows):
        raise SystemExit("gpuforest did not finish every table.")


def run_jobs(options: argparse.Namespace) -> None:
    print(report.facts(report.describe_machine([], options.threads)), flush=True)
    for name in jobs.NAMES if "all" in options.jobs else options.jobs:
        lines = [
            report.race_cells(race, jobs.best_seconds(race, options.repeats))
            for race in jobs.races(name, options.scale, options.threads)
        ]
        print(report.job_section(name, lines), flush=True)


def _require_equality(candidate: Contender, workers: Workers, options: argparse.Namespace) -> None:
    print(f"## {candidate.name} against the CPU\n", flush=True)
    all_equal = True
    for name, outcome in equality.outcomes(cases.FITS, candidate, workers, options.scale):
        print(f"- {outcome.line(name)}", flush=True)
        all_equal = all_equal and outcome.status == PASSED
    if not all_equal:
        raise SystemExit(f"{candidate.name} does not match the CPU, so nothing was timed.")
    print()


def _print_crossover(candidate: Contender, workers: Workers, options: argparse.Namespace) -> None:
    settings = options.trees or gpu.TREES, options.threads, options.scale
    try:
        print(crossover.section(candidate, workers, *settings), flush=True)
    except Failure as failure:
        raise SystemExit(f"Timing small fits failed: {failure}") from None


def _cases(options: argparse.Namespace) -> Iterator[Case]:
    for name in options.tables:
        table = tables.load_table(name, options.scale, options.raw)
        trees = options.trees or _default_trees(table)
        yield Case(table, trees, options.max_depth, options.threads, estimator=options.estimator)


def _default_trees(table: tables.Table) -> int:
    """Fewer trees where each costs more, so that scikit-learn needs seconds and not minutes."""
    rows, columns = table.X.shape
    values_per_level = rows * (math.isqrt(columns) if table.is_classification else columns)
    if values_per_level <= 100_000:
        return 100
    return 20 if values_per_level <= 1_000_000 else 10


def _write_json(
    options: argparse.Namespace, machine: dict[str, str], comparisons: list[Comparison]
) -> None:
    results = {"machine": machine, "seeds": options.seeds, "tables": list(map(asdict, comparisons))}
    options.json.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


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
    groups = {"generated": list(tables.GENERATED), "real": real, "all": known}
    names = [name for word in asked for name in groups.get(word, [word])]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"no table {unknown[0]!r}; choose from {', '.join([*groups, *known])}")
    return list(dict.fromkeys(names))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m gpuforest.benchmarks",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    count = positive(int)
    add(
        "--tables",
        nargs="+",
        metavar="NAME",
        help=f"generated tables ({', '.join(tables.GENERATED)}), bundled ones "
        f"({', '.join(tables.BUNDLED)}), real ones, or the groups generated, real and all "
        "(default: the generated and bundled tables, and up to five real ones)",
    )
    add(
        "--contenders",
        nargs="+",
        choices=CONTENDERS,
        metavar="NAME",
        help="any of %(choices)s (default: all that can run here)",
    )
    add(
        "--estimator",
        choices=ESTIMATORS,
        default="forest",
        help="what to time beside its namesakes; for bagged, the peers grow random forests with "
        "every column as a candidate (default: %(default)s)",
    )
    add(
        "--jobs",
        nargs="+",
        choices=[*jobs.NAMES, "all"],
        metavar="NAME",
        help="time other work than a plain fit: any of %(choices)s. Of the other options, only "
        "--threads, --repeats and --scale apply",
    )
    add(
        "--raw",
        action="store_true",
        help="give gpuforest the real tables and strings as pandas frames; the peers still get "
        "ordinal codes",
    )
    add("--trees", type=count, metavar="N", help="default: 100, or 20 or 10 on large tables")
    add("--max-depth", type=count, metavar="N", help="default: fully grown")
    add("--threads", type=count, default=cpu_count(), metavar="N", help="default: every core")
    add("--seeds", type=count, default=1, metavar="N", help="splits to average the loss over")
    add(
        "--repeats",
        type=count,
        default=2,
        metavar="N",
        help="least rounds to take the best time of; small tables get more (default: %(default)s)",
    )
    add(
        "--scale",
        type=positive(float),
        default=1.0,
        metavar="FACTOR",
        help="multiplies the rows of generated tables; tall has 200,000 and strings 100,000",
    )
    add(
        "--time-limit",
        type=positive(float),
        default=180.0,
        metavar="SECONDS",
        help="for one fit and its predictions (default: %(default).0f)",
    )
    add("--json", type=output_file, metavar="PATH", help="also write the results there")
    add(
        "--gpu",
        action="store_true",
        help="compare CUDA's fits with the CPU's as `python -m gpuforest check` does, and exit "
        "with 1 if they differ; then find the sizes from which it wins, and time it on up to ten "
        "million generated rows, stage by stage, beside gpuforest's CPU and portable kernels and "
        "cuML. Ends within ten minutes, and needs no network",
    )
    return parser
