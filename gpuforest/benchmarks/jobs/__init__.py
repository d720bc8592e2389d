"""Work other than a plain fit, timed beside its peers in one process.

Each module here is a job, and has `races(scale: float, threads: int) -> Iterator[Race]`.
"""

import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module
from time import perf_counter
from typing import NamedTuple

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))

_SECONDS_FOR_EXTRA_ROUNDS = 2.0
_MOST_ROUNDS = 1000
_SECONDS_TOO_LONG_TO_REPEAT = 5.0


class Race(NamedTuple):
    title: str
    ours: Callable[[], object]
    others: dict[str, Callable[[], object]]
    """Peers that are installed, or another way to call gpuforest."""
    note: str = ""
    """A finding that is no time, such as a size."""


def races(name: str, scale: float, threads: int) -> Iterator[Race]:
    return import_module(f"{__name__}.{name}").races(scale, threads)


def best_seconds(race: Race, repeats: int) -> list[float]:
    """Our best time, and then each of the others'. They take turns."""
    race.ours()  # Compiles.
    runners = [race.ours, *race.others.values()]
    times: list[list[float]] = [[] for _ in runners]
    began = perf_counter()
    for turn in range(max(repeats, _MOST_ROUNDS)):
        if turn >= repeats and perf_counter() - began > _SECONDS_FOR_EXTRA_ROUNDS:
            break
        for runner, own in zip(runners, times, strict=True):
            if len(own) < 2 or min(own) < _SECONDS_TOO_LONG_TO_REPEAT:
                start = perf_counter()
                runner()
                own.append(perf_counter() - start)
    return [min(own) for own in times]
