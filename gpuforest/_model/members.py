"""The training targets in each leaf, which a quantile forest keeps for each output."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total

WHOLE = 2**30
"""The weight of one leaf. Integer weights give the same sums in any order, on any device."""


class Members(NamedTuple):
    """A target is held as its *rank*: its index in `values`.

    A leaf whose targets are all equal has one member. A mixed leaf has one for each row.
    """

    values: Array
    """float64: the distinct targets, sorted."""
    leaf: Array
    """int32 (leaves): the rank of the leaf's one target, or `~number` among the mixed leaves."""
    first: Array
    """int64 (mixed leaves + 1): where each one's members start."""
    rank: Array
    """int32 (members), sorted within a leaf."""
    reach: Array
    """int32 (members): the cumulative weight within the leaf. Its last value is `WHOLE`."""


def join_members(parts: Sequence[Members]) -> Members:
    """The members of consecutive trees, on the host. The parts may hold different targets."""
    if len(parts) == 1:
        return parts[0]
    values = np.unique(np.concatenate(list({id(p.values): p.values for p in parts}.values())))
    entries, ranks, n_mixed = [], [], 0
    for part in parts:
        entry, rank = part.leaf, part.rank
        if len(part.values) < len(values):
            new_rank: Array = np.searchsorted(values, part.values).astype(np.int32)
            entry, rank = np.where(entry < 0, entry, new_rank[np.maximum(entry, 0)]), new_rank[rank]
        entries.append(np.where(entry < 0, entry - n_mixed, entry))
        ranks.append(rank)
        n_mixed += len(part.first) - 1
    first = running_total(np.concatenate([np.diff(part.first) for part in parts]))
    reach = np.concatenate([part.reach for part in parts])
    return Members(values, np.concatenate(entries), first, np.concatenate(ranks), reach)
