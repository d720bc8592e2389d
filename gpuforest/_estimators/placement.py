"""Where a model's `device`, `kernels` and `n_jobs` put one job, and what happens if a GPU fails."""

import math
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from gpuforest._arrays import gpu, pool
from gpuforest._arrays.backend import HOST, Backend, NoRoomError, backend_of
from gpuforest._arrays.operations import bytes_of
from gpuforest._arrays.threads import thread_count
from gpuforest._estimators import costs
from gpuforest._kernels import warm_up
from gpuforest._kernels.caching import CompilerError
from gpuforest._kernels.choice import choose_backend, choose_kernels, index_named
from gpuforest._kernels.contract import Kernels, variant_name
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.forest import Forest
from gpuforest._tables.features import Features
from gpuforest._tables.matrices import is_sparse
from gpuforest._training import planning
from gpuforest._training.recipe import Recipe
from gpuforest._training.targets import Targets

Result = TypeVar("Result")

PREDICTION = costs.Kind("prediction")

_WALKS_TO_INTERRUPT = 2**19
_WALKS_FOR_THREADS = 20_000  # Below this, counting the cores takes longer than they would save.
_BYTES_PER_RESULT = 16  # A float64, and one working copy of it.

# A main kernel, and the time of one step without it. The three analyses then run in plain Python.
_GROWING = warm_up.Workload("split_nodes", 1e-7)
_ROUTING = warm_up.Workload("_route", 4e-8)
_ANALYSES = {
    "shap": warm_up.Workload("_explain", 2e-4),
    "partial-dependence": warm_up.Workload("_sweep", 2e-5),
    "permutation": warm_up.Workload("_add_changes", 4e-5),
}


class Placement:
    """The kernels for one job. With `device="auto"`, it moves to the CPU if its GPU fails."""

    def __init__(
        self,
        device: str,
        kernels: str,
        n_threads: int,
        features: Features,
        kind: costs.Kind,
        workload: warm_up.Workload,
    ) -> None:
        self._device, self._wanted, self._n_threads, self._kind = device, kernels, n_threads, kind
        self._source, given = backend_of(features.matrix), features.input_backend
        if given is not self._source and given.is_host and self._source.is_host:
            self._source = given  # The portable kernels may run in that library.
        self.may_send = device == "auto" and self._source.is_host and not is_sparse(features.matrix)
        """Whether the job's size decides where it runs."""
        self.warning: tuple[str, str] | None = None
        """The message and the topic of the warning, if the job left its GPU."""
        self._place: Backend | None = None
        self._bytes_needed, self._workload, self._was_small = 0, workload, False

    def consider_gpu(self, n_steps: float, n_bytes_sent: int, share: float = 1.0) -> None:
        """Send host data to a GPU if that saves time."""
        seconds = costs.SECONDS_PER_STEP * n_steps / self._n_threads
        if costs.gains_from_gpu(self._kind, seconds, n_bytes_sent, share):
            self._place = choose_backend("auto", self._source, gains_from_gpu=True)

    def expect(self, n_bytes: int, forest: Forest | None = None, n_results: int = 0) -> None:
        """Have the next `run` first check that a GPU which "auto" chose has room for all these."""
        if self.may_send and not self.backend.is_host:
            self._bytes_needed = n_bytes + _BYTES_PER_RESULT * n_results
            if forest is not None and not forest.is_at(self.backend):
                self._bytes_needed += planning.forest_bytes(forest)

    @property
    def backend(self) -> Backend:
        if self._place is None:
            self._place = choose_backend(self._device, self._source, gains_from_gpu=False)
        return self._place

    @property
    def ran_on(self) -> tuple[str, str]:
        """Where the job last ran and how, as `device_` and `kernels_` say it."""
        kernels = PortableKernels(HOST, 1) if self._was_small else self._best_kernels()
        is_portable = isinstance(kernels, PortableKernels)
        return kernels.backend.name, "portable" if is_portable else "compiled"

    def _best_kernels(self) -> Kernels:
        return choose_kernels(self._wanted, self.backend, self._n_threads)

    def run(
        self, work: Callable[[Kernels], Result], aside: warm_up.Workload | None = None
    ) -> Result:
        """Do `work`, and do it again on the CPU if "auto" chose a GPU that then failed.

        So `work` must change nothing outside itself, draw no seeds and call no code of the user's.
        It must take its result off the GPU, unless the user wants it there. Errors in the input are
        raised as they are. `aside` describes work other than the job itself, such as routing the
        training rows during a fit.
        """
        backend = self.backend
        if backend.gpu_index is not None:
            try:
                return self._run_on_gpu(work)
            except Exception as error:
                is_full = isinstance(error, NoRoomError) or gpu.is_out_of_memory(error)
                if not is_full and not gpu.is_failure(error):
                    raise
                traceback.clear_frames(error.__traceback__)  # They hold arrays on the GPU.
                if self._device != "auto":
                    raise _explained(error, backend, is_full) from error
                self._leave_gpu(error, backend.gpu_index, is_full)

        def compiled() -> Result:
            self._was_small &= aside is not None
            try:
                return work(self._best_kernels())
            except CompilerError:  # The best kernels are now the portable ones.
                return work(self._best_kernels())

        def portable() -> Result:
            self._was_small |= aside is None
            return work(PortableKernels(HOST, self._n_threads))

        if self._wanted != "auto":
            return compiled()
        return warm_up.run(aside or self._workload, compiled, portable)

    def _run_on_gpu(self, work: Callable[[Kernels], Result]) -> Result:
        backend = self.backend
        with backend.made_current():
            needed, self._bytes_needed = self._bytes_needed, 0
            if needed and needed > (free := backend.free_bytes()):
                raise NoRoomError(f"It needs about {needed:,} bytes, and {free:,} are free.")
            result = work(kernels := self._best_kernels())
            backend.finish()  # A failed launch is reported only at the next wait.
        if not isinstance(kernels, PortableKernels):
            costs.note_compiled(self._kind)
        return result

    def _leave_gpu(self, error: Exception, index: int, is_full: bool) -> None:
        self._place = HOST
        pool.trim(keep_some=False)
        if is_full:
            topic = f"The job is too large for cuda:{index}."
        else:
            topic = f"cuda:{index} failed, and device='auto' will not use it again in this process."
            gpu.abandon(index)
        self.warning = f"Using the CPU. {topic} {_describe(error)}", topic
        gpu.warn_once(*self.warning)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, NoRoomError) else f"{type(error).__name__}: {error}"


def _explained(error: Exception, backend: Backend, is_full: bool) -> Exception:
    """The error for a GPU that the user asked for."""
    advice = "With device='auto', the CPU takes over in this case."
    if not is_full:
        return RuntimeError(f"The job failed on {backend.name}. {advice} {_describe(error)}")
    kind = ValueError if isinstance(error, NoRoomError) else MemoryError
    return kind(f"The job is too large for {backend.name}. {advice} {error}")


def kind_of_fit(recipe: Recipe, targets: Targets) -> costs.Kind:
    """Fits are of one kind if they compile the same kernels."""
    has_more = bool(recipe.categorical or any(recipe.monotonic) or recipe.balance_each_tree)
    has_more |= targets.weights is not None or (targets.values.ndim > 1 and not recipe.relabeller)
    has_classes = targets.n_classes != 0 and not recipe.relabeller
    return costs.kind_of_fit(f"fit-{variant_name(recipe.splitting, has_classes, has_more)}")


def place_fit(
    model: Any,
    features: Features,
    recipe: Recipe,
    kind: costs.Kind,
    n_peers: int = 1,
    share: float = 1.0,
) -> Placement:
    """For a `share` of this process's part in a fit that `n_peers` processes divide evenly."""
    search, X = recipe.splitting, features.matrix
    n_visits = recipe.visits_per_tree * len(recipe.seeds) / n_peers
    # Most columns of a sparse table are constant in a node, and the portable kernels read them all.
    n_read = X.shape[1] if is_sparse(X) else search.max_features
    n_steps = n_visits * n_read + math.prod(X.shape)
    workload = _GROWING._replace(seconds=_GROWING.seconds * n_steps)
    n_threads = thread_count(model.n_jobs)
    placement = Placement(model.device, model.kernels, n_threads, features, kind, workload)
    if placement.may_send:
        placement.consider_gpu(n_visits * search.max_features, bytes_of(X), share)
        # Growing needs room for only one tree: the others move to the host if the GPU fills up.
        placement.expect(bytes_of(X) + planning.bytes_foreseen(X.shape, recipe))
    return placement


def place_prediction(
    model: Any,
    features: Features,
    forest: Forest,
    kind: costs.Kind = PREDICTION,
    results_per_row: int = 0,
    traversals_per_row: int = 0,
) -> Placement:
    """For a job that takes rows through a forest.

    By default a row walks down each tree once, and has one result for each of the forest's outputs.
    """
    device, X = model.device, features.matrix
    if device.startswith("cuda"):  # A model fitted anywhere predicts anywhere.
        index = index_named(device, backend_of(X))
        device = "auto" if (index or 0) >= gpu.count() or gpu.problem(index) else device
    n_traversals = X.shape[0] * max(traversals_per_row, forest.n_trees)
    workload = routing_workload(forest, n_traversals, kind)
    if n_traversals < _WALKS_FOR_THREADS:
        return Placement(device, model.kernels, 1, features, kind, workload)
    n_threads = thread_count(model.n_jobs)
    placement = Placement(device, model.kernels, n_threads, features, kind, workload)
    if placement.may_send:
        n_results = X.shape[0] * (results_per_row or forest.n_outputs)
        placement.consider_gpu(n_traversals * _depth(forest), bytes_of(X) + 8 * n_results)
        placement.expect(bytes_of(X), forest, n_results)
    return placement


def routing_workload(
    forest: Forest, n_traversals: int, kind: costs.Kind = PREDICTION
) -> warm_up.Workload:
    kernel, seconds = _ANALYSES.get(kind.name, _ROUTING)
    return warm_up.Workload(kernel, seconds * n_traversals * _depth(forest))


def _depth(forest: Forest) -> float:
    return math.log2(forest.routes.column.shape[0] / forest.n_trees + 2)


def is_slow_on_host(kernels: Kernels, n_traversals: int) -> bool:
    """Whether routing is worth a thread of its own, so that Ctrl-C need not wait for it."""
    return n_traversals >= _WALKS_TO_INTERRUPT and kernels.backend.is_host
