"""The kernels for NVIDIA GPUs, compiled by numba-cuda and run on CuPy arrays."""

from dataclasses import dataclass

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, backend_of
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
from gpuforest._kernels.cuda import inputs, large, medium, nodes, partition, route, small
from gpuforest._kernels.cuda.compiler import launch, launch_each
from gpuforest._kernels.cuda.histogram import histogram_words
from gpuforest._kernels.cuda.level import Gathered, Level, variant_for
from gpuforest._kernels.cuda.tiers import GROUP_ROWS, Chunks, Tuning, sort_by_size
from gpuforest._rules import draws

_MOST_SAMPLES = 2**28
_MOST_LAUNCH_COST = 2**31  # In samples x candidates. Windows ends a launch that takes 2 s.
_WORDS_THAT_DOUBLE_THE_COST = 4096
_SLAB_BYTES = 2**28
_MOST_SLABS = 2048
_HISTOGRAM_WORDS_PER_THREAD = 64
_MOST_WIDENED_THREADS = 128


def _buffer_count(table: EncodedTable, search: SplitParameters) -> int:
    """One for each column that a node may examine before it accepts any valid split."""
    return min(table.n_columns, draws.max_columns_searched(search.max_features))


def _slab_count(n_words: int, tuning: Tuning) -> int:
    """How many blocks get this many words of global memory; none where shared memory will do."""
    if 4 * n_words <= tuning.most_shared_bytes:
        return 0
    return max(1, min(_SLAB_BYTES // (4 * n_words), _MOST_SLABS))


class CudaBatch:
    """The launches that make up a level. Their number does not depend on the nodes or the trees."""

    def __init__(
        self, table: EncodedTable, search: SplitParameters, samples: Samples, tuning: Tuning
    ) -> None:
        self.search, self.tuning = search, tuning
        self.backend = backend = backend_of(samples.entry)
        self.samples, self.spare = samples, Samples(*map(backend.xp.empty_like, samples))
        self.table = table._replace(codes=table.codes.reshape(-1).view(backend.xp.int32))
        self.code_bits = 8 * table.codes.itemsize
        weighted = samples.weight.shape[0] > 0
        self.variant = variant_for(table, search, weighted)
        self.histogram_words = histogram_words(table, search, weighted)
        n_buffers, n_samples = _buffer_count(table, search), samples.entry.shape[0]
        self.gathered = Gathered(
            backend.empty((n_buffers, n_samples), "uint16"),
            backend.empty((n_buffers if self.code_bits > 16 else 0, n_samples), "uint16"),
            backend.empty(0 if table.responses.shape[0] else samples.target.shape[0], "int64"),
        )

    def split(self, frontier: Frontier, limits: NodeConstraints) -> Splits:
        out = Splits.unset(self.backend, frontier.size.shape[0])
        given = self.variant, self.table, self.code_bits, self.search
        level = Level(*given, self.samples, self.spare, self.gathered, frontier, limits, out)
        tiers, chunks = sort_by_size(self.backend, level, self.tuning)
        # The longest kernels go first: the host queues the rest while they run.
        if chunks.members.shape[0]:
            self._split_large(level, chunks)
        for size in (1, 0):
            threads = self.tuning.block_threads[size]
            self._split_medium(level, tiers[len(GROUP_ROWS) + size], threads, False)
        for members, n_rows in zip(tiers, GROUP_ROWS, strict=False):
            width = max(n_rows, small.LEAST_WIDTH)
            blocks = -(-members.shape[0] * width // small.BLOCK_THREADS)
            log_width = width.bit_length() - 1
            launch(small.split_small, blocks, small.BLOCK_THREADS, level, members, log_width)
        self.samples, self.spare = self.spare, self.samples
        return out

    def _split_medium(self, level: Level, members: Array, threads: int, undecided: bool) -> None:
        count, n_words = members.shape[0], self.table.n_classes + self.histogram_words
        # Few blocks fit on a GPU if their histograms are large, so each then brings more warps.
        while threads < min(n_words // _HISTOGRAM_WORDS_PER_THREAD, _MOST_WIDENED_THREADS):
            threads *= 2
        arguments = level, members, undecided
        if n_slabs := min(count, _slab_count(n_words, self.tuning)):
            slabs = self.backend.empty((n_slabs, n_words), "uint32")
            launch(medium.split_medium_in_slabs, n_slabs, threads, *arguments, slabs)
        else:
            launch(medium.split_medium, count, threads, *arguments, shared_bytes=4 * n_words)

    def _split_large(self, level: Level, chunks: Chunks) -> None:
        n_nodes, n_chunks = chunks.members.shape[0], chunks.owner.shape[0]
        threads = self.tuning.block_threads[1]
        in_shared = not _slab_count(self.histogram_words, self.tuning)
        scratch = large.make_scratch(self.backend, level, chunks, self.histogram_words)
        common = level, chunks, scratch
        launch(large.gather_codes, n_chunks, threads, *common)
        launch(large.list_candidates, n_chunks, threads, *common)
        n_blocks = n_chunks * self.search.max_features
        n_bytes = 4 * self.histogram_words if in_shared else 0
        launch(large.build_histograms, n_blocks, threads, *common, in_shared, shared_bytes=n_bytes)
        launch(large.choose_splits, n_nodes, threads, *common)
        launch(large.partition_rows, n_chunks, threads, *common)
        self._split_medium(level, chunks.members, threads, True)

    def open_children(
        self, frontier: Frontier, splits: Splits, parents: Array
    ) -> tuple[Frontier, Splits]:
        count = parents.shape[0]
        out = Frontier.unset(self.backend, 2 * count), Splits.unset(self.backend, count)
        launch_each(partition.open_children, count, (frontier, splits), parents, out)
        return out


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
    add_category_terms = staticmethod(nodes.add_category_terms)
    category_keys = staticmethod(slices.category_keys)
    count_missing = staticmethod(slices.count_missing)
    list_drawn = staticmethod(slices.list_drawn)
    find_leaves = staticmethod(route.find_leaves)
    add_leaf_values = staticmethod(route.add_leaf_values)

    def footprint(self, table: EncodedTable, search: SplitParameters, n_samples: int) -> Footprint:
        tuning, n_buffers = self.tuning, _buffer_count(table, search)
        words = histogram_words(table, search, weighted=True)
        n_large = n_samples // tuning.block_rows[-1]
        # The spare samples, a moment and a node's entry in each tier's list take up to 64 bytes.
        per_sample = 64 + n_buffers * max(table.codes.itemsize, 2)
        per_tree = n_samples * per_sample + n_large * large.bytes_per_node(search, n_buffers, words)
        slab_bytes = 4 * (table.n_classes + words)
        slabs = slab_bytes * _slab_count(table.n_classes + words, tuning)
        slabs_per_tree = slab_bytes * (n_samples // GROUP_ROWS[-1])
        if 8 * slabs_per_tree < slabs:  # A short table has too few nodes to need them all.
            slabs, per_tree = 0, per_tree + slabs_per_tree
        cost = search.max_features * (1 + words // _WORDS_THAT_DOUBLE_THE_COST)
        return Footprint(slabs, per_tree, min(_MOST_SAMPLES, _MOST_LAUNCH_COST // cost))

    def start(
        self, table: EncodedTable, search: SplitParameters, samples: Samples, n_threads: int
    ) -> CudaBatch:
        return CudaBatch(table, search, samples, self.tuning)
