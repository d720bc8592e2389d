"""A launch's arguments, as the flat parameters that a compiled kernel takes.

numba-cuda would find their types and unpack them anew at every launch, which for a level's
records takes ten times as long.
"""

from typing import Any

import numpy as np

_SCALARS = (int, float, np.generic)


def flatten(values: tuple[Any, ...], parameters: list[Any], kinds: list[Any]) -> None:
    """Append the parameters that carry `values`, and all that their compiled types depend on."""
    kinds += type(values), len(values)
    for value in values:
        if isinstance(value, tuple):
            flatten(value, parameters, kinds)
        elif isinstance(value, _SCALARS):
            kinds.append(type(value))
            parameters.append(value)
        else:
            if not value.flags.c_contiguous:
                raise ValueError("A kernel takes only arrays in C order, with no gaps.")
            shape, step = value.shape, value.itemsize
            kinds += value.dtype.char, len(shape)
            # The first two words are for an owner of the memory, which device arrays lack.
            parameters += 0, 0, value.size, step, value.data.ptr, *shape
            parameters += (step,) if len(shape) == 1 else _strides(shape, step)


def _strides(shape: tuple[int, ...], step: int) -> list[int]:
    """An array's own stride may be anything along an axis of length one."""
    strides = []
    for length in reversed(shape):
        strides.append(step)
        step *= length
    return strides[::-1]


def stand_in(value: Any) -> Any:
    """A value on the host that has the same compiled type."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(stand_in, value))
    return value if isinstance(value, _SCALARS) else np.empty((0,) * len(value.shape), value.dtype)
