"""The kernels that a model's `device`, `kernels` and `n_jobs` give for one job."""

from typing import Any

from gpuforest._arrays import gpu
from gpuforest._arrays.operations import bytes_of
from gpuforest._arrays.place import place_of
from gpuforest._arrays.threads import thread_count
from gpuforest._kernels.choice import choose_kernels, choose_place
from gpuforest._kernels.contract import Kernels
from gpuforest._tables.features import Features
from gpuforest._tables.matrices import is_sparse
from gpuforest._training.recipe import Recipe

# The sizes from which device="auto" takes host data to a GPU. Estimates: about a second of
# fitting, and some tens of milliseconds of predicting, on a few cores.
_FIT_CELLS_FOR_GPU = 5e7  # rows x trees x candidate columns
_WALKS_FOR_GPU = 5e6  # rows x trees
_WALKS_TO_INTERRUPT = 2**19
_ROOM_FOR_GPU = 3  # In tables: itself, its codes, and the trees that grow on them.
_WALKS_FOR_THREADS = 20_000  # Below this, counting the cores takes longer than they would save.


def kernels_to_fit(model: Any, features: Features, recipe: Recipe) -> Kernels:
    cells = recipe.sampling.n_draws * len(recipe.seeds) * recipe.search.max_features
    n_threads = thread_count(model.n_jobs)
    return _choose(model.device, model.kernels, features, cells >= _FIT_CELLS_FOR_GPU, n_threads)


def kernels_to_predict(model: Any, features: Features, n_trees: int) -> Kernels:
    # A model fitted anywhere predicts anywhere, whatever `device` it was fitted with.
    device = model.device
    if device.startswith("cuda") and not gpu.exists(int(device.partition(":")[2] or 0)):
        device = "auto"
    walks = features.matrix.shape[0] * n_trees
    n_threads = thread_count(model.n_jobs) if walks >= _WALKS_FOR_THREADS else 1
    return _choose(device, model.kernels, features, walks >= _WALKS_FOR_GPU, n_threads)


def _choose(
    device: str, kernels: str, features: Features, is_large: bool, n_threads: int
) -> Kernels:
    source = place_of(features.matrix)
    if source.is_host and features.home.is_host:
        source = features.home  # The portable kernels may run in the caller's own library.
    place = choose_place(device, source, is_large and not is_sparse(features.matrix))
    is_sent = device == "auto" and source.is_host and not place.is_host
    if is_sent and _ROOM_FOR_GPU * bytes_of(features.matrix) > place.free_bytes():
        gpu.warn_once(f"Using the CPU. The table is too large for what is free on {place.name}.")
        place = source
    return choose_kernels(kernels, place, n_threads)


def is_slow_on_host(kernels: Kernels, n_walks: int) -> bool:
    """Whether routing is worth a thread of its own, so that Ctrl-C need not wait for it."""
    return n_walks >= _WALKS_TO_INTERRUPT and kernels.place.is_host
