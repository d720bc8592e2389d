"""Moving each node's left rows to the front of its slice."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import interleave, scatter, take, take_each
from gpuforest._kernels.contract import LEAF, Frontier, Samples, Splits
from gpuforest._kernels.portable.bins import cells_at, node_codes, recoded
from gpuforest._kernels.portable.nodes import OpenLevel, OpenRows
from gpuforest._kernels.scalar.growing import Choice
from gpuforest._rules.binning import MISSING, NO_CODE, code_goes_left, gap_ends
from gpuforest._rules.draws import hashed
from gpuforest._rules.primitives import to_int


def apply_splits(level: OpenLevel, samples: Samples, rows: OpenRows, best: Choice) -> Splits:
    xp = backend_of(rows.node).xp
    n_nodes = best.column.shape[0]
    column = xp.where(best.column == LEAF, 0, best.column)
    last_left = take(best.last_left, rows.node)
    code = recoded(level.table, best.pattern, rows.node, node_codes(level, rows, column))
    left = code_goes_left(code, last_left, take(best.missing_left, rows.node))

    source = take(rows.sample, xp.argsort(2 * rows.node + to_int(~left)))
    moving = scatter("add", rows.sample, xp.ones_like(source), samples.entry.shape[0], 0) > 0
    for field in samples:
        if field.shape[0]:
            field[moving] = take(field, source)

    if level.table.is_raw:
        values, is_right = (
            cells_at(level.table, rows.row, take(column, rows.node)),
            code > last_left,
        )
        on_left, on_right = xp.where(is_right, xp.nan, values), xp.where(is_right, values, xp.nan)
        left_code = scatter("fmax", rows.node, on_left, n_nodes, -xp.inf)
        right_code = scatter("fmin", rows.node, on_right, n_nodes, xp.inf)
    else:
        on_left, on_right = gap_ends(code, last_left)
        left_code = xp.astype(scatter("maximum", rows.node, on_left, n_nodes, MISSING), xp.int32)
        right_code = xp.astype(scatter("minimum", rows.node, on_right, n_nodes, NO_CODE), xp.int32)
    return Splits(
        column=xp.astype(best.column, xp.int32),
        left_code=left_code,
        right_code=right_code,
        missing_left=best.missing_left,
        left_size=xp.astype(scatter("add", rows.node, to_int(left), n_nodes, 0), xp.int32),
        gain=best.gain,
    )


def open_children(frontier: Frontier, splits: Splits, parents: Array) -> tuple[Frontier, Splits]:
    (start, size, tree, key), splits = take_each(frontier, parents), take_each(splits, parents)
    sides = backend_of(key).arange(2)
    children = Frontier(
        start=interleave(start, start + splits.left_size),
        size=interleave(splits.left_size, size - splits.left_size),
        tree=interleave(tree, tree),
        key=interleave(hashed(key, sides[:1]), hashed(key, sides[1:])),
    )
    return children, splits
