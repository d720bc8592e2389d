"""The kernels in array API terms alone: the readable definition, which needs no compiler."""

from dataclasses import dataclass

from gpuforest._arrays import Array
from gpuforest._arrays.place import Place
from gpuforest._kernels.contract import (
    Footprint,
    Frontier,
    Samples,
    Search,
    Slices,
    Splits,
    Summaries,
    Table,
)
from gpuforest._kernels.portable import bootstrap, encode, nodes, partition, route, search


@dataclass
class PortableBatch:
    table: Table
    search: Search
    samples: Samples

    def split(self, frontier: Frontier, min_leaf_weight: Array) -> Splits:
        rows, scales = nodes.gather(self.table, self.samples, Slices(frontier.start, frontier.size))
        best = search.best_splits(self.table, self.search, frontier, rows, scales, min_leaf_weight)
        return partition.apply_splits(self.table, self.samples, rows, best)

    open_children = staticmethod(partition.open_children)

    def summarise(self, slices: Slices) -> Summaries:
        return nodes.summarise(self.table, self.samples, slices)

    def class_weights(self, slices: Slices) -> Array:
        return nodes.class_weights(self.table, self.samples, slices)


@dataclass
class PortableKernels:
    place: Place
    n_threads: int

    encode = staticmethod(encode.encode)
    draw_counts = staticmethod(bootstrap.draw_counts)
    find_leaves = staticmethod(route.find_leaves)
    add_answers = staticmethod(route.add_answers)

    def footprint(self, table: Table, search: Search, n_samples: int) -> Footprint:
        # Some forty temporaries per sample are alive while one column's cuts are scored.
        best = 2**17 if self.place.gpu_index is None else 2**25
        return Footprint(per_batch=0, per_tree=400 * n_samples, best_batch_samples=best)

    def start(
        self, table: Table, search: Search, samples: Samples, n_threads: int
    ) -> PortableBatch:
        return PortableBatch(table, search, samples)
