"""Print the counts in docs/gpu.md. Takes some minutes: `python -m tests.kernels.cuda.counts`."""

import re
import sys
from collections import Counter, defaultdict

import numpy as np
import pytest

import tests.emulator
from gpuforest._kernels.cuda import CudaKernels, compiler, route
from gpuforest._kernels.cuda.batch import CudaBatch
from gpuforest._model.forest import Forest
from gpuforest._prediction import mean_answers
from gpuforest.benchmarks.report import markdown
from gpuforest.benchmarks.tables import load_table
from tests import backends
from tests.emulator.traffic import counted_launch
from tests.kernels.cuda.ledger import Ledger
from tests.kernels.cuda.workout import name_of

N_ROWS, N_PREDICTED, N_TREES = 1_000_000, 2_560, 100
BACKEND = backends.BACKENDS["emulated"]


def main(monkeypatch):
    traffic = defaultdict(Counter)

    def counted(kernel, *arguments, **options):
        traffic[name_of(kernel)].update(counted_launch(kernel, *arguments, **options))

    backends.pretend_gpu(monkeypatch)
    monkeypatch.setattr(compiler, "_queue", counted)
    monkeypatch.setattr(CudaKernels, "encode", staticmethod(aligned(CudaKernels.encode)))
    ledger = Ledger(monkeypatch)
    table = load_table("tall", (N_ROWS + N_PREDICTED) / 200_000)
    X, y = table.X[:N_ROWS], table.y[:N_ROWS]

    levels = watch_levels(monkeypatch, ledger, traffic)
    model = BACKEND.classifier(1, max_depth=16)
    print("One tree:", dict(ledger.of(model.fit, X, y)))
    show(levels)
    show([{"kernel": name, **counts} for name, counts in traffic.items()])

    forest, kernels = Forest.join([model._forest] * N_TREES), BACKEND.kernel_set()
    for packed in (False, True):
        traffic.clear()
        monkeypatch.setattr(route, "_is_worth_packing", lambda *_, packed=packed: packed)
        totals = ledger.of(mean_answers, kernels, forest, BACKEND.array(table.X[N_ROWS:]))
        print(f"{N_PREDICTED} rows, {N_TREES} trees, {packed=}:", dict(totals))
        show([{"kernel": name, **counts} for name, counts in traffic.items()])
    show([machine_code(*launched, usage) for launched, usage in tests.emulator.LAUNCHES.items()])


def aligned(encode):
    """CuPy starts an array on a sector's edge, and NumPy need not."""

    def encode_aligned(*arguments):
        codes = np.from_dlpack(encode(*arguments))
        room = np.empty(codes.nbytes + 256, np.uint8)
        moved = np.ndarray(codes.shape, codes.dtype, room, -room.ctypes.data % 256)
        moved[:] = codes
        return BACKEND.array(moved)

    return encode_aligned


def watch_levels(monkeypatch, ledger, traffic):
    """The floor reads and writes each sample once, and fetches its row of codes once."""
    levels, split = [], CudaBatch.split

    def watched(batch, frontier, limits):
        before = sum(traffic.values(), Counter()) + ledger.totals
        splits = split(batch, frontier, limits)
        counts = sum(traffic.values(), Counter()) + ledger.totals - before
        sizes = np.from_dlpack(frontier.size)
        floor = sizes.sum() * (16 + np.from_dlpack(batch.table.codes)[0].nbytes)
        level = {"depth": len(levels), "nodes": len(sizes), "samples": sizes.sum(), "floor": floor}
        levels.append(level | counts)
        return splits

    monkeypatch.setattr(CudaBatch, "split", watched)
    return levels


def machine_code(kernel, signature, usage):
    """With an H100's multiprocessor: 64 warps, 32 blocks, 64K registers and 228 KiB."""
    report = tests.emulator.compile_for(kernel, signature, (9, 0))
    warps, shared_bytes = usage.threads // 32, report.static_shared_bytes + usage.shared_bytes
    by_registers = 4 * (2**14 // (32 * -(-report.registers // 8) * 8)) // warps
    blocks = min(32, 64 // warps, by_registers, 228 * 1024 // (shared_bytes + 1024))
    found = set(re.findall(r"\b(?:ld\.global|atom|red)\.[\w.]+", report.ptx))
    return {
        "kernel": name_of(kernel),
        "registers": report.registers,
        "most shared bytes": shared_bytes,
        "warps of 64": blocks * warps,
        "loads and atomics": " ".join(sorted(found)),
    }


def show(lines):
    print(markdown([{name: str(cell) for name, cell in line.items()} for line in lines]), "\n")
    sys.stdout.flush()


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as patches:
        main(patches)
