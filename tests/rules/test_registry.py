"""A rule gives the same bits on arrays of any library, on single values and on CPU vectors."""

import functools

import numba
import numpy as np
import pytest
from numba.extending import overload

from gpuforest._arrays.backend import to_host
from gpuforest._kernels.cpu import compiler  # noqa: F401 (registers the rules with numba)
from gpuforest._kernels.cpu.vectors import LANES, load, store
from gpuforest._rules import (
    binning,
    categories,
    draws,
    fixed_point,
    gains,
    packing,
    primitives,
    routing,
)
from gpuforest._rules.registry import SCALAR_FORMS

COUNT = 38 * LANES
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


def whole(low, high):
    return ints(low, high).astype(float)


def signed(least_power, greatest_power):
    return reals(least_power, greatest_power) * rng.choice([-1, 1], COUNT)


def tally():
    return reals(0, 60), whole(0, 2), reals(0, 60)


def sides():
    """One class on the left and on the right, then the weights of the two sides."""
    return whole(0, 4) * 1e9, whole(0, 4) * 7, reals(32, 60), reals(5, 60)


def order():
    return 13 * ints(0, 1024), ints(0, 13), 13 * ints(0, 1024)


def patterns():
    return words() >> ints(0, 60) | 1


SHUFFLES = draws.column_shuffles(13)
LEVELS = np.arange(0, 80, 2, dtype=np.int32)
VALUES = np.array([-np.inf, -1e308, -1, 0, 1e-300, 1, 2, 50, 1.7e308, np.inf])
CRITERIA = [gains.GINI, gains.ENTROPY, gains.MISCLASSIFICATION, gains.POISSON]
REGRESSION = [gains.SQUARED_ERROR, gains.POISSON]

ON_VECTORS = [
    (primitives.exponent, reals(-1000, 1000)),
    (primitives.bit_length, ints(1, 2**31)),
    (primitives.power_of_two, ints(-1022, 1024)),
    (primitives.to_int, signed(-5, 60)),
    (primitives.to_float, words()),
    (primitives.maximum, words(), words()),
    (primitives.minimum, reals(-2, 2), reals(-2, 2)),
    (primitives.product, signed(-9, 9), signed(-9, 9)),
    (fixed_point.weight_units, reals(0, 30), reals(-30, 30)),
    (fixed_point.moment_units, ints(1, 2**40), reals(0, 2), reals(-9, 0), reals(0, 9)),
    (fixed_point.mean_target, ints(1, 2**61), ints(0, 2**61), reals(-9, 0), reals(0, 9)),
    (packing.row_of, ints(0, 2**63)),
    (packing.count_of, ints(0, 2**63)),
    (packing.label_of, ints(0, 2**63)),
    (gains.log2, reals(-120, 120)),
    (gains.contrast, *(reals(50, 60) for _ in range(4))),
    (gains.contrast_gain, reals(0, 200), reals(0, 60), reals(0, 60)),
    *((gains.add_class, criterion, tally(), *sides()) for criterion in CRITERIA),
    *((gains.class_gain, criterion, tally(), *sides()[2:]) for criterion in CRITERIA),
    (gains.keeps_order, whole(-1, 2), whole(0, 4), whole(0, 4), whole(0, 2), whole(2, 4)),
    (routing.side_code, odd_values(), (whole(-1, 2), whole(0, 3))),
    (gains.both_reach, whole(0, 4), whole(0, 4), whole(1, 3)),
]
CALLS = [
    *ON_VECTORS,
    (primitives.where, flags(), words(), words()),
    (primitives.wrapping_product, words(), -(2**62) - 12345),
    (primitives.element, VALUES, ints(0, 10)),
    (draws.scramble, words()),
    (draws.hashed, words(), ints(0, 2**31)),
    (draws.short_hash, ints(0, 2**53), ints(0, 2**30)),
    (draws.uniform, words()),
    (draws.column_key, words(), ints(0, 2**20)),
    (draws.drawn_row, words(), ints(0, 2**31), 2**30 - 1),
    (draws.column_order, words(), 1024, 13),
    (draws.column_at, SHUFFLES, 13, order(), ints(0, 13)),
    (draws.rotated_position, SHUFFLES, 13, order(), ints(0, 13)),
    (draws.wants_column, ints(14, 18), ints(0, 4), 2),
    (binning.bin_shift, ints(1, 4), 2 ** ints(2, 16) + ints(0, 4)),
    (binning.bin_of, ints(999, 2**16), ints(-(2**16), 999), ints(0, 17)),
    (binning.varies, ints(1, 3), ints(0, 3), flags()),
    (binning.last_left_code, ints(0, 512), ints(1, 999), ints(0, 9)),
    (binning.sends_missing_left, ints(0, 512), flags(), (whole(1, 4), whole(1, 4)), patterns()),
    (binning.code_goes_left, ints(0, 4), ints(1, 4), flags()),
    (binning.gap_ends, ints(0, 4), ints(1, 4)),
    (categories.orders_by_mean, words(), ints(0, 140), ints(1, 300), flags()),
    (categories.category_terms, reals(-60, 0), signed(-30, 30)),
    (categories.merging_pattern, ints(1, 2**20), ints(1, 2**20) >> ints(0, 21)),
    (categories.merged_bin, patterns(), ints(0, 2**20)),
    (categories.ordering_key, ints(0, 2**61), ints(0, 3) * ints(1, 2**60)),
    (categories.comes_before, whole(0, 2), ints(0, 3), whole(0, 2), ints(0, 3)),
    (categories.subset_pattern, patterns(), ints(1, 2**20), ints(0, 2**32)),
    (categories.random_pattern, words(), ints(1, 4), ints(3, 2**20) >> ints(0, 2) | 3, 7),
    (categories.random_pattern, words(), ints(1, 4), ints(3, 6), 4),
    (categories.recode, patterns(), ints(0, 2**20) >> ints(0, 21)),
    (categories.hashed_bin, patterns(), ints(0, 2**20)),
    (routing.point_between, signed(-9, 1023), signed(-9, 1023), reals(-9, -1)),
    (routing.side_limits, words(), whole(0, 2), whole(1, 3)),
    (routing.random_threshold, words(), VALUES, ints(0, 5), ints(4, 10)),
    (fixed_point.node_scales, ints(1, 2**30), reals(0, 600), reals(-950, 2), True),
    (fixed_point.node_scales, ints(1, 2**30), reals(0, 12), reals(-950, 2), False),
    *(
        (fixed_point.spread_units, formula, ints(1, 2**40), whole(0, 3), reals(-2, 1), *scales)
        for formula, scales in [(each, (reals(2, 3), reals(0, 9))) for each in REGRESSION]
    ),
    *(
        (fixed_point.impurity, formula, ints(1, 2**61), ints(0, 2**61), reals(-9, 2), reals(0, 9))
        for formula in REGRESSION
    ),
    (packing.with_count, ints(0, 2**30), ints(0, 2**13)),
    (gains.least_side_weight, reals(-9, 9), reals(-9, 9)),
    (gains.may_split, ints(1, 5), whole(0, 2), whole(1, 3), 3),
    *((gains.unscaled_gain, kind, reals(0, 99), reals(0, 60), reals(0, 60)) for kind in CRITERIA),
    (routing.goes_right, odd_values(), rng.choice([-np.inf, 0.0, np.inf], COUNT), flags()),
    (
        routing.category_goes_right,
        odd_values() + ints(0, 40),
        LEVELS,
        ints(0, 9),
        ints(9, 41),
        (flags(), flags()),
    ),
]


def name_of(call):
    return call[0].__name__


def each_array(function, argument):
    if isinstance(argument, tuple):
        return tuple(each_array(function, part) for part in argument)
    return function(argument) if isinstance(argument, np.ndarray) else argument


@functools.cache
def compiled(rule):
    return numba.njit(lambda values: rule(*values))


def on_single_values(rule, arguments):
    """An array of another length than `COUNT` is a table, which the rule gets whole."""

    def values_at(index):
        return each_array(lambda a: a[index].item() if len(a) == COUNT else a, arguments)

    return np.array([compiled(rule)(values_at(index)) for index in range(COUNT)]).T


@pytest.mark.only_on("numpy", "strict", "cupy")
@pytest.mark.parametrize("call", CALLS, ids=name_of)
def test_the_array_form_equals_the_compiled_form(backend, call):
    rule, arguments = call[0], call[1:]
    result = rule(*each_array(backend.array, arguments))
    got = np.array(list(map(to_host, result))) if isinstance(result, tuple) else to_host(result)
    np.testing.assert_array_equal(got, on_single_values(rule, arguments), strict=True)


def loaded(argument, first):
    """In compiled code: the vector at `first` in place of each array."""


@overload(loaded)
def _loaded(argument, first):
    if isinstance(argument, numba.types.Array):
        return lambda argument, first: load(argument, first)
    if not isinstance(argument, numba.types.BaseTuple):
        return lambda argument, first: argument
    if not len(argument):
        return lambda argument, first: ()
    return lambda argument, first: (loaded(argument[0], first),) + loaded(argument[1:], first)  # noqa: RUF005


@pytest.mark.parametrize("call", ON_VECTORS, ids=name_of)
def test_the_vector_form_equals_the_compiled_form(call):
    rule, arguments = call[0], call[1:]
    expected = np.atleast_2d(on_single_values(rule, arguments))
    is_tally, is_mask = len(expected) > 1, expected.dtype == bool

    @numba.njit
    def on_vectors(arguments, out):
        for first in range(0, COUNT, LANES):
            result = rule(*loaded(arguments, first))
            if is_tally:
                for part in range(3):
                    store(out, part * COUNT + first, result[part])
            elif is_mask:
                store(out, first, primitives.where(result, 1, 0))
            else:
                store(out, first, result)

    got = np.empty(expected.shape, np.int64 if is_mask else expected.dtype)
    on_vectors(arguments, got)
    np.testing.assert_array_equal(got, expected)


def test_every_public_rule_is_listed():
    rules = {rule for rule in SCALAR_FORMS if rule.__module__.startswith("gpuforest._rules")}
    unlisted = {rule.__name__ for rule in rules - {call[0] for call in CALLS}}
    # These have no array of results to compare, or are steps of `category_goes_right`.
    assert {name for name in unlisted if name[0] != "_"} == {
        "add_at",
        "add_each",
        "any_of",
        "narrow_range",
        "member_goes_right",
        "nearest_category",
        "max_columns_searched",
        "unsigned",
    }


@pytest.mark.parametrize("n_columns", [1, 2, 13, 64, 5000])
def test_rotated_position_helps_to_invert_column_at(n_columns):
    shuffles = draws.column_shuffles(n_columns)
    inverses = np.argsort(shuffles.reshape(-1, n_columns)).astype(np.uint32).ravel()
    order = draws.column_order(words()[:, None], len(shuffles) // n_columns, n_columns)
    positions = np.arange(n_columns)
    columns = draws.column_at(shuffles, n_columns, order, positions)
    turned = draws.rotated_position(inverses, n_columns, order, columns)
    assert (inverses[order[0] + turned] == positions).all()
