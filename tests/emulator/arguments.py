"""Type a launch's arguments and flatten them to kernel parameters, as numba-cuda does."""

from functools import cache

import array_api_strict
import numpy as np
from numba.cuda import types
from numba.cuda.np.numpy_support import from_dtype
from numba.cuda.typing.typeof import typeof

DEVICE = array_api_strict.Device("device1")
"""Arrays on this device stand for arrays on the GPU."""

_StrictArray = type(array_api_strict.empty(0))


def flatten(value, parameters, name):
    """Append the NumPy scalars that carry `value` to `parameters`, and return its numba type."""
    if isinstance(value, _StrictArray):
        return _flatten_array(value, parameters, name)
    if isinstance(value, tuple):
        fields = getattr(value, "_fields", range(len(value)))
        members = [
            flatten(member, parameters, f"{name}.{field}")
            for field, member in zip(fields, value, strict=True)
        ]
        return _tuple_type(type(value), *members)
    if isinstance(value, int | float | np.integer | np.floating | np.bool_):
        scalar_type = typeof(value)
        parameters.append(np.dtype(scalar_type.name).type(value))
        return scalar_type
    if isinstance(value, np.ndarray):
        raise TypeError(f"{name} is a host array, which a real launch would silently copy")
    raise TypeError(f"{name} is a {type(value).__name__}, not an array, a scalar or a tuple")


def parameter_bytes(parameters):
    """Return the room that parameters take on a GPU, where each is aligned to its own size."""
    end = 0
    for parameter in parameters:
        end += -end % parameter.itemsize + parameter.itemsize
    return end


def pack(parameters):
    """Give each parameter a slot of eight bytes, which is where the entry point looks for it."""
    return b"".join(parameter.tobytes().ljust(8, b"\0") for parameter in parameters)


def _flatten_array(array, parameters, name):
    if array.device != DEVICE:
        raise TypeError(f"{name} is on {array.device}, not on {DEVICE}")
    view = np.from_dlpack(array)
    if not view.flags.c_contiguous:
        raise TypeError(f"{name} is not contiguous in C order")
    owner = parent = 0
    words = (owner, parent, view.size, view.itemsize, view.ctypes.data, *view.shape, *view.strides)
    parameters.extend(map(np.int64, words))
    return _array_type(view.dtype, view.ndim, "C")


# Making a numba type costs more than running a small kernel.
@cache
def _array_type(dtype, dimensions, layout):
    return types.Array(from_dtype(dtype), dimensions, layout)


@cache
def _tuple_type(tuple_class, *members):
    return types.BaseTuple.from_types(members, tuple_class)
