"""Encoded partitions, as they are stored and sent: on the host, and with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.operations import aligned_zeros
from gpuforest._kernels.contract import Codebook, Kernels, padded_width
from gpuforest._rules.binning import MISSING
from gpuforest._tables.matrices import is_sparse, matrix_rows, stack_matrices
from gpuforest._training.codebook import code_dtype
from gpuforest._training.sparse_codes import from_stored_codes
from gpuforest._training.table import Encoded
from gpuforest._training.targets import Targets
from gpuforest.dask._values import look_up


@dataclass(frozen=True)
class Piece:
    codes: Array
    """Unsigned (rows, columns), or a CSR array of the stored entries' codes."""
    targets: Targets

    def __sizeof__(self) -> int:
        """Dask uses this size when it spills data and assigns tasks."""
        codes = self.codes
        arrays = [codes.data, codes.indices, codes.indptr] if is_sparse(codes) else [codes]
        return sum(a.nbytes for a in (*arrays, *self.targets[:2]) if a is not None)

    def rows(self, rows: Array) -> "Piece":
        return Piece(matrix_rows(self.codes, rows), self.targets.of_rows(rows))


def encode(kernels: Kernels, X: Array, codebook: Codebook) -> Array:
    if is_sparse(X):
        return sparse.csr_array(
            (look_up(codebook, X.indices, X.data), X.indices, X.indptr), X.shape
        )
    backend = kernels.backend
    codes = kernels.encode(
        backend.put(X), Codebook(*map(backend.put, codebook)), code_dtype(codebook)
    )
    return np.ascontiguousarray(to_host(codes)[:, : X.shape[1]])


def join(kernels: Kernels, pieces: Sequence[Piece], codebook: Codebook) -> tuple[Encoded, Targets]:
    """The pieces end to end, as training takes them."""
    parts, each = [piece.codes for piece in pieces], [piece.targets for piece in pieces]
    weights = None if each[0].weights is None else np.concatenate([own.weights for own in each])
    targets = Targets(np.concatenate([own.values for own in each]), weights, each[0].n_classes)
    shape = len(targets.values), parts[0].shape[1]
    # Received arrays may be read-only or unaligned, for which kernels would compile anew.
    codebook = Codebook(*(np.require(array, requirements=("A", "W")) for array in codebook))
    if is_sparse(parts[0]):
        codes = from_stored_codes(stack_matrices(parts), _zero_codes(codebook))
        return Encoded(codes, codebook, shape), targets

    dtype, put = code_dtype(codebook), kernels.backend.put
    codes = aligned_zeros(shape[0] * padded_width(shape[1], dtype), dtype).reshape(shape[0], -1)
    np.concatenate(parts, out=codes[:, : shape[1]])
    return Encoded(put(codes), Codebook(*map(put, codebook)), shape), targets


def _zero_codes(codebook: Codebook) -> Array:
    """A column that holds no zero gets some code of its own, which no row takes from here."""
    n_codes = np.diff(codebook.first)
    found = look_up(codebook, np.arange(len(n_codes)), np.zeros(len(n_codes)))
    return np.where((found > n_codes) | (found == MISSING), 1, found).astype(np.uint16)
