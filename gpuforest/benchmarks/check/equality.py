"""Each case on the GPU and on the CPU at the same time, so that their compiling overlaps."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, on_gpu, to_host
from gpuforest._model.forest import Forest
from gpuforest.benchmarks.check.cases import Check, Data, generate
from gpuforest.benchmarks.contenders import CPU, Contender
from gpuforest.benchmarks.workers import Failure, OutOfTime, Workers

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"


class Outcome(NamedTuple):
    status: str
    summary: str
    details: dict[str, Any]

    def line(self, name: str) -> str:
        return f"{self.status:<8} {name}: {self.summary}"


def attempt(step: Callable[[], Outcome]) -> Outcome:
    """The step's own outcome, or the reason that its worker gave none."""
    try:
        return step()
    except OutOfTime as failure:
        return Outcome(NOT_RUN, str(failure), {})
    except Failure as failure:
        lines = "".join(getattr(failure, "__notes__", ())).splitlines()
        return Outcome(FAILED, str(failure), {"traceback": lines})


class Results(NamedTuple):
    forest: Forest
    arrays: dict[str, Array]
    seconds: float


def outcomes(
    cases: Sequence[Check], candidate: Contender, workers: Workers, scale: float
) -> Iterator[tuple[str, Outcome]]:
    """Each case's name, and whether the candidate gave the CPU's results in it."""
    queues: dict[str, ThreadPoolExecutor] = defaultdict(partial(ThreadPoolExecutor, 1))

    def submit(contender: Contender, case: Check) -> Future[Results]:
        return queues[contender.name].submit(workers.call, run, contender, case, scale)

    try:
        pairs = [(submit(CPU, case), submit(_for_case(candidate, case), case)) for case in cases]
        for case in cases:
            yield case.name, attempt(partial(_judge, case, *pairs.pop(0)))
    finally:
        for queue in queues.values():
            queue.shutdown(wait=False, cancel_futures=True)


def _for_case(candidate: Contender, case: Check) -> Contender:
    """The portable kernels get a process of their own, since CuPy compiles many for them."""
    if case.kernels == "compiled":
        return candidate
    options = candidate.options | {"kernels": case.kernels}
    return replace(candidate, name=f"{candidate.name}-{case.kernels}", options=options)


def run(contender: Contender, case: Check, scale: float) -> Results:
    """Fit and use the case's model. This runs inside the contender's process."""
    began, data = perf_counter(), generate(case, scale)
    if "on the device" in case.traits and contender.on_gpu:
        data = Data(*(None if array is None else on_gpu(None).put(array) for array in data))
    model = case.estimator(random_state=0, **case.parameters, **contender.options)
    if hasattr(model, "n_estimators"):
        model.set_params(n_estimators=max(min(case.n_trees, 4), round(case.n_trees * scale)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")  # With few trees.
        more = {} if data.treatment is None else {"treatment": data.treatment}
        model.fit(data.X, data.y, sample_weight=data.weights, **more)
    contender.check_fitted(model)
    arrays = {}
    for name, result in case.results(model, data).items():
        for index, array in enumerate(result if isinstance(result, list) else [result]):
            arrays[f"{name}[{index}]" if index else name] = np.asarray(to_host(array))
    if hasattr(model, "_forests"):  # An imputer's last forest depends on its earlier ones.
        model = model._forests[-1].model
    return Results(model._forest.at(HOST), arrays, perf_counter() - began)


def _judge(case: Check, on_cpu: Future[Results], on_candidate: Future[Results]) -> Outcome:
    actual = on_candidate.result()
    try:
        expected = on_cpu.result()
    except Failure as failure:
        failure.args = (f"on the CPU, {failure}",)
        raise
    different = [f"the forest's {part}" for part in actual.forest.differences(expected.forest)]
    are_close = partial(np.allclose, rtol=case.tolerance, atol=case.tolerance, equal_nan=True)
    for name, array in expected.arrays.items():
        own = actual.arrays.get(name)
        if own is None or own.shape != array.shape or not are_close(own, array):
            different.append(name)
    details = {
        "compared": ["forest", *expected.arrays],
        "seconds_with_compiling": {"gpu": actual.seconds, "cpu": expected.seconds},
    }
    if different:
        return Outcome(FAILED, f"differs from the CPU in {', '.join(different)}", details)
    return Outcome(PASSED, "same forest and results as the CPU", details)
