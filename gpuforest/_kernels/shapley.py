"""Path-dependent TreeSHAP (Lundberg et al., 2020) as one integral.

Let each column be known with chance `t`. A row then goes left at a split with some chance, and
the tree's expected answer is a polynomial in the columns' chances. A column's Shapley value is the
integral over `t` of that polynomial's slope in the column (Owen, 1972). Each split adds

    pull * sum over the points t of (rate * reach * (left answer - right answer))

to its column, where

    share    is the part of the split's training weight that went left,
    prior    is the product of the shares taken above, at splits on the same column,
    agrees   is 1 if the row itself would take all of those turns, else 0,
    pull     is agrees * (1 if the row goes left else 0, less the share),
    reach    is the chance of arriving at the split, and
    answers  are the expected answers from each child on.

One pass down gives the reaches, and one pass up the answers. Both only multiply and average
chances. Nothing is divided out again, so no error grows with depth.
"""

import functools
import math

from scipy.special import roots_sh_legendre

from gpuforest._arrays import Array
from gpuforest._rules.primitives import product
from gpuforest._rules.registry import rule


@functools.cache
def quadrature(n_columns: int) -> tuple[Array, Array]:
    """Gauss-Legendre points and weights on (0, 1), for paths of so many distinct columns.

    Half as many points are exact. Fewer do for very long paths: a polynomial whose Bernstein
    coefficients are bounded leaves an error of about `exp(-2 * points**2 / columns)`.
    """
    below_rounding = math.isqrt(20 * n_columns) + 1
    return roots_sh_legendre(max(1, min(-(-n_columns // 2), below_rounding)))


@rule
def known_chance(point: Array, prior: Array) -> Array:
    """The chance that the column is known, for a row that agrees and has come this far."""
    return point / (point + product(1.0 - point, prior))


@rule
def rate_of(point: Array, weight: Array, prior: Array) -> Array:
    """The slope of `known_chance` at a point, times the point's weight."""
    arrival = point + product(1.0 - point, prior)
    return weight * prior / (arrival * arrival)


@rule
def left_chance(share: Array, known: Array, pull: Array) -> Array:
    return share + product(known, pull)
