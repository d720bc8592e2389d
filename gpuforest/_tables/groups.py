"""The labels that say which rows belong together, as numbers on the host."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._tables.libraries import library_of
from gpuforest._tables.libraries.numpy import factorize
from gpuforest._tables.targets import comparable, on_host


def read_groups(groups: Any, n_rows: int) -> Array | None:
    """Each row's group, as an int64 index from 0. A label may have several columns."""
    if groups is None:
        return None
    labels = _as_array(groups)
    if labels.ndim not in (1, 2) or 0 in labels.shape[1:]:
        given = f"shape {labels.shape}" if labels.ndim else f"a {type(groups).__name__}"
        raise ValueError(
            f"groups must hold one label for each row, such as a column of IDs. Got {given}."
        )
    if len(labels) != n_rows:
        raise ValueError(f"groups has {len(labels):,} labels, but X has {n_rows:,} rows.")
    codes, *others = map(_codes, labels.reshape(n_rows, -1).T)
    for other in others:
        codes = np.unique(codes * n_rows + other, return_inverse=True)[1]
    if not codes.any():
        raise ValueError("groups has a single group, and at least two are needed.")
    return codes


def _as_array(groups: Any) -> Array:
    if isinstance(groups, np.ma.MaskedArray):
        return np.array(groups.tolist(), object)  # A masked entry becomes None.
    if isinstance(groups, list | tuple) and groups and isinstance(groups[0], tuple):
        return np.fromiter(groups, object)  # Tuples may differ in length.
    if library_of(groups) == "pandas" and groups.ndim == 2:
        return groups.to_numpy(object)  # A shared type could round long IDs.
    return on_host(groups)


def _codes(labels: Array) -> Array:
    if labels.dtype.kind in "biufmMSU":
        distinct, codes = np.unique(labels, return_inverse=True)
        is_missing = distinct != distinct
    else:
        try:
            codes, listed = factorize(labels.tolist())
        except TypeError as error:
            raise ValueError(f"groups must hold labels that can be hashed: {error}") from error
        is_missing = np.fromiter(map(_is_missing, listed), bool)
    if is_missing.any():
        raise ValueError(
            f"groups has a missing label in row {is_missing[codes].argmax()}. Give a row that "
            "belongs to no group a label of its own."
        )
    return codes.astype(np.int64, copy=False)


def _is_missing(label: Any) -> bool:
    return any(map(_is_missing, label)) if isinstance(label, tuple) else comparable(label) is None
