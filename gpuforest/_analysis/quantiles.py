"""Quantile regression forests (Meinshausen, 2006): the targets in leaves, and their quantiles."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take
from gpuforest._arrays.threads import even_slices
from gpuforest._kernels.choice import analysis_kernels
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.scalar.quantiles import Query, grid_position
from gpuforest._model.forest import Forest
from gpuforest._model.members import Members
from gpuforest._prediction.routing import find_leaves

INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")
_HOST_PAIRS_AT_ONCE, _GPU_PAIRS_AT_ONCE = 2**22, 2**26  # Pairs of a row and a tree.


class WantedQuantiles(NamedTuple):
    """The quantiles that are wanted."""

    quantiles: Array
    """float64 (quantiles), on the host."""
    interpolation: str = "linear"
    margin: float = 0.0
    """See `Query`."""


def quantiles_of_leaves(
    kernels: Kernels, members: Members, first_leaf: Array, leaves: Array, wanted: WantedQuantiles
) -> Array:
    """float64 (rows, quantiles). All the arrays are on the kernels' backend."""
    xp, quantiles = kernels.backend.xp, kernels.backend.put(wanted.quantiles)
    query = Query(leaves, first_leaf, quantiles, wanted.margin)
    found = analysis_kernels(kernels, "quantiles").find_ranks(kernels, members, query)
    lower, higher = (take(members.values, found.ranks[:, side::2]) for side in (0, 1))
    position = grid_position(quantiles, found.n_members[:, None], wanted.margin)
    fraction = position - xp.floor(position)
    match wanted.interpolation:
        case "lower":
            return lower
        case "higher":
            return xp.where(fraction > 0.0, higher, lower)
        case "nearest":
            return xp.where(xp.round(position) > position, higher, lower)
        case "midpoint":
            fraction = xp.ceil(fraction) / 2.0
    # Halves cannot overflow. The bound keeps rounding from putting two quantiles out of order.
    step = fraction * (higher / 2.0 - lower / 2.0)
    return xp.minimum(lower + step + step, higher)


def predict_quantiles(kernels: Kernels, forest: Forest, X: Array, wanted: WantedQuantiles) -> Array:
    """float64 (rows, outputs, quantiles)."""
    backend = kernels.backend
    forest = forest.at(backend)
    first_leaf, outputs = forest.routes.first_leaf[:-1], forest.placed_members
    result = backend.empty((X.shape[0], len(outputs), len(wanted.quantiles)), "float64")
    width = forest.n_trees + 8 * len(wanted.quantiles)
    at_once = _HOST_PAIRS_AT_ONCE if backend.is_host else _GPU_PAIRS_AT_ONCE
    for rows in even_slices(X.shape[0], at_once // width):
        leaves = find_leaves(kernels, forest, X if rows == slice(0, X.shape[0]) else X[rows, :])
        for at, members in enumerate(outputs):
            result[rows, at, :] = quantiles_of_leaves(kernels, members, first_leaf, leaves, wanted)
    return result
