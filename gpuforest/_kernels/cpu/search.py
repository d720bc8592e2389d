"""A node's walk through its own order of the columns, on a dense table."""

from gpuforest._kernels.contract import LEAF, EncodedTable, SplitParameters
from gpuforest._kernels.cpu import candidates, filling, gathering, random_splits
from gpuforest._kernels.cpu.candidates import Opened
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.vectors import load, load_as, store, width_of
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Choice
from gpuforest._rules import binning, draws, gains


def best_split(
    table: EncodedTable, search: SplitParameters, opened: Opened, work: Workspace
) -> Choice:
    """Also leaves the rows' codes in the chosen column in `work.chosen`."""
    size, dense = opened.sums.n_rows, work.layout
    group_size = min(candidates.group_size(opened, work), dense.gathered.shape[0])
    order = draws.column_order(opened.key, table.n_shuffles, table.n_columns)
    max_features = growing.columns_needed(search, size)
    by_column = gathering.open_node(table, size, max_features, work)
    best = Choice(gains.NO_GAIN, LEAF, 0, 0, False)
    position, n_varying = 0, 0
    while True:
        count = 0
        while position < table.n_columns and count < group_size:
            has_nothing = (best.column == LEAF) & (count == 0)
            if not (draws.wants_column(position, n_varying, max_features) | has_nothing):
                break
            column = draws.column_at(table.shuffles, table.n_columns, order, position)
            if by_column:
                codes, out = dense.by_column[at(column)], dense.gathered[at(count)]
                low, high, has_missing = gathering.from_column(codes, work.row, size, out)
            else:
                low, high, has_missing = gathering.range_by_rows(table, size, column, dense)
            varies = binning.varies(low, high, has_missing)
            candidate = work.candidates[at(count)]
            candidate.column, candidate.has_missing = column, has_missing
            candidate.low, candidate.high, candidate.n_values = low, high, size
            position, count, n_varying = position + 1, count + varies, n_varying + varies
        if count == 0:
            break
        longest = random_splits.open_runs(table, size, count, work) if search.random_splits else 0
        if not by_column:
            group = work.candidates, count
            gathering.from_rows(table.codes, dense.row_at, size, group, dense.gathered)
        if longest > 1:
            random_splits.find_cuts(work.tiers, opened.key, work.candidates, count, longest)
        candidates.lay_out(table, search, opened, count, work)
        filling.fill(table, search, opened.sums, count, work)
        best = candidates.better_choice(table, search, opened, count, work, best)
        _keep_codes(best.column, size, count, work)
    for offset in range(size if best.pattern < 0 else 0):  # A subset is known only once chosen.
        work.chosen[offset] = growing.code_for(best.pattern, work.chosen[offset])
    if max_features == search.max_features:
        gathering.note_tried(position, dense)
    return best


@step
def _keep_codes(column: int, size: int, count: int, work: Workspace) -> None:
    """If the column is among the candidates."""
    found, gathered = -1, work.layout.gathered
    for index in range(count):
        found += (index + 1) * (work.candidates[index].column == column)
    for first in range(0, size if found >= 0 else 0, width_of(work.chosen)):
        codes = load_as(load(work.chosen, 0), gathered, found * gathered.shape[1] + first)
        store(work.chosen, first, codes)
