"""A launch passes its arguments as numba-cuda's own would, and on CuPy's current stream."""

from typing import NamedTuple

import numpy as np
import pytest

pytestmark = pytest.mark.only_on("cuda")


class Inner(NamedTuple):
    table: object
    scale: float


class Outer(NamedTuple):
    flag: bool
    inner: Inner
    limits: tuple


@pytest.fixture
def compiler(backend):
    from gpuforest._kernels.cuda import compiler

    return compiler


def test_nested_records_and_scalars_of_every_width(backend, compiler):
    @compiler.cuda.jit
    def unpack(out, small, record, seed):
        out[0], out[1], out[2] = small, record.flag, record.inner.table[1, 2] * record.inner.scale
        out[3], out[4], out[5] = record.limits[1], seed >> np.uint64(60), record.inner.table.size

    out, table = backend.array(np.zeros(6)), backend.array(np.arange(6, dtype="u2").reshape(2, 3))
    record = Outer(True, Inner(table, np.float32(0.5)), (7, -(2**40)))
    compiler.launch(unpack, 1, 1, out, np.int32(-3), record, np.uint64(2**63))
    assert out.tolist() == [-3, 1, 2.5, -(2**40), 8, 6]


def test_empty_and_thin_arrays_need_no_signature_of_their_own(backend, compiler):
    @compiler.cuda.jit
    def measure(out, array):
        out[0], out[1] = array.shape
        out[2] = array[-1, -1] if array.size else 0

    out = backend.array(np.zeros(3, int))
    for shape in [(0, 0), (0, 3), (3, 0), (1, 1), (3, 1), (1, 3)]:
        size = shape[0] * shape[1]
        compiler.launch(measure, 1, 1, out, backend.array(np.arange(1, size + 1).reshape(shape)))
        assert out.tolist() == [*shape, size]
    assert len(measure.overloads) == 1


def test_an_array_with_gaps_is_refused(backend, compiler):
    kernel = compiler.cuda.jit(lambda array: None)
    with pytest.raises(ValueError, match="C order"):
        compiler.launch(kernel, 1, 1, backend.array(np.zeros(8))[::2])


def test_a_launch_goes_to_the_current_stream(stub, compiler):
    import cupy

    kernel = compiler.cuda.jit(lambda number: None)
    with cupy.cuda.Stream() as stream:
        compiler.launch(kernel, 1, 1, 0)
    assert stub.gpus[0].last_stream == stream.ptr != 0
