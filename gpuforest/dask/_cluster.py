"""A table's partitions on the workers, and running tasks where they lie.

Dask recomputes what a dead worker had computed, but not what this process had sent it. So all that
is on the cluster is kept in `Cluster.held`, and a step that finds some of it lost starts again.
"""

import itertools
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from operator import getitem
from typing import Any, NamedTuple, TypeAlias, TypeVar

import dask
import numpy as np
from dask.utils import funcname
from distributed import Client, wait

from gpuforest.dask._partitions import count_rows, is_lazy, make_partitions, partitions_of

Result = TypeVar("Result")
Future: TypeAlias = Any
"""A `distributed.Future`, which takes a type argument only in newer releases."""

_POOLED_AT_ONCE = 4
_SECONDS_FOR_A_WORKER = 60


class Worker(NamedTuple):
    address: str
    n_threads: int
    memory_limit: float


class Cluster:
    """The partitions that have rows, numbered from 0 in the table's order."""

    def __init__(self, client: Client, X: Any) -> None:
        self.client = client
        self._held: dict[str, Any] = {}
        self._is_lazy = is_lazy(X)
        if self._is_lazy:
            parts = partitions_of(X)
            sizes = client.gather(client.map(count_rows, parts, pure=False))
        else:
            parts = make_partitions(X, sum(worker.n_threads for worker in self.workers()))
            sizes = list(map(count_rows, parts))
        self._parts = list(itertools.compress(parts, sizes))
        self.bounds = np.cumsum([0, *filter(None, sizes)])
        """Where each partition's rows start."""

    def close(self) -> None:
        """Free the workers' memory, even while a traceback refers to this."""
        self._held.clear()
        self._parts.clear()

    def workers(self) -> list[Worker]:
        """The workers that are alive now. Like any Dask job, a fit waits for the first."""
        while not (found := self.client.scheduler_info(n_workers=-1)["workers"]):
            self.client.wait_for_workers(1)
        return [
            Worker(address, worker["nthreads"], worker["memory_limit"] or np.inf)
            for address, worker in found.items()
        ]

    def held(self, name: str, make: Callable[[], Result], source: object = None) -> Result:
        """Futures that are made once, and again after a loss or from another `source`."""
        if name not in self._held or self._held[name][0] is not source:
            self._held[name] = source, make()
        return self._held[name][1]

    def retrying(self, step: Callable[[], Result], progress: Callable[[], int] = int) -> Result:
        """Run a step. Between gains in `progress`, it may lose data as often as a Dask task may."""
        n_losses, reached = 0, progress()
        while True:
            try:
                return step()
            except CancelledError:
                n_losses, reached = 1 if progress() > reached else n_losses + 1, progress()
                if n_losses > dask.config.get("distributed.scheduler.allowed-failures"):
                    raise
                self._held.clear()

    def send(self, values: Sequence[Any]) -> list[Future]:
        """Send values to the workers, one each at a time so that they can spill in between."""
        futures, n_workers = [], len(self.workers())
        for start in range(0, len(values), n_workers):
            some = list(values[start : start + n_workers])
            try:
                futures += self.client.scatter(some, hash=False, timeout=_SECONDS_FOR_A_WORKER)
            except OSError as error:
                raise CancelledError("A worker was lost while data was sent to it.") from error
        return futures

    def shared(self, name: str, value: Any) -> Future:
        """One value that many tasks need. Workers fetch it from each other."""
        return self.held(name, lambda: self.send([value])[0], value)

    def partition(self, index: int) -> Future:
        return self.held("partitions", self._place_partitions)[0][index]

    def holders(self, index: int) -> list[str]:
        return self.held("partitions", self._place_partitions)[1][index]

    def _place_partitions(self) -> tuple[list[Future], list[list[str]]]:
        futures = self._parts if self._is_lazy else self.send(self._parts)
        wait(futures)
        holders = self.client.who_has(futures)
        return futures, [list(holders.get(future.key, ())) for future in futures]

    def submit(
        self,
        task: Callable[..., Any],
        *futures: Any,
        near: Iterable[str] = (),
        priority: int = 0,
        name: str = "",
    ) -> Future:
        """Other arguments are bound to `task`, so that Dask does not search them for keys."""
        workers = list(near) or None
        return self.client.submit(
            task,
            *futures,
            workers=workers,
            allow_other_workers=bool(workers),
            priority=priority,
            key=f"{name or funcname(task)}-{uuid.uuid4().hex}",
        )

    def pooled(self, pool: Callable[..., Any], futures: list[Future]) -> list[Future]:
        """Pool summaries up a tree, until one task could take them all.

        Pooling goes before other work, so that summaries do not pile up.
        """
        while len(futures) > _POOLED_AT_ONCE:
            starts = range(0, len(futures), _POOLED_AT_ONCE)
            groups = [futures[start : start + _POOLED_AT_ONCE] for start in starts]
            futures = [self.submit(pool, group, priority=1) for group in groups]
        return futures

    def items(self, future: Future, count: int, near: Iterable[str]) -> list[Future]:
        """The items of a list, taken apart where it is, so that each can travel alone."""
        return [self.submit(getitem, future, at, near=near, priority=1) for at in range(count)]
