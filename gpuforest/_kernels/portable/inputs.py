"""The inputs of the level loop: the table's codes, and each tree's bootstrap counts."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import scatter
from gpuforest._kernels.contract import Codebook
from gpuforest._rules.binning import MISSING
from gpuforest._rules.draws import drawn_row
from gpuforest._rules.primitives import to_float


def encode(X: Array, codebook: Codebook, dtype: str) -> Array:
    backend = backend_of(X)
    xp = backend.xp
    first = to_host(codebook.first).tolist()
    codes = backend.empty(X.shape, dtype)
    for column in range(X.shape[1]):
        values = to_float(X[:, column])
        rank = xp.searchsorted(codebook.greatest[first[column] : first[column + 1]], values)
        codes[:, column] = xp.astype(xp.where(xp.isnan(values), MISSING, rank + 1), codes.dtype)
    return codes


def draw_counts(keys: Array, n_rows: int, n_draws: int) -> Array:
    backend = backend_of(keys)
    xp = backend.xp
    n_trees = keys.shape[0]
    rows = drawn_row(keys[:, None], backend.arange(n_draws), n_rows)
    drawn = xp.reshape(rows + n_rows * backend.arange(n_trees)[:, None], (-1,))
    counts = scatter("add", drawn, xp.ones_like(drawn), n_trees * n_rows, 0)
    return xp.reshape(xp.astype(counts, xp.int32), (n_trees, n_rows))
