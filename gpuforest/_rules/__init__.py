"""What a forest decides, written once for all three kernel sets.

A rule branches on settings only, never on data, so one body runs on whole arrays and compiles
for single values. Rules use only operations that round alike on every device.
"""

from gpuforest._rules import (
    binning,
    categories,
    draws,
    fixed_point,
    gains,
    packing,
    routing,
    thresholds,
)

__all__ = [
    "binning",
    "categories",
    "draws",
    "fixed_point",
    "gains",
    "packing",
    "routing",
    "thresholds",
]
