"""Every contender on one case, taking turns so that a noisy machine slows them alike."""

from dataclasses import dataclass, replace
from statistics import fmean

from gpuforest.benchmarks.contenders import Contender
from gpuforest.benchmarks.measure import Case, Measurement, measure, warm_up
from gpuforest.benchmarks.workers import Failure, Workers

# Small tables get extra rounds, until either limit is reached.
_SMALL_TABLE_SECONDS = 3.0
_SMALL_TABLE_ROUNDS = 10


@dataclass
class Row:
    """One contender's outcome: a measurement, a failure, or the reason that it was skipped."""

    contender: Contender
    nan_filled: bool = False
    measurement: Measurement | None = None
    failure: str | None = None
    skipped: str | None = None


@dataclass
class Comparison:
    table: str
    train_rows: int
    test_rows: int
    columns: int
    classes: int | None  # None for regression
    trees: int
    max_depth: int | None
    rounds: int
    rows: list[Row]
    estimator: str = "forest"
    raw: bool = False  # whether gpuforest got a frame


def compare(
    case: Case, contenders: list[Contender], workers: Workers, seeds: int = 1, repeats: int = 1
) -> Comparison:
    """Run the same rounds for all. Round `r` splits and fits with the seed `r % seeds`."""
    rows = [Row(c, case.needs_filling(c), skipped=case.reason_to_skip(c)) for c in contenders]
    samples: dict[str, list[Measurement]] = {contender.name: [] for contender in contenders}
    rounds, seconds = 0, 0.0
    while rounds < max(seeds, repeats) or (
        rounds < _SMALL_TABLE_ROUNDS and seconds < _SMALL_TABLE_SECONDS
    ):
        for row in rows:
            if row.failure or row.skipped:
                continue
            try:
                if rounds == 0:
                    workers.refresh(row.contender)
                    workers.call(warm_up, row.contender, case)
                sample = workers.call(measure, row.contender, case, rounds % seeds, rounds == 0)
            except Failure as failure:
                row.failure = str(failure)
            else:
                samples[row.contender.name].append(sample)
                seconds += sample.fit_seconds + sample.predict_seconds
        rounds += 1

    for row in rows:
        if not (row.failure or row.skipped):
            row.measurement = _combine(samples[row.contender.name], seeds)
    table = case.table
    return Comparison(
        table=table.name,
        train_rows=len(table.y) - case.test_rows,
        test_rows=case.test_rows,
        columns=table.X.shape[1],
        classes=int(table.y.max()) + 1 if table.is_classification else None,
        trees=1 if case.estimator == "tree" else case.trees,
        max_depth=case.max_depth,
        rounds=rounds,
        rows=rows,
        estimator=case.estimator,
        raw=table.frame is not None,
    )


def _combine(samples: list[Measurement], seeds: int) -> Measurement:
    """The best times, the first round's memory, and the mean scores over the seeds."""
    accuracies = [sample.accuracy for sample in samples[:seeds] if sample.accuracy is not None]
    return replace(
        samples[0],
        fit_seconds=min(sample.fit_seconds for sample in samples),
        predict_seconds=min(sample.predict_seconds for sample in samples),
        loss=fmean(sample.loss for sample in samples[:seeds]),
        accuracy=fmean(accuracies) if accuracies else None,
    )
