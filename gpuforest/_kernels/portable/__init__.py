"""The kernels in array API terms alone: the readable definition, which needs no compiler."""

from dataclasses import dataclass

from gpuforest._arrays.backend import Backend
from gpuforest._kernels import slices
from gpuforest._kernels.contract import (
    EncodedTable,
    Footprint,
    Frontier,
    NodeConstraints,
    Samples,
    SplitParameters,
    Splits,
)
from gpuforest._kernels.portable import inputs, nodes, partition, route, search


@dataclass
class PortableBatch:
    table: EncodedTable
    search: SplitParameters
    samples: Samples

    def split(self, frontier: Frontier, limits: NodeConstraints) -> Splits:
        rows, opened = nodes.open_for_search(self.table, self.search, self.samples, frontier)
        level = nodes.OpenLevel(self.table, self.search, frontier, opened, limits)
        best = search.best_splits(level, rows)
        return partition.apply_splits(level, self.samples, rows, best)

    open_children = staticmethod(partition.open_children)


@dataclass
class PortableKernels:
    backend: Backend
    n_threads: int
    takes_sparse: bool = False

    encode = staticmethod(inputs.encode)
    draw_counts = staticmethod(inputs.draw_counts)
    summarise = staticmethod(nodes.summarise)
    class_weights = staticmethod(nodes.class_weights)
    add_category_terms = staticmethod(nodes.add_category_terms)
    category_keys = staticmethod(slices.category_keys)
    count_missing = staticmethod(slices.count_missing)
    list_drawn = staticmethod(slices.list_drawn)
    find_leaves = staticmethod(route.find_leaves)
    add_leaf_values = staticmethod(route.add_leaf_values)

    def footprint(self, table: EncodedTable, search: SplitParameters, n_samples: int) -> Footprint:
        # Some fifty temporaries per sample are alive while one column's splits are scored.
        # Threads take turns with the GIL at every array call, so fewer, longer calls are quicker.
        best = 2**18 if self.backend.is_host else 2**25
        per_sample = 400 + 16 * table.responses.shape[1]
        return Footprint(per_batch=0, per_tree=per_sample * n_samples, best_batch_samples=best)

    def start(
        self, table: EncodedTable, search: SplitParameters, samples: Samples, n_threads: int
    ) -> PortableBatch:
        return PortableBatch(table, search, samples)
