"""Times gpuforest beside whichever peers are installed: `python -m gpuforest.benchmarks --help`."""
