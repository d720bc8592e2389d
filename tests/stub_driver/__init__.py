"""A stand-in for NVIDIA's driver, on which the real CuPy and numba-cuda run with no GPU.

    python -m tests.stub_driver [--gpus 2] [--memory 2e8] -- python -m pytest --backend cuda

The command and its Python children get a `libcuda.so.1` whose entry points are the functions in
`api/`. `ptx/` translates each kernel's optimised PTX to C, and `runtime/` runs that on the CPU,
with a fiber for each thread and in a shuffled order. It checks addresses, masks and barriers.
Tests read and change the GPUs through `machine`.

It cannot show time, machine code, or a race between blocks or streams: each launch and copy ends
before the next begins. NumPy stands in for Thrust's sorts, and CuPy's precompiled CUB is turned
off. It needs x86-64 Linux, gcc 12 and CuPy 14.3, or later ones.
"""
