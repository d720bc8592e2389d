"""The rarer PTX instructions give what NVIDIA documents. A real GPU checks the expectations."""

import numpy as np
import pytest

pytestmark = pytest.mark.only_on("cuda")

LANES = np.arange(32)
X = (LANES * 7 % 5 - 2).astype(np.int32)
THIRD = np.float32(1) / np.float32(3)  # The nearest float32 is just above a third.


def mask_of(is_member):
    return int((is_member << LANES).sum())


# Each lane has `lane`, its value `x` of X, and `one`, which the compiler cannot see to be 1.
CASES = {
    "__shfl_sync(~0, x, 3, 8)": X[LANES // 8 * 8 + 3],
    "__shfl_up_sync(~0, x, 2, 16)": X[np.where(LANES % 16 < 2, LANES, LANES - 2)],
    "__shfl_down_sync(~0, x, 5)": X[np.where(LANES < 27, LANES + 5, LANES)],
    "__shfl_xor_sync(0xfu << (lane & 28), (long long)x << 33, 1)": X[LANES ^ 1] * np.int64(2**33),
    "__ballot_sync(~0, x > 0)": mask_of(X > 0),
    "__any_sync(~0, x == 2) + 2 * __all_sync(~0, x) + 4 * __uni_sync(~0, x > 5)": 5,
    "__match_any_sync(~0, x)": [mask_of(own == X) for own in X],
    "__match_all_sync(~0, lane * 0ll + one, &flag) + (long long)flag": 2**32,
    "__reduce_add_sync(~0, x)": X.sum(),
    "__reduce_min_sync(~0, x)": -2,
    "__reduce_max_sync(~0, (unsigned)x)": 2**32 - 1,
    "__syncthreads_count(x > 0) + 100 * __syncthreads_and(x < 3)": (X > 0).sum() + 100,
    "__brev(lane)": [int(f"{lane:032b}"[::-1], 2) for lane in LANES],
    "__ffs(lane) + 100 * __clz(lane)": [
        (lane & -lane).bit_length() + 100 * (32 - lane.bit_length()) for lane in range(32)
    ],
    "__fns(0xb4 * one, 0, lane % 4 + 1)": np.array([2, 4, 5, 7])[LANES % 4],
    "__byte_perm(0x44332211 * one, 0x88776655, 0x0457)": 0x11556688,
    "__umul64hi(~0ull * one, lane + 1)": LANES,
    "(int)(x * 1e30f)": np.array([0, 2**31 - 1, -(2**31)])[np.sign(X)],
    "__float_as_int(__fdiv_rd(one, 3))": THIRD.view(np.int32) - 1,
    "__float_as_int(__double2float_rz(one / 3.0))": THIRD.view(np.int32) - 1,
    "__float_as_int(__fadd_ru(one, 1e-20f))": np.float32(1).view(np.int32) + 1,
    "fabsf(__fdividef(lane, 3 + lane) * (3 + lane) - lane) < 2e-5f": 1,
    "((const int4 *)values)[lane % 8].z": X[LANES % 8 * 4 + 2],
    "(atomicAdd(total, 1ull << 40), __syncthreads(), *total)": 32 * 2**40,
    "(atomicMin((int *)total, x), __syncthreads(), *(int *)total)": -2,
}


def test_each_instruction(backend):
    import cupy

    if int(cupy.cuda.Device().compute_capability) < 80:
        pytest.skip("redux.sync needs sm_80.")
    statements = [f"out[{32 * row} + lane] = {case};" for row, case in enumerate(CASES)]
    source = f"""extern "C" __global__
        void run(long long *out, const int *values, unsigned long long *total, int one) {{
            int lane = threadIdx.x, x = values[lane], flag;
            {" __syncthreads(); ".join(statements)}
        }}"""
    out = cupy.zeros((len(CASES), 32), np.int64)
    arguments = out, cupy.asarray(X), cupy.zeros(1, np.uint64), np.int32(1)
    cupy.RawKernel(source, "run")((1,), (32,), arguments)
    for found, (case, expected) in zip(out.get(), CASES.items(), strict=True):
        np.testing.assert_array_equal(found, expected, case)


def test_an_unknown_instruction_is_named(stub):
    from tests.stub_driver.ptx.modules import translate

    with pytest.raises(NotImplementedError, match="dp4a"):
        translate(".entry run() { dp4a.u32.u32 %r1, %r2, %r3, %r4; }")
