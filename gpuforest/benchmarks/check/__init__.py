"""`python -m gpuforest check`: whether this machine's GPU gives the CPU's results, and how fast.

All work on the GPU happens in worker processes. A worker that raises, crashes or hangs is replaced,
so the next step gets a fresh CUDA context, and the process that writes the report never has one.
"""
