"""Whether a job on host data is worth a GPU, once the wait for the GPU to start is counted.

A GPU has two prices: starting CUDA, in each process, and compiling each kind of job, once for an
installation. Jobs stay on the CPU until the time that they have lost there adds up to the price.
`warm_up` explains this rule, and applies it to the CPU's own compiled kernels.

Every figure here is an estimate. Only the first comes from measurements.
"""

import functools
from typing import NamedTuple

from gpuforest._arrays import gpu
from gpuforest._kernels import caching

SECONDS_PER_STEP = 4e-9
"""A thread's time to take one row past one node, or one candidate column of a node."""
_SECONDS_TO_START = 4.0  # Importing CuPy and numba-cuda, making a context, and loading kernels.
_BYTES_PER_SECOND = 5e9  # From pageable host memory to a GPU.


class Kind(NamedTuple):
    """A kind of job, whose kernels compile together."""

    name: str
    seconds_to_compile: float = 10.0
    least_seconds: float = 0.01
    """What the launches and the waits of any job take, however small it is."""


def kind_of_fit(name: str) -> Kind:
    return Kind(name, seconds_to_compile=25.0, least_seconds=0.2)


_lost_before_starting = caching.SpentTime()


@functools.cache
def _lost_before_compiling(name: str) -> caching.SpentTime:
    """It starts again when the compiled kernels do."""
    return caching.SpentTime(f"gpu-{name}", caching.cuda_sources_digest())


def gains_from_gpu(kind: Kind, cpu_seconds: float, n_bytes: int, share: float = 1.0) -> bool:
    """Whether to send a job of `n_bytes`, of which this call does a `share`, to a GPU.

    It imports nothing of CUDA.
    """
    gain = cpu_seconds - kind.least_seconds - n_bytes / _BYTES_PER_SECOND
    if gain <= 0.0 or not gpu.is_installed():
        return False
    if not gpu.has_started():
        unpaid = max(0.0, _SECONDS_TO_START - _lost_before_starting.seconds)
        _lost_before_starting.add(share * gain)
        if (gain := gain - unpaid) <= 0.0:
            return False
    tally = _lost_before_compiling(kind.name)
    if tally.seconds + gain >= kind.seconds_to_compile:
        return True
    tally.add(share * gain)
    return False


def note_compiled(kind: Kind) -> None:
    """A job of this kind has run on a GPU, so later ones need not wait for the compiler."""
    tally = _lost_before_compiling(kind.name)
    if tally.seconds < kind.seconds_to_compile:
        tally.add(kind.seconds_to_compile)
