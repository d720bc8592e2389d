"""How often each tree draws each row."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import scatter
from gpuforest._rules.draws import drawn_row


def draw_counts(keys: Array, n_rows: int, n_draws: int) -> Array:
    backend = backend_of(keys)
    xp = backend.xp
    n_trees = keys.shape[0]
    rows = drawn_row(keys[:, None], backend.arange(n_draws), n_rows)
    cells = xp.reshape(rows + n_rows * backend.arange(n_trees)[:, None], (-1,))
    counts = scatter("add", cells, xp.ones_like(cells), n_trees * n_rows, 0)
    return xp.reshape(xp.astype(counts, xp.int32), (n_trees, n_rows))
