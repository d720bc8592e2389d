"""Values to codes."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._kernels.contract import Codebook
from gpuforest._rules.binning import MISSING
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
