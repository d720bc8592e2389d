"""Moving each node's left rows to the front of its slice."""

from gpuforest._arrays.operations import scatter, take
from gpuforest._arrays.place import place_of
from gpuforest._kernels.contract import LEAF, Samples, Splits, Table
from gpuforest._kernels.portable.nodes import NodeRows, codes_at
from gpuforest._kernels.portable.search import Best
from gpuforest._rules.buckets import MISSING, NO_CODE, code_goes_left
from gpuforest._rules.primitives import to_int


def apply_splits(table: Table, samples: Samples, rows: NodeRows, best: Best) -> Splits:
    xp = place_of(rows.node).xp
    n_nodes = best.column.shape[0]
    code = codes_at(table, rows, xp.where(best.column == LEAF, 0, best.column))
    left = code_goes_left(code, take(best.last_left, rows.node), take(best.missing_left, rows.node))

    source = take(rows.sample, xp.argsort(2 * rows.node + to_int(~left)))
    moving = scatter("add", rows.sample, xp.ones_like(source), samples.row.shape[0], 0) > 0
    for field in samples:
        field[moving] = take(field, source)

    on_left = xp.where(left, code, MISSING)
    on_right = xp.where(left | (code == MISSING), NO_CODE, code)
    return Splits(
        column=xp.astype(best.column, xp.int32),
        left_code=xp.astype(scatter("maximum", rows.node, on_left, n_nodes, MISSING), xp.int32),
        right_code=xp.astype(scatter("minimum", rows.node, on_right, n_nodes, NO_CODE), xp.int32),
        missing_left=best.missing_left,
        left_size=xp.astype(scatter("add", rows.node, to_int(left), n_nodes, 0), xp.int32),
        gain=best.gain,
    )
