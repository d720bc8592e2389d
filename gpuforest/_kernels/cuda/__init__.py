"""The kernels for NVIDIA GPUs, compiled by numba-cuda and run on CuPy arrays."""

from dataclasses import dataclass

from gpuforest._arrays.backend import Backend
from gpuforest._kernels import slices
from gpuforest._kernels.contract import EncodedTable, Footprint, Samples, SplitParameters
from gpuforest._kernels.cuda import batch, inputs, nodes, route
from gpuforest._kernels.cuda.batch import CudaBatch
from gpuforest._kernels.cuda.tiers import Tuning


@dataclass
class CudaKernels:
    backend: Backend
    n_threads: int = 1
    takes_sparse: bool = False

    tuning = Tuning()

    encode = staticmethod(inputs.encode)
    draw_counts = staticmethod(inputs.draw_counts)
    summarise = staticmethod(nodes.summarise)
    class_weights = staticmethod(nodes.class_weights)
    category_keys = staticmethod(slices.category_keys)
    count_missing = staticmethod(slices.count_missing)
    list_drawn = staticmethod(slices.list_drawn)
    find_leaves = staticmethod(route.find_leaves)
    add_leaf_values = staticmethod(route.add_leaf_values)

    def footprint(self, table: EncodedTable, search: SplitParameters, n_samples: int) -> Footprint:
        return batch.footprint(table, search, n_samples, self.tuning)

    def start(
        self, table: EncodedTable, search: SplitParameters, samples: Samples, n_threads: int
    ) -> CudaBatch:
        return CudaBatch(table, search, samples, self.tuning)
