"""One tree as boxes and edges, laid out so that none overlap."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from gpuforest._arrays import Array
from gpuforest._estimators.calls import on_snapshot
from gpuforest.export._description import Branch, NodeText, TreeText
from gpuforest.plotting._axes import new_axes
from gpuforest.plotting._text import PLAIN, wrapped

_MOST_NODES = 511
_PAGE_WIDTH = 540.0  # Lengths are in points.
_PADDING, _MARGIN = 4.0, 4.0
_LEADING = 1.25
_MOST_ZOOM = 1.25
_LINE_WIDTH = 26
_LINE = "#666666"
_GROWTH = {"horizontal": (0,), "vertical": (1,), "auto": (1, 0)}
_SPACING = 7.0
_EDGE_LENGTH = (54.0, 36.0)  # Rightwards and downwards, with room for the edge's words.


class Line(NamedTuple):
    text: str
    size: float = 8.0
    weight: str = "normal"
    colour: str = "black"

    def width(self) -> float:
        font = FontProperties(size=self.size, weight=self.weight)
        # Hinting widens small text.
        return 1.06 * text_to_path.get_text_width_height_descent(self.text, font, False)[0]


class Layout(NamedTuple):
    centres: Array
    """(nodes, 2): x, and y from the top."""
    sizes: Array
    """(nodes, 2): the width and height of each box."""
    extent: Array
    """The width and height of the whole."""
    growth: int
    """The axis along which the tree grows: 0 is rightwards, and 1 downwards."""


class ScaledText(Text):
    """Text whose size is in the units of the data, so that it fits its box at any figure size."""

    def __init__(self, x: float, y: float, line: Line, **options: Any) -> None:
        options = {"ha": "center", "va": "center_baseline", "clip_on": True, **PLAIN, **options}
        super().__init__(x, y, line.text, color=line.colour, fontweight=line.weight, **options)
        self._size_in_data = line.size
        self.set_fontsize(line.size)
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        start, end = self.get_transform().transform([(0, 0), (1, 0)])
        points_per_unit = abs(end[0] - start[0]) / renderer.points_to_pixels(1.0)
        self.get_fontproperties().set_size(max(1.0, self._size_in_data * points_per_unit))
        super().draw(renderer)


@on_snapshot
def plot_tree(
    model: Any,
    tree: int = 0,
    *,
    max_depth: int | None = 3,
    precision: int | None = 3,
    max_levels: int | None = 4,
    feature_names: Sequence[object] | None = None,
    class_names: Sequence[Any] | None = None,
    orientation: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """The top of one tree, with its questions, predictions and row counts.

    Leaves have round corners, and a dashed box hides more splits. Colour shows the leading class
    and its lead, or else the mean, from blue for low to orange for high.

    Parameters
    ----------
    model : fitted gpuforest estimator
    tree : int, default=0
        Which tree of a forest.
    max_depth : int or None, default=3
        The levels of splits to show. More than 511 nodes are refused.
    precision, max_levels, feature_names, class_names
        As in `gpuforest.export.to_text`.
    orientation : "auto", "vertical" or "horizontal", default="auto"
        Whether the tree grows downwards or to the right. "auto" takes whichever fits better.
    ax : matplotlib Axes, default=None
        The drawing and its text scale to fit.
    """
    if orientation not in _GROWTH:
        raise ValueError(f"orientation must be one of {sorted(_GROWTH)}, not {orientation!r}.")
    options = max_depth, precision, max_levels, feature_names, class_names
    text = TreeText(model, tree, *options, short_means=True)
    if text.n_nodes > _MOST_NODES:
        raise ValueError(
            f"This would draw {text.n_nodes:,} nodes, and the most is {_MOST_NODES}. Lower "
            "max_depth, or use gpuforest.export.to_text or to_graphviz."
        )
    nodes = text.nodes()
    position = {number: at for at, number in enumerate(nodes)}
    children = [[position[branch.child] for branch in node.branches] for node in nodes.values()]
    boxes = list(map(_lines, nodes.values()))
    sizes = np.array([(max(map(Line.width, box)), _height(box)) for box in boxes]) + 2 * _PADDING
    ax, layout = _framed(ax, [_lay_out(children, sizes, each) for each in _GROWTH[orientation]])

    for at, (node, fill) in enumerate(zip(nodes.values(), text.fills(nodes), strict=True)):
        is_leaf = not node.branches and not node.is_truncated
        shape = "round,pad=0,rounding_size=7" if is_leaf else "square,pad=0"
        width, height = layout.sizes[at]
        box = FancyBboxPatch(layout.centres[at] - layout.sizes[at] / 2, width, height, shape)
        box.set(fc=fill, ec=_LINE, linewidth=0.7, linestyle="--" if node.is_truncated else "-")
        ax.add_artist(box)
        _write(ax, layout.centres[at], boxes[at])
        if node.branches:
            _draw_edges(ax, layout, [at, *children[at]], node.branches)
    return ax


def _lines(node: NodeText) -> list[Line]:
    question = [wrapped(branch.condition, _LINE_WIDTH, 7) for branch in node.branches[:1]]
    predictions = [wrapped(part, _LINE_WIDTH, 3) for part in node.prediction_lines()]
    return [
        *(Line(text, weight="bold") for part in question for text in part.split("\n")),
        *(Line(text) for part in predictions for text in part.split("\n")),
        Line(node.size, 7.0, colour="#444444"),
    ]


def _height(lines: list[Line]) -> float:
    return _LEADING * sum(line.size for line in lines)


def _framed(ax: Axes | None, layouts: list[Layout]) -> tuple[Axes, Layout]:
    """Axes that show the whole of the layout that fits best. A unit is a point at full size."""
    if ax is None:
        layout = min(layouts, key=lambda each: max(each.extent[0], _PAGE_WIDTH))
        span = layout.extent + 2 * _MARGIN
        ax = new_axes(*(span + 6.0) / 72)
    else:
        room = 72 * np.array(ax.bbox.size) / ax.figure.dpi
        layout = max(layouts, key=lambda each: min(*room / each.extent, 1.0))
        span = np.maximum(layout.extent + 2 * _MARGIN, room / _MOST_ZOOM)
    low, high = (layout.extent - span) / 2, (layout.extent + span) / 2
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    ax.set_axis_off()
    return ax, layout


def _write(ax: Axes, centre: Array, lines: list[Line], **options: Any) -> None:
    top = centre[1] - _height(lines) / 2
    for line in lines:
        ax.add_artist(ScaledText(centre[0], top + _LEADING * line.size / 2, line, **options))
        top += _LEADING * line.size


def _draw_edges(ax: Axes, layout: Layout, nodes: list[int], branches: tuple[Branch, ...]) -> None:
    """A fork from the first node to the other two, with "yes" or "no" beside each edge."""
    along = np.eye(2)[layout.growth]
    reach = layout.sizes[nodes] / 2 * along
    start, ends = layout.centres[nodes[0]] + reach[0], layout.centres[nodes[1:]] - reach[1:]
    fork, paths = start + 8.0 * along, []
    for end, branch, reply, side in zip(ends, branches, ("yes", "no"), (-1, 1), strict=True):
        corner = np.where(along, fork, end)
        paths.append([start, fork, corner, end])
        words = [reply, "or missing"] if branch.takes_missing else [reply]
        lines = [Line(text, 7.0, colour="#333333") for text in words]
        middle = (corner + end) / 2
        if layout.growth:  # Towards the other edge, where nothing else is drawn.
            _write(ax, middle - (side * 3.0, 0), lines, ha="left" if side < 0 else "right")
        else:  # "yes" or "no" above the edge, and the rest below.
            for line, shift in zip(lines, (-5.5, 5.5), strict=False):
                _write(ax, np.add(middle, (0, shift)), [line])
    ax.add_collection(LineCollection(paths, colors=_LINE, linewidths=0.7), autolim=False)


def _lay_out(children: list[list[int]], sizes: Array, growth: int) -> Layout:
    """Place boxes, given depth first, by pushing each pair of subtrees together until they meet."""
    breadth = sizes[:, 1 - growth]
    offset, depth = np.zeros(len(sizes)), np.zeros(len(sizes), int)
    contours: dict[int, Array] = {}  # The two outer edges of a subtree at each level.
    for node in reversed(range(len(sizes))):
        below = np.empty((0, 2))
        if children[node]:
            first, second = (contours.pop(child) for child in children[node])
            shared = min(len(first), len(second))
            half = ((first[:shared, 1] - second[:shared, 0]).max() + _SPACING) / 2
            offset[children[node]] = -half, half
            first, second = first - half, second + half
            both = np.column_stack([first[:shared, 0], second[:shared, 1]])
            below = np.concatenate([both, first[shared:], second[shared:]])
        contours[node] = np.concatenate([[[-breadth[node] / 2, breadth[node] / 2]], below])
    for node, own in enumerate(children):
        offset[own] += offset[node]
        depth[own] = depth[node] + 1

    thickness = np.zeros(depth.max() + 1)
    np.maximum.at(thickness, depth, sizes[:, growth])
    ends = np.cumsum(thickness + _EDGE_LENGTH[growth]) - _EDGE_LENGTH[growth]
    centres, sizes = np.empty_like(sizes), sizes.copy()
    centres[:, growth] = (ends - thickness / 2)[depth]
    centres[:, 1 - growth] = offset - contours[0].min()
    sizes[:, growth] = thickness[depth]  # Edges then cross no box.
    return Layout(centres, sizes, (centres + sizes / 2).max(axis=0), growth)
