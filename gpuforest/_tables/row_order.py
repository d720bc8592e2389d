"""Noticing a target whose pandas index is that of X in another order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest._tables.libraries import library_of
from gpuforest._tables.messages import warn


class IndexDigest(NamedTuple):
    """Sums over the hashes of an index's labels. Those of partitions can be put together."""

    n_rows: int
    plain: int
    by_position: int


def digest_of(data: Any) -> IndexDigest | None:
    if not _has_index(data):
        return None
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(data.index).to_numpy()
    by_position = hashes @ np.arange(len(hashes), dtype=np.uint64)
    return IndexDigest(len(hashes), int(hashes.sum()), int(by_position))


def joined(parts: Sequence[IndexDigest | None]) -> IndexDigest | None:
    n_rows = plain = by_position = 0
    for part in parts:
        if part is None:
            return None
        by_position += part.by_position + n_rows * part.plain
        n_rows, plain = n_rows + part.n_rows, plain + part.plain
    return IndexDigest(n_rows, plain % 2**64, by_position % 2**64)


def compare_digests(of_X: IndexDigest | None, other: IndexDigest | None, name: str) -> None:
    if of_X and other and of_X[:2] == other[:2] and of_X != other:
        warn(
            f"{name} has the same index as X, but in another order. Rows are matched by position. "
            f"To match them by index, pass {name}.loc[X.index]. To keep the positions, pass "
            f"{name}.to_numpy()."
        )


def check_row_order(X: Any, **others: Any) -> None:
    if _has_index(X):
        for name, other in others.items():
            if _has_index(other) and len(other) == len(X) and not X.index.equals(other.index):
                compare_digests(digest_of(X), digest_of(other), name)


def _has_index(data: Any) -> bool:
    return library_of(data) == "pandas" and hasattr(data, "iloc")
