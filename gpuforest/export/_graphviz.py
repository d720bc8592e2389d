"""A tree in Graphviz's DOT language."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any

from gpuforest._estimators.calls import on_snapshot
from gpuforest.export._colours import node_fills
from gpuforest.export._outline import Branch, Outline

_HEADER = """\
digraph tree {
graph [ordering=out, nodesep=0.25, ranksep=0.35, pad=0.15]
node [shape=box, fontname="Helvetica", fontsize=11, color="#666666", margin="0.12,0.07"]
edge [fontname="Helvetica", fontsize=10, color="#666666", arrowsize=0.7]
"""
_LINE_WIDTH = 34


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
    outline = Outline(
        model,
        tree,
        max_depth=max_depth,
        precision=precision,
        max_levels=max_levels,
        feature_names=feature_names,
        class_names=class_names,
    )
    shown = dict(outline.walk())
    lines = []
    for (node, branches), fill in zip(shown.items(), node_fills(outline, list(shown)), strict=True):
        style = "filled" + ("" if branches else ",dashed" if outline.is_cut(node) else ",rounded")
        label = _label(outline, node, branches)
        lines.append(f'{node} [label=<{label}>, style="{style}", fillcolor="{fill}"]')
        for branch, answer in zip(branches, ("yes", "no"), strict=False):
            words = answer + " or missing" * branch.takes_missing
            lines.append(f'{node} -> {branch.child} [label=" {words} "]')
    return _HEADER + "\n".join(lines) + "\n}\n"


def _label(outline: Outline, node: int, branches: tuple[Branch, ...]) -> str:
    question = _wrapped(branches[0].condition) if branches else []
    rows = [f"<b>{line}</b>" for line in question]
    rows += [line for part in outline.answer_lines(node) for line in _wrapped(part)]
    rows += [f'<font color="#444444" point-size="9">{outline.size(node)}</font>']
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'


def _wrapped(text: str) -> list[str]:
    # Graphviz reads \N as the node's name even in HTML, and trips over some closing brackets.
    return [
        html.escape(line, quote=False).replace("\\", "\\\\").replace("]", "&#93;")
        for line in textwrap.wrap(text, _LINE_WIDTH, break_on_hyphens=False)
    ]
