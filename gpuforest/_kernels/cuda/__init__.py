"""The kernels for NVIDIA GPUs, compiled by numba-cuda and run on CuPy arrays."""

from dataclasses import dataclass

from gpuforest._arrays.place import Place
from gpuforest._kernels import slices
from gpuforest._kernels.contract import Footprint, Samples, Search, Table
from gpuforest._kernels.cuda import bootstrap, encode, large, nodes, route
from gpuforest._kernels.cuda.batch import CudaBatch, slab_count
from gpuforest._kernels.cuda.cells import layout_for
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
    list_drawn = staticmethod(slices.list_drawn)
    find_leaves = staticmethod(route.find_leaves)
    add_answers = staticmethod(route.add_answers)

    def footprint(self, table: Table, search: Search, n_samples: int) -> Footprint:
        layout = layout_for(table, search, weighted=True, shared_bytes=0)
        slabs = 4 * slab_count(table, search, True, self.tuning) * layout.candidate_words
        n_large = n_samples // self.tuning.block_rows[-1]
        notes = n_large * large.bytes_per_node(table, search, layout)
        # Per sample: the spare buffer, and at most one node's place in each tier's list.
        return Footprint(slabs, notes + 48 * n_samples, best_batch_samples=2**28)

    def start(self, table: Table, search: Search, samples: Samples, n_threads: int) -> CudaBatch:
        return CudaBatch(table, search, samples, self.tuning)
