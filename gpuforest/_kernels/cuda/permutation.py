"""Permutation importance. A thread takes one out-of-bag row of one tree."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch_each
from gpuforest._kernels.scalar.permutation import Trial, add_loss_changes

_THREADS_PER_LAUNCH = 2**21  # Windows ends a launch after two seconds.


def loss_changes(trial: Trial) -> Array:
    shuffles = trial.shuffles
    backend = backend_of(shuffles.row)
    changes = backend.zeros((shuffles.first.shape[0] - 1, shuffles.n_groups), "int64")
    longest = int(backend.xp.max(backend.xp.diff(shuffles.first)))
    n_threads = changes.shape[0] * longest
    for first in range(0, n_threads, _THREADS_PER_LAUNCH):
        count = min(_THREADS_PER_LAUNCH, n_threads - first)
        launch_each(_add_changes, count, trial, (first, count, longest), changes)
    return changes


@kernel
def _add_changes(trial: Trial, threads: tuple[int, int, int], changes: Array) -> None:
    first, count, longest = threads
    if cuda.grid(1) >= count:
        return
    shuffles, member = trial.shuffles, (first + cuda.grid(1)) // longest
    position = shuffles.first[member] + first + cuda.grid(1) - member * longest
    if position < shuffles.first[member + 1]:
        add_loss_changes(trial, member, position, changes[member])
