"""Checks on a drawn figure."""

import itertools

import pytest

Text = pytest.importorskip("matplotlib.text").Text

BROKEN_MATH = r"_$\oops{$"
"""Drawing this as mathtext raises, and a legend would leave it out."""


def drawn_texts(ax):
    """Draws the figure. The words on it, and where each is."""
    seen, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            seen[text] = text.get_window_extent(renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        ax.figure.canvas.draw()
    return seen


def assert_readable(ax):
    """No words overlap or leave the figure. Returns them."""
    seen, page = drawn_texts(ax), ax.figure.bbox.padded(1)
    for text, box in seen.items():
        assert page.contains(*box.min), text
        assert page.contains(*box.max), text
    upright = [text for text in seen if text.get_rotation() % 90 == 0]
    for one, other in itertools.combinations(upright, 2):
        assert not seen[one].padded(-1).overlaps(seen[other].padded(-1)), (one, other)
    return [text.get_text() for text in seen]


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]
