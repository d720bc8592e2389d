"""Count what a launch asks of memory.

A GPU fetches global memory in *sectors* of 32 bytes. Here a block pays for a sector once between
two barriers, as if its cache held all that it uses until then, and nothing for longer.
"""

import llvmlite.binding as llvm
import numpy as np
from numba import cfunc, types
from numba.extending import intrinsic

from tests.emulator import fibers, state
from tests.emulator.launching import launch

NAMES = ("bytes", "global accesses", "global atomics", "shared atomics")
_BYTES, _GLOBAL_ACCESSES, _GLOBAL_ATOMICS, _SHARED_ATOMICS = range(len(NAMES))
_SECTOR_BYTES = 32
_N_SLOTS = 2**21

_counts = np.zeros(len(NAMES), np.int64)
_slots = np.zeros((_N_SLOTS, 2), np.int64)  # A sector, and the phase that last used it.

_COUNTS_AT, _SLOTS_AT = _counts.ctypes.data, _slots.ctypes.data
_PHASE_AT = state.MACHINE["phase"].ctypes.data
_SHARED, _LOCAL = map(np.lib.array_utils.byte_bounds, (state.SHARED_MEMORY, fibers.STACKS))


@intrinsic
def _words_at(_, address):
    def emit(context, builder, signature, values):
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(types.int64), emit


@cfunc("void(int64, int64)", _nrt=False)
def _touch(address, is_atomic):
    counts = _words_at(_COUNTS_AT)
    if _SHARED[0] <= address < _SHARED[1]:
        counts[_SHARED_ATOMICS] += is_atomic
    elif not _LOCAL[0] <= address < _LOCAL[1]:
        counts[_GLOBAL_ACCESSES] += 1
        counts[_GLOBAL_ATOMICS] += is_atomic
        sector, phase = address // _SECTOR_BYTES, _words_at(_PHASE_AT)[0]
        slot = _words_at(_SLOTS_AT + 16 * (sector % _N_SLOTS))
        if slot[0] != sector or slot[1] != phase:
            slot[0], slot[1] = sector, phase
            counts[_BYTES] += _SECTOR_BYTES


llvm.add_symbol("emulator.touch", _touch.address)


def counted_launch(*arguments, **options):
    """`launch`, which returns a count for each of `NAMES`."""
    _counts[:] = 0
    launch(*arguments, counted=True, **options)
    return dict(zip(NAMES, _counts.tolist(), strict=True))
