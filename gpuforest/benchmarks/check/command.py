"""The command line of `check`, the order and time limits of its steps, and its JSON report."""

import argparse
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from gpuforest._arrays import gpu
from gpuforest._arrays.threads import thread_count
from gpuforest._kernels import warm_up
from gpuforest.benchmarks import crossover
from gpuforest.benchmarks.arguments import Options
from gpuforest.benchmarks.check import cases, equality, timing
from gpuforest.benchmarks.check.equality import FAILED, NOT_RUN, PASSED, Outcome, attempt
from gpuforest.benchmarks.contenders import CONTENDERS, Contender
from gpuforest.benchmarks.report import describe_machine
from gpuforest.benchmarks.workers import Workers

# Both limits leave ten seconds for Python to start and for the workers to stop.
_SECONDS, _SECONDS_WITH_PROFILE = 170, 590
_EQUALITY_FRACTION, _EQUALITY_FRACTION_WITH_PROFILE = 0.85, 0.5
_STEP_FRACTION = 0.25  # A step that takes more of the limit, apart from compiling, has hung.
_EXIT_STATUS = {PASSED: 0, FAILED: 1, NOT_RUN: 3}  # argparse exits with 2.

_DESCRIPTION = """\
Check that the GPU grows the CPU's forests and gives its results, for each kind
of fit, and time a fit and a prediction on a million generated rows. It ends
within three minutes and needs no network. The report is rewritten after each
step. CUDA_VISIBLE_DEVICES chooses the GPU.

The exit status is 0 if every step passed, 1 if any failed, and 3 if none failed
but some did not run, for lack of a GPU or of time."""


class Report:
    """Lists every step from the start, so that a run that is cut short shows what it left out."""

    def __init__(self, path: Path, settings: dict[str, Any], names: Iterable[str]) -> None:
        self._path, self._settings, self._began = path, settings, monotonic()
        self._outcomes = dict.fromkeys(names, Outcome(NOT_RUN, "the run ended before it", {}))
        self._write()

    def record(self, name: str, outcome: Outcome) -> None:
        self._outcomes[name] = outcome
        self._write()
        print(outcome.line(name), flush=True)

    @property
    def counts(self) -> Counter[str]:
        return Counter(outcome.status for outcome in self._outcomes.values())

    @property
    def status(self) -> str:
        return FAILED if self.counts[FAILED] else NOT_RUN if self.counts[NOT_RUN] else PASSED

    def _write(self) -> None:
        contents = {
            "status": "incomplete" if self.status == NOT_RUN else self.status,
            "seconds": round(monotonic() - self._began, 1),
            "settings": self._settings,
            "steps": {name: outcome._asdict() for name, outcome in self._outcomes.items()},
        }
        self._path.write_text(json.dumps(contents, indent=1) + "\n", encoding="utf-8")


def add_command(commands: Any) -> None:
    summary = "compare the GPU with the CPU, and time it"
    parser = commands.add_parser("check", help=summary, description=_DESCRIPTION)
    options = Options(parser)
    options.output_file("--json", "the report (default: %(default)s)", "gpuforest-check.json")
    options.flag(
        "--profile",
        "also time each kernel, find the sizes from which the GPU beats the CPU, and try "
        "other tier sizes, within ten minutes in all",
    )
    options.positive("--scale", "multiplies the rows; below 1, also the trees", 1.0, "FACTOR")
    limits = f"for the whole run (default: {_SECONDS}, or {_SECONDS_WITH_PROFILE} with --profile)"
    options.positive("--time-limit", limits, unit="SECONDS")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace, candidate: Contender = CONTENDERS["gpuforest-cuda"]) -> int:
    os.environ[warm_up.ALWAYS_COMPILE] = "1"  # The CPU is timed on its compiled kernels.
    limit = options.time_limit or (_SECONDS_WITH_PROFILE if options.profile else _SECONDS)
    compared, timed = cases.FITS + cases.ANALYSES, _timed_steps(candidate, options)
    settings = {"scale": options.scale, "profile": options.profile, "time_limit": limit}
    try:
        report = Report(options.json, settings, ["GPU", *(each.name for each in compared), *timed])
    except OSError as error:
        raise SystemExit(f"The report cannot be written: {error}. Use --json.") from None

    with closing(Workers(limit * _STEP_FRACTION, limit)) as workers:
        found = attempt(partial(workers.call, _describe_gpu, candidate))
        report.record("GPU", found)
        if found.status != NOT_RUN:
            fraction = _EQUALITY_FRACTION_WITH_PROFILE if options.profile else _EQUALITY_FRACTION
            with workers.reserving(limit * (1 - fraction)):
                for name, outcome in equality.outcomes(compared, candidate, workers, options.scale):
                    report.record(name, outcome)
            for name, step in timed.items():
                report.record(name, attempt(partial(step, workers)))

    counts = ", ".join(f"{report.counts[status]} {status}" for status in _EXIT_STATUS)
    print(f"\n{counts}. The report is in {options.json}.")
    if found.status != NOT_RUN and report.counts[NOT_RUN]:
        print("The time ran out. Compiled kernels are kept, so a second run gets further.")
    return _EXIT_STATUS[report.status]


def _describe_gpu(candidate: Contender) -> Outcome:
    if candidate.on_gpu and (problem := gpu.problem()):
        return Outcome(NOT_RUN, problem, describe_machine([], thread_count(None)))
    machine = describe_machine([candidate], thread_count(None))
    return Outcome(PASSED, machine.get("GPU", machine["CPU"]), machine)


def _timed_steps(
    candidate: Contender, options: argparse.Namespace
) -> dict[str, Callable[[Workers], Outcome]]:
    """The steps that need the machine to themselves, the most important first."""

    def in_worker(function: Callable[..., Outcome], subject: Any) -> Callable[[Workers], Outcome]:
        return lambda workers: workers.call(function, candidate, subject, options.scale)

    def overtake(workers: Workers) -> Outcome:
        sizes = timing.trees_at(options.scale), thread_count(None), options.scale
        found = crossover.measure(candidate, workers, *sizes)
        return Outcome(PASSED, " ".join(crossover.verdict(*each) for each in found.items()), found)

    steps = {
        f"time to {name}": in_worker(timing.time_whole, workload)
        for name, workload in timing.HEADLINE.items()
    }
    if options.profile:
        for name, workload in timing.PROFILED.items():
            steps[f"kernels to {name}"] = in_worker(timing.time_kernels, workload)
        steps["where the GPU overtakes the CPU"] = overtake
        for field, values in timing.SWEEP.items():
            for value in values:
                steps[f"tuning {field}={value}"] = in_worker(timing.time_tuning, {field: value})
    return steps
