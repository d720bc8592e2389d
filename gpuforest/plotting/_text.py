"""Users' text in a plot: never read as mathtext or TeX, and never too long to fit."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from gpuforest._tables.formatting import printable

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def wrapped(text: object, width: int = 28, most_lines: int = 2) -> str:
    """Wrap at spaces and underscores. Long names often differ at the end, so the end is kept."""
    whole = printable(text)
    lines = _lines(whole, width)
    if len(lines) <= most_lines:
        return "\n".join(lines)
    if most_lines == 1:
        return f"{whole[: width // 2]}…{whole[1 + width // 2 - width :]}"
    return "\n".join([*lines[: most_lines - 1], "…" + whole[1 - width :]])


def labels_of(names: Sequence[object], width: int, most_lines: int) -> list[str]:
    """Wrapped names. Those that would look alike once shortened lose their common prefix."""
    wholes = [printable(name) for name in names]
    alike = defaultdict(set)
    for whole in wholes:
        alike[wrapped(whole, width, most_lines)].add(whole)
    labels = {}
    for label, similar in alike.items():
        start = os.path.commonprefix(list(similar))  # noqa: RUF071 (these are not paths)
        shared = max(0, len(start) - width // 4)
        for whole in similar:
            is_clear = len(similar) == 1
            labels[whole] = label if is_clear else wrapped(f"…{whole[shared:]}", width, most_lines)
    return [labels[whole] for whole in wholes]


def _lines(text: str, width: int) -> list[str]:
    lines = [""]
    # A whole word if it fits on a line, else up to an underscore, else as much as fits.
    for word in re.findall(rf"[^ ]{{0,{width}}}(?: |$)|[^ ]{{0,{width - 1}}}_|.{{{width}}}", text):
        if len((lines[-1] + word).rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]
