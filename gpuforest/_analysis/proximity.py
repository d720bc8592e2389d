"""Proximity (Breiman and Cutler): the fraction of trees in which two rows reach one leaf."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from gpuforest._analysis.out_of_bag import BaggedRows, on_whole_table
from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.operations import contiguous
from gpuforest._arrays.threads import each_in_threads, even_ranges, even_slices, in_threads
from gpuforest._kernels.choice import analysis_kernels
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.cooccurrence import LAST_ROW, ROW_BITS, TREES_PER_WORD, Cooccurrences
from gpuforest._model.forest import Forest
from gpuforest._prediction.routing import find_leaves
from gpuforest._rules.primitives import to_int
from gpuforest._training.train import Report

_HOST_ROWS_AT_ONCE, _GPU_ROWS_AT_ONCE, _PAIRS_AT_ONCE = 2**10, 2**14, 2**22
_LEAVES_WORTH_A_THREAD = 200_000
_TOLERANCE = 1e-8


def cooccurrences_of(kernels: Kernels, forest: Forest, X: Array, Y: Array | None) -> Cooccurrences:
    """The co-occurrences of the rows of `X` with those of `Y`, or with one another."""
    leaves = contiguous(find_leaves(kernels, forest, X))
    others = None if Y is None else contiguous(find_leaves(kernels, forest, Y))
    return _indexed(kernels, forest, leaves, others, kernels.backend.empty((0, 0), "int64"))


def oob_cooccurrences(bagged: BaggedRows, X: Array, kept: Array) -> Cooccurrences:
    """`X` is the whole training set. Only `kept` rows, and others of their groups, are in bags."""
    kernels, forest, backend = bagged.kernels, bagged.forest, bagged.kernels.backend
    xp, leaves = backend.xp, contiguous(find_leaves(kernels, forest, X))
    left_out = backend.zeros((-(-forest.n_trees // TREES_PER_WORD), X.shape[0]), "int64")
    bagged = bagged._replace(X=X, bags=on_whole_table(bagged.bags, kept, X.shape[0]))
    for batch in bagged.batches():
        counts = bagged.counts(batch)
        for member, tree in enumerate(batch.trees):
            is_out = counts[member, :] == 0
            leaves[:, tree] = xp.where(is_out, leaves[:, tree], -1)
            left_out[tree // TREES_PER_WORD, :] |= to_int(is_out) << tree % TREES_PER_WORD
    return _indexed(kernels, forest, leaves, None, left_out)


def _indexed(
    kernels: Kernels, forest: Forest, leaves: Array, others: Array | None, left_out: Array
) -> Cooccurrences:
    backend, is_square = kernels.backend, others is None
    xp, others = backend.xp, leaves if others is None else others
    first_leaf = forest.routes.first_split + 2 * backend.arange(forest.n_trees + 1)
    bounds, row = to_host(first_leaf).tolist(), backend.arange(others.shape[0])
    members = backend.empty((forest.n_trees, others.shape[0]), "int32")
    first_member = backend.empty(bounds[-1], "int32")

    def index(tree: int) -> None:
        keys = xp.sort(to_int(others[:, tree]) << ROW_BITS | row, stable=False)
        members[tree, :] = xp.astype(keys & LAST_ROW, xp.int32)
        starts = xp.searchsorted(keys, backend.arange(bounds[tree + 1] - bounds[tree]) << ROW_BITS)
        first_member[bounds[tree] : bounds[tree + 1]] = xp.astype(starts, xp.int32)

    in_threads(index, range(forest.n_trees), kernels.n_threads)
    return Cooccurrences(
        leaves, others, members, first_member, first_leaf[:-1], left_out, is_square
    )


def _blocks(
    kernels: Kernels, found: Cooccurrences, top_k: int, report_rows: Report
) -> Iterator[tuple[range, Any]]:
    """Ranges of rows, each with a CSR matrix of its `top_k` closest others."""
    nearest, n_others = analysis_kernels(kernels, "proximity").nearest, found.members.shape[1]

    def block_of(rows: range) -> Any:
        row, other, proximity = map(to_host, nearest(found, rows, top_k))
        first = np.searchsorted(row, np.arange(rows.start, rows.stop + 1))
        return sparse.csr_matrix((proximity, other, first), (len(rows), n_others))

    most_rows = _HOST_ROWS_AT_ONCE if kernels.backend.is_host else _GPU_ROWS_AT_ONCE
    longest = min(most_rows, _PAIRS_AT_ONCE // top_k)
    runs = even_ranges(found.leaves.shape[0], longest, kernels.n_threads)
    with contextlib.closing(each_in_threads(block_of, runs, kernels.n_threads)) as blocks:
        for rows, block in zip(runs, blocks, strict=True):
            yield rows, block
            report_rows(len(rows))


def all_proximities(kernels: Kernels, found: Cooccurrences, report_rows: Report) -> Array:
    """float64 (rows, others), on the host. A row's proximity to itself is left at zero."""
    proximities = np.zeros((found.leaves.shape[0], found.members.shape[1]))
    for rows, block in _blocks(kernels, found, proximities.shape[1], report_rows):
        block.toarray(out=proximities[rows.start : rows.stop])
    return proximities


def top_proximities(kernels: Kernels, found: Cooccurrences, top_k: int, report_rows: Report) -> Any:
    """The same as a CSR matrix, with at most `top_k` entries in each row."""
    shape = found.leaves.shape[0], found.members.shape[1]
    if not top_k:
        return sparse.csr_matrix(shape)
    blocks = _blocks(kernels, found, min(top_k, shape[1]), report_rows)
    proximities = sparse.vstack([block for _, block in blocks], "csr")
    proximities.sort_indices()
    return proximities


def embedding(
    kernels: Kernels, forest: Forest, X: Array, n_components: int, report_passes: Report
) -> Array:
    """Classical scaling with `1 - proximity` as the squared distance: (rows, components), on the
    host.

    Lanczos iteration needs only products with the matrix, and one of those is a sum in each leaf.
    """
    backend, n_rows = kernels.backend, X.shape[0]
    sums_over_leaves = analysis_kernels(kernels, "proximity").sums_over_leaves
    leaves = contiguous(find_leaves(kernels, forest, X).T)
    most_leaves = int(backend.xp.max(leaves)) + 1
    n_threads = max(1, min(kernels.n_threads, n_rows * forest.n_trees // _LEAVES_WORTH_A_THREAD))
    parts = [leaves[trees, :] for trees in even_slices(forest.n_trees, forest.n_trees, n_threads)]

    def times_cooccurrences(values: Array) -> Array:
        add_up = partial(sums_over_leaves, most_leaves=most_leaves, values=backend.put(values))
        return sum(map(to_host, in_threads(add_up, parts, n_threads)))

    # The sums are of integers, so they are the same on every device and with any threads.
    bits = min(52, 61 - (n_rows * forest.n_trees).bit_length())
    of_offset = times_cooccurrences(np.full(n_rows, 2**bits))

    def product(vector: Array) -> Array:
        centred = vector - vector.mean()
        scale = math.ldexp(1.0, bits - math.frexp(np.abs(centred).max())[1])
        sums = times_cooccurrences(np.rint(centred * scale).astype(np.int64) + 2**bits) - of_offset
        proximities = sums / (scale * forest.n_trees)
        report_passes(1)
        # Adding the identity moves no eigenvector, and spares ARPACK a matrix that is all zero.
        return proximities - proximities.mean() + vector

    start = np.random.default_rng(0).normal(size=n_rows)
    matrix = LinearOperator((n_rows, n_rows), product, dtype=np.float64)
    values, vectors = eigsh(matrix, n_components, which="LA", v0=start, tol=_TOLERANCE)
    spreads = np.where(values - 1.0 > _TOLERANCE, (values - 1.0) / 2.0, 0.0)
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(n_components)])
    return np.ascontiguousarray((vectors * signs * np.sqrt(spreads))[:, np.argsort(-values)])
