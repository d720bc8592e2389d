"""A rule gives the same bits on whole arrays, in any library, as compiled for single values."""

import numba
import numpy as np
import pytest

from gpuforest._arrays.place import to_host
from gpuforest._kernels.cpu import compiler  # noqa: F401 (teaches numba the rules)
from gpuforest._rules import buckets, draws, fixed_point, gains, primitives, routing

COUNT = 300
rng = np.random.default_rng(0)


def ints(low, high):
    return rng.integers(low, high, COUNT)


def reals(least_power, greatest_power):
    """Positive values, among them powers of two and their neighbours."""
    powers = np.ldexp(1.0, rng.integers(least_power, greatest_power, COUNT))
    return powers * rng.choice([1, 1 - 2**-53, 1 + 2**-52, *rng.uniform(1, 2, 9)], COUNT)


def flags():
    return ints(0, 2) == 1


def words():
    return ints(-(2**63), 2**63)


def odd_values():
    return rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0], COUNT)


CALLS = [
    (primitives.exponent, reals(-1000, 1000)),
    (primitives.power_of_two, ints(-1022, 1024)),
    (primitives.to_int, reals(-5, 60) * rng.choice([-1, 1], COUNT)),
    (primitives.to_float, words()),
    (primitives.larger, words(), words()),
    (primitives.smaller, reals(-2, 2), reals(-2, 2)),
    (primitives.select, flags(), words(), words()),
    (draws.hashed, words(), ints(0, 2**31)),
    (draws.drawn_row, words(), ints(0, 2**31), 2**30 - 1),
    (draws.column_order, words(), 1024, 13),
    (buckets.bucket_shift, ints(1, 4), 2 ** ints(2, 16) + ints(0, 4)),
    (buckets.varies, ints(1, 3), ints(0, 3), flags()),
    (buckets.last_left_code, ints(0, 512), ints(1, 999), ints(0, 9)),
    (buckets.sends_missing_left, ints(0, 512), flags(), (ints(0, 3), ints(0, 3)), ints(-5, 2**60)),
    (buckets.code_goes_left, ints(0, 4), ints(1, 4), flags()),
    (buckets.gap_ends, ints(0, 4), ints(1, 4)),
    (fixed_point.node_scales, ints(1, 2**30), reals(0, 600), reals(-950, 2), True),
    (fixed_point.node_scales, ints(1, 2**30), reals(0, 12), reals(-950, 2), False),
    (fixed_point.weight_units, reals(0, 30), reals(-30, 30)),
    (fixed_point.moment_units, ints(1, 2**40), reals(0, 2), reals(-9, 0), reals(0, 9)),
    (fixed_point.mean_target, ints(1, 2**61), ints(0, 2**61), reals(-9, 0), reals(0, 9)),
    (gains.log2, reals(-120, 120)),
    (gains.contrast, *(reals(50, 60) for _ in range(4))),
    (gains.contrast_gain, reals(0, 200), reals(0, 60), reals(0, 60)),
    (routing.goes_right, odd_values(), rng.choice([-np.inf, 0.0, np.inf], COUNT), flags()),
]


@pytest.mark.only_on("numpy", "strict", "cupy")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_the_array_form_equals_the_compiled_form(backend, call):
    rule, *arguments = call
    compiled = numba.njit(lambda values: rule(*values))
    by_value = zip(*(each.tolist() for each in np.broadcast_arrays(*arguments)), strict=True)
    expected = np.array([compiled(values) for values in by_value]).T

    result = rule(*(backend.array(each) if np.ndim(each) else each for each in arguments))
    got = np.array(list(map(to_host, result))) if isinstance(result, tuple) else to_host(result)
    np.testing.assert_array_equal(got, expected, strict=True)
