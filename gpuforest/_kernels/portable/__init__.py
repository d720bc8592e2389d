"""The kernels in array API terms alone: the readable definition, which needs no compiler."""

from dataclasses import dataclass

from gpuforest._arrays.place import Place
from gpuforest._kernels import slices
from gpuforest._kernels.contract import (
    Footprint,
    Frontier,
    NodeLimits,
    Samples,
    Search,
    Splits,
    Table,
)
from gpuforest._kernels.portable import bootstrap, encode, nodes, partition, route, search


@dataclass
class PortableBatch:
    table: Table
    search: Search
    samples: Samples

    def split(self, frontier: Frontier, limits: NodeLimits) -> Splits:
        rows, opened = nodes.open_for_search(self.table, self.search, self.samples, frontier)
        best = search.best_splits(self.table, self.search, frontier, rows, opened, limits)
        return partition.apply_splits(self.table, self.samples, rows, best)

    open_children = staticmethod(partition.open_children)


@dataclass
class PortableKernels:
    place: Place
    n_threads: int
    takes_sparse: bool = False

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
        # Some fifty temporaries per sample are alive while one column's cuts are scored.
        best = 2**17 if self.place.is_host else 2**25
        per_sample = 400 + 16 * table.responses.shape[1]
        return Footprint(per_batch=0, per_tree=per_sample * n_samples, best_batch_samples=best)

    def start(
        self, table: Table, search: Search, samples: Samples, n_threads: int
    ) -> PortableBatch:
        return PortableBatch(table, search, samples)
