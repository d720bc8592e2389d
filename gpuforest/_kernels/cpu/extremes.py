"""The range of a node's targets, and its greatest weight."""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Samples
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.vectors import (
    LANES,
    as_halves,
    filled,
    greatest_of,
    high_halves,
    lane_numbers,
    least_of,
    load,
)
from gpuforest._kernels.scalar.growing import Extremes
from gpuforest._rules.packing import count_of, label_of
from gpuforest._rules.primitives import maximum, minimum, to_float, to_int, where


@step
def _weights_from(samples: Samples, first: int) -> Array:
    if samples.weight.shape[0]:
        return load(samples.weight, first)
    return to_float(count_of(load(samples.entry, first)))


@step
def extremes(samples: Samples, start: int, stop: int) -> Extremes:
    """`growing.extremes`, a vector at a time."""
    if samples.target.shape[0]:
        low, high = _range_of(samples.target, start, stop)
    else:
        low, high = _range_of_labels(samples.entry, start, stop)
    if not samples.weight.shape[0] + samples.target.shape[0]:  # Counts of classes need no scale.
        return low, high, 1.0
    heaviest = to_float(filled(lane_numbers(), 0))
    for first in range(start, stop, LANES):
        weight = where(lane_numbers() < stop - first, _weights_from(samples, first), 0.0)
        heaviest = maximum(weight, heaviest)
    return low, high, greatest_of(heaviest)


@step
def _last_vector(values: Array, start: int, stop: int) -> tuple[int, Array]:
    """Where a slice's last vector starts; and that vector, with its first value beyond the end."""
    last = start + (stop - start - 1 & -LANES)
    return last, where(lane_numbers() < stop - last, load(values, last), values[at(last)])


@step
def _range_of(values: Array, start: int, stop: int) -> tuple[float, float]:
    last, least = _last_vector(values, start, stop)
    greatest = least
    for first in range(start, last, LANES):
        own = load(values, first)
        least, greatest = minimum(own, least), maximum(own, greatest)
    return least_of(least), greatest_of(greatest)


@step
def _range_of_labels(entries: Array, start: int, stop: int) -> tuple[float, float]:
    """The class is in an entry's high half, and halves compare in fewer steps."""
    last, ending = _last_vector(entries, start, stop)
    least = greatest = as_halves(ending)
    for first in range(start, last, LANES):
        own = as_halves(load(entries, first))
        least, greatest = minimum(own, least), maximum(own, greatest)
    low, high = least_of(high_halves(least)), greatest_of(high_halves(greatest))
    return to_float(label_of(to_int(low) << 32)), to_float(label_of(to_int(high) << 32))
