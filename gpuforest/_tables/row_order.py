"""Detecting a target whose pandas index is that of X in another order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest._tables.libraries import library_of
from gpuforest._tables.messages import warn


class IndexDigest(NamedTuple):
    """Sums over the hashes of an index's labels. The digests of partitions can be joined."""

    n_rows: int
    plain: int
    by_position: int


def digest_of(data: Any) -> IndexDigest | None:
    if not _has_index(data):
        return None
    from pandas.util import hash_pandas_object

    index = data.index
    if index.nlevels == 1 and index.dtype == object:  # pandas cannot hash every mixture of types.
        index = index.map(str)
    hashes = hash_pandas_object(index).to_numpy()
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


def compare_digests(
    first: IndexDigest | None, other: IndexDigest | None, name: str, first_name: str = "X"
) -> None:
    if first and other and first[:2] == other[:2] and first != other:
        warn(
            f"{name} has the same index as {first_name}, but in another order. Rows are matched by "
            f"position. To match them by index, pass {name}.loc[{first_name}.index]. To keep the "
            f"positions, pass {name}.to_numpy()."
        )


def check_row_order(X: Any, **others: Any) -> None:
    """`X` is the table. If it is a dict of series, these are also compared with each other."""
    if isinstance(X, dict):
        others = {f"X[{key!r}]": own for key, own in X.items() if _has_index(own)} | others
    elif _has_index(X):
        others = {"X": X} | others
    else:
        return
    indexed = [(name, data) for name, data in others.items() if _has_index(data)]
    for name, other in indexed[1:]:
        first_name, first = indexed[0]
        if len(other) == len(first) and not first.index.equals(other.index):
            compare_digests(digest_of(first), digest_of(other), name, first_name)


def _has_index(data: Any) -> bool:
    return library_of(data) == "pandas" and hasattr(data, "iloc")
