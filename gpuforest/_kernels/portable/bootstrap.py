"""How often each tree draws each row."""

from gpuforest._arrays import Array
from gpuforest._arrays.operations import scatter
from gpuforest._arrays.place import place_of
from gpuforest._rules.draws import drawn_row


def draw_counts(keys: Array, n_rows: int, n_draws: int) -> Array:
    place = place_of(keys)
    xp = place.xp
    n_trees = keys.shape[0]
    rows = drawn_row(keys[:, None], place.arange(n_draws), n_rows)
    cells = xp.reshape(rows + n_rows * place.arange(n_trees)[:, None], (-1,))
    counts = scatter("add", cells, xp.ones_like(cells), n_trees * n_rows, 0)
    return xp.reshape(xp.astype(counts, xp.int32), (n_trees, n_rows))
