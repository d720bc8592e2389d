"""Node-local bins: each node bins a column over its own range of codes.

A code is a value's rank in its column, from 1; 0 is missing. Bins get finer as nodes get
smaller, until each holds one code.

A split candidate is numbered `2 * bin_index + side`. Bins up to `bin_index` go left, and missing
values go left if `side` is 0, else right. Of two candidates with equal gain, the lower number
wins. The last bin with missing values on the right is the split "missing or not".
"""

from gpuforest._arrays import Array
from gpuforest._rules.draws import uniform
from gpuforest._rules.primitives import bit_length, maximum, product, where
from gpuforest._rules.registry import rule

MISSING = 0
N_BINS = 256
MAX_CODE = 65_535
"""The limit for a numeric column. A categorical column has a code for every category."""
NO_CODE = 2**30 + 1
"""The least code of a set of rows that has only missing values. Its greatest is `MISSING`."""


@rule
def varies(low: Array, high: Array, has_missing: Array) -> Array:
    """Whether a column can tell a node's rows apart, given their least and greatest code."""
    return (low < high) | ((low == high) & has_missing)


@rule
def bin_shift(low: Array, high: Array) -> Array:
    """The least shift that fits the codes from `low` to `high` into `N_BINS` bins."""
    return bit_length(maximum(high - low, N_BINS - 1)) - 8


@rule
def bin_of(code: Array, low: Array, shift: Array) -> Array:
    return (code - low) >> shift


@rule
def last_left_code(candidate: Array, low: Array, shift: Array) -> Array:
    """The greatest code that `candidate` sends left."""
    return low + (((candidate >> 1) + 1) << shift) - 1


@rule
def sends_missing_left(
    candidate: Array, has_missing: Array, weights: tuple[Array, Array], pattern: Array
) -> Array:
    """A node that saw no missing value sends later ones to its heavier child.

    Where categories are in random order, most new rows have one that the node did not hold. The
    side is then drawn in proportion to weight, so that a forest averages over both sides.
    """
    needed = where(pattern > 0, uniform(pattern >> 9), 0.5)
    unseen_left = product(weights[0], 1.0 - needed) >= product(weights[1], needed)
    return where(has_missing, (candidate & 1) == 0, unseen_left)


@rule
def code_goes_left(code: Array, last_left: Array, missing_left: Array) -> Array:
    return (code <= last_left) & ((code > MISSING) | missing_left)


@rule
def gap_ends(code: Array, last_left: Array) -> tuple[Array, Array]:
    """A row's terms in the maximum of the left side's codes and the minimum of the right's."""
    return where(code > last_left, MISSING, code), where(code > last_left, code, NO_CODE)
