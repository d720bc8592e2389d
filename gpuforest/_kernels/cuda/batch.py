"""The launches that make up a level. Their number does not depend on the nodes or the trees."""

from gpuforest._arrays import Array
from gpuforest._arrays.place import place_of
from gpuforest._kernels.contract import (
    Frontier,
    NodeLimits,
    Samples,
    Search,
    Splits,
    Table,
)
from gpuforest._kernels.cuda import large, medium, partition, small
from gpuforest._kernels.cuda.cells import layout_for
from gpuforest._kernels.cuda.compiler import launch, launch_each
from gpuforest._kernels.cuda.level import Level, as_given
from gpuforest._kernels.cuda.teams import WARP
from gpuforest._kernels.cuda.tiers import Chunks, Tuning, sort_by_size

_SLAB_BYTES = 2**28
_MOST_SLABS = 2048


def slab_count(table: Table, search: Search, weighted: bool, tuning: Tuning) -> int:
    """How many blocks get a histogram in global memory; none where shared memory holds one."""
    slab_bytes = 4 * layout_for(table, search, weighted, 0).candidate_words
    if slab_bytes <= tuning.most_shared_bytes:
        return 0
    return max(1, min(_SLAB_BYTES // slab_bytes, _MOST_SLABS))


class CudaBatch:
    def __init__(self, table: Table, search: Search, samples: Samples, tuning: Tuning) -> None:
        self.table, self.search, self.tuning = table, search, tuning
        self.place = place_of(samples.entry)
        self.samples, self.spare = samples, Samples(*map(self.place.xp.empty_like, samples))
        self.weighted = samples.weight.shape[0] > 0
        self.n_slabs = slab_count(table, search, self.weighted, tuning)

    def split(self, frontier: Frontier, limits: NodeLimits) -> Splits:
        tuning = self.tuning
        out = Splits.unset(self.place, frontier.size.shape[0])
        level = Level(self.table, self.search, self.samples, self.spare, frontier, limits, out)
        n_samples = self.samples.entry.shape[0]
        tiers, chunks = sort_by_size(self.place, frontier.size, n_samples, tuning)
        # The longest kernels go first: the host queues the rest while they run.
        if chunks.members.shape[0]:
            self._split_large(level, chunks)
        for size in (1, 0):
            self._split_medium(level, tiers[len(tuning.team_rows) + size], size, False)
        for members, width in zip(tiers, tuning.team_rows, strict=False):
            count = members.shape[0]
            launch_each(
                small.split_small,
                count * width,
                as_given(level),
                members,
                count,
                width.bit_length() - 1,
            )
        self.samples, self.spare = self.spare, self.samples
        return out

    def _split_medium(self, level: Level, members: Array, size: int, only_undecided: bool) -> None:
        count, threads = members.shape[0], self.tuning.block_threads[size]
        budget = 0 if self.n_slabs else self.tuning.block_shared_bytes[size]
        layout = layout_for(self.table, self.search, self.weighted, budget)
        arguments = as_given(level), members, only_undecided, layout
        if self.n_slabs:
            slabs = self.place.empty((min(count, self.n_slabs), layout.candidate_words), "uint32")
            launch(medium.split_medium_in_slabs, slabs.shape[0], threads, *arguments, slabs)
        else:
            shared_bytes = 4 * layout.group * layout.candidate_words
            launch(medium.split_medium, count, threads, *arguments, shared_bytes=shared_bytes)

    def _split_large(self, level: Level, chunks: Chunks) -> None:
        n_nodes, n_chunks = chunks.members.shape[0], chunks.owner.shape[0]
        threads, in_shared = self.tuning.block_threads[1], not self.n_slabs
        budget = self.tuning.most_shared_bytes if in_shared else 2**62
        layout = layout_for(self.table, self.search, self.weighted, budget)
        n_groups = -(-self.search.max_features // layout.group)
        shared_bytes = 4 * layout.group * layout.candidate_words if in_shared else 0
        notes = large.make_notes(self.place, level, chunks, layout)
        common = as_given(level), chunks, notes
        launch(large.survey, n_chunks, threads, *common)
        launch(large.choose, n_nodes, WARP, *common)
        filling = (*common, layout, n_groups, in_shared)
        launch(large.fill, n_chunks * n_groups, threads, *filling, shared_bytes=shared_bytes)
        launch(large.decide, n_nodes, threads, *common, layout)
        launch(large.move, n_chunks, threads, *common)
        self._split_medium(level, chunks.members, 1, True)

    def open_children(
        self, frontier: Frontier, splits: Splits, parents: Array
    ) -> tuple[Frontier, Splits]:
        count = parents.shape[0]
        out = Frontier.unset(self.place, 2 * count), Splits.unset(self.place, count)
        launch_each(partition.open_children, count, (frontier, splits), parents, out)
        return out
