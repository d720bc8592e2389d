"""The outcome of each step, and the JSON report that lists them."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from gpuforest.benchmarks.workers import Failure, OutOfTime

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
