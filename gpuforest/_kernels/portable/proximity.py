"""Proximities, by the array code that the portable and the cuda set share."""

from gpuforest._kernels.cooccurrence import nearest, sums_over_leaves

__all__ = ["nearest", "sums_over_leaves"]
