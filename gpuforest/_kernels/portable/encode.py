"""Values to codes."""

from gpuforest._arrays import Array
from gpuforest._arrays.place import place_of, to_host
from gpuforest._kernels.contract import Codebook
from gpuforest._rules.buckets import MISSING
from gpuforest._rules.primitives import to_float


def encode(X: Array, codebook: Codebook, dtype: str) -> Array:
    place = place_of(X)
    xp = place.xp
    first = to_host(codebook.first).tolist()
    codes = place.empty(X.shape, dtype)
    for column in range(X.shape[1]):
        values = to_float(X[:, column])
        rank = xp.searchsorted(codebook.greatest[first[column] : first[column + 1]], values)
        codes[:, column] = xp.astype(xp.where(xp.isnan(values), MISSING, rank + 1), codes.dtype)
    return codes
