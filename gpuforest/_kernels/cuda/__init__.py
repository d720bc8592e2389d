"""The kernels for NVIDIA GPUs, compiled by numba-cuda and run on CuPy arrays."""

from dataclasses import dataclass

from gpuforest._arrays.place import Place
from gpuforest._kernels import slices
from gpuforest._kernels.contract import Footprint, Samples, Search, Table
from gpuforest._kernels.cuda import batch, bootstrap, encode, nodes, route
from gpuforest._kernels.cuda.batch import CudaBatch
from gpuforest._kernels.cuda.tiers import Tuning


@dataclass
class CudaKernels:
    place: Place
    n_threads: int = 1
    takes_sparse: bool = False

    tuning = Tuning()

    encode = staticmethod(encode.encode)
    draw_counts = staticmethod(bootstrap.draw_counts)
    summarise = staticmethod(nodes.summarise)
    class_weights = staticmethod(nodes.class_weights)
    level_keys = staticmethod(slices.level_keys)
    count_missing = staticmethod(slices.count_missing)
    list_drawn = staticmethod(slices.list_drawn)
    find_leaves = staticmethod(route.find_leaves)
    add_answers = staticmethod(route.add_answers)

    def footprint(self, table: Table, search: Search, n_samples: int) -> Footprint:
        return batch.footprint(table, search, n_samples, self.tuning)

    def start(self, table: Table, search: Search, samples: Samples, n_threads: int) -> CudaBatch:
        return CudaBatch(table, search, samples, self.tuning)
