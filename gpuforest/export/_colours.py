"""The colours of drawings and plots."""

import colorsys

import numpy as np

from gpuforest._arrays import Array

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_PALETTE = ("e69f00", "56b4e9", "009e73", "cc79a7", "f0e442", "d55e00", "0072b2")
_GOLDEN_TURN = 0.381966


def node_fills(values: Array, has_classes: bool) -> list[str]:
    """Pale colours for nodes with these probabilities or means. The first node is the root."""
    if has_classes:
        ranked = np.sort(np.pad(values, [(0, 0), (1, 0)]), axis=1)
        hues, strengths = values.argmax(axis=1), ranked[:, -1] - ranked[:, -2]
    else:
        halves = values[:, 0] / 2  # Their differences cannot overflow.
        offsets = halves - halves[0]
        ends = np.where(offsets < 0, offsets.min(), offsets.max() or 1.0)
        hues, strengths = (offsets < 0).astype(int), offsets / ends
    return [_tint(_rgb(hue), 0.7 * each) for hue, each in zip(hues, strengths, strict=True)]


def colour(number: int) -> str:
    """The colour of a class, or of any series."""
    return _tint(_rgb(number), 1.0)


def _rgb(number: int) -> Array:
    if number < len(_PALETTE):
        return np.array(list(bytes.fromhex(_PALETTE[number])))
    return 255 * np.array(colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1.0, 0.6, 0.9))


def _tint(rgb: Array, strength: float) -> str:
    return "#" + np.rint(255 + (rgb - 255) * strength).astype(np.uint8).tobytes().hex()
