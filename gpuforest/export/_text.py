"""A tree as indented text."""

from collections.abc import Sequence
from typing import Any

from gpuforest._estimators.calls import on_snapshot
from gpuforest.export._outline import Outline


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
        The most levels to list for a split on categories. The rest are counted.
    feature_names : sequence, default=None
        A name for each column, in place of those seen in training.
    class_names : sequence, default=None
        A name for each of `classes_`, or such a sequence for each output.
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
    lines = []
    starts = {0: ("all rows", "")}  # A node's own line, and the indent of those below it.
    for node, branches in outline.walk():
        start, indent = starts.pop(node)
        facts = "; ".join([outline.size(node), *map(", ".join, outline.leaf_values(node))])
        lines.append(f"{start}  [{facts}]{' ...' * outline.is_cut(node)}\n")
        for branch, twig, stem in zip(branches, ("|-- ", "`-- "), ("|   ", "    "), strict=False):
            condition = branch.condition + " or missing" * branch.takes_missing
            starts[branch.child] = indent + twig + condition, indent + stem
    return "".join(lines)
