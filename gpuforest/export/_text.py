"""A tree as indented text, or in Graphviz's DOT language."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any

from gpuforest._estimators.calls import on_snapshot
from gpuforest.export._description import NodeText, TreeText

_TWIGS = (("|-- ", "|   "), ("`-- ", "    "))
_HEADER = """\
digraph tree {
graph [ordering=out, nodesep=0.25, ranksep=0.35, pad=0.15]
node [shape=box, fontname="Helvetica", fontsize=11, color="#666666", margin="0.12,0.07"]
edge [fontname="Helvetica", fontsize=10, color="#666666", arrowsize=0.7]
"""
_LINE_WIDTH = 34


@on_snapshot
def to_text(
    model: Any,
    tree: int = 0,
    *,
    max_depth: int | None = None,
    precision: int | None = 3,
    max_levels: int | None = 6,
    feature_names: Sequence[object] | None = None,
    class_names: Sequence[Any] | None = None,
) -> str:
    """One tree as text, with a line for each node: its condition, size and prediction.

    Parameters
    ----------
    model : fitted gpuforest estimator
    tree : int, default=0
        Which tree of a forest.
    max_depth : int or None, default=None
        The levels of splits to show. A line that ends in `...` hides more.
    precision : int or None, default=3
        Decimals, or significant digits for numbers below 1. None gives exact thresholds.
    max_levels : int or None, default=6
        The most categories to list for a split on categories. The rest are counted.
    feature_names : sequence, default=None
        A name for each column, in place of those seen in training.
    class_names : sequence, default=None
        A name for each of `classes_`, or such a sequence for each output.
    """
    text = TreeText(model, tree, max_depth, precision, max_levels, feature_names, class_names)
    lines = []
    starts = {0: ("all rows", "")}  # A node's own line, and the indent of those below it.
    for number, node in text.nodes().items():
        start, indent = starts.pop(number)
        facts = "; ".join([node.size, *map(", ".join, node.predictions)])
        lines.append(f"{start}  [{facts}]{' ...' * node.is_truncated}\n")
        for branch, (twig, stem) in zip(node.branches, _TWIGS, strict=False):
            condition = branch.condition + " or missing" * branch.takes_missing
            starts[branch.child] = indent + twig + condition, indent + stem
    return "".join(lines)


@on_snapshot
def to_graphviz(
    model: Any,
    tree: int = 0,
    *,
    max_depth: int | None = None,
    precision: int | None = 3,
    max_levels: int | None = 6,
    feature_names: Sequence[object] | None = None,
    class_names: Sequence[Any] | None = None,
) -> str:
    """One tree as DOT source, for Graphviz's `dot` program or `graphviz.Source`.

    Each split asks a question, and its edges say yes, no, and where missing values go. Leaves have
    round corners, and a dashed box hides more splits. Colour shows the leading class and its lead,
    or else the mean, from blue for low to orange for high. A node's DOT name is its number in
    `tree_`. The parameters are those of `to_text`.
    """
    text = TreeText(model, tree, max_depth, precision, max_levels, feature_names, class_names)
    nodes, lines = text.nodes(), []
    for (number, node), fill in zip(nodes.items(), text.fills(nodes), strict=True):
        style = "filled" + ("" if node.branches else ",dashed" if node.is_truncated else ",rounded")
        lines.append(f'{number} [label=<{_label(node)}>, style="{style}", fillcolor="{fill}"]')
        for branch, reply in zip(node.branches, ("yes", "no"), strict=False):
            words = reply + " or missing" * branch.takes_missing
            lines.append(f'{number} -> {branch.child} [label=" {words} "]')
    return _HEADER + "\n".join(lines) + "\n}\n"


def _label(node: NodeText) -> str:
    question = _wrapped(node.branches[0].condition) if node.branches else []
    rows = [f"<b>{line}</b>" for line in question]
    rows += [line for part in node.prediction_lines() for line in _wrapped(part)]
    rows += [f'<font color="#444444" point-size="9">{node.size}</font>']
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'


def _wrapped(text: str) -> list[str]:
    # Graphviz reads \N as the node's name even in HTML, and fails on some closing brackets.
    return [
        html.escape(line, quote=False).replace("\\", "\\\\").replace("]", "&#93;")
        for line in textwrap.wrap(text, _LINE_WIDTH, break_on_hyphens=False)
    ]
