"""A report of titled tables, as plain text and as HTML."""

import html
import itertools
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuforest._tables.formatting import printable, text_width

_LINE_WIDTH, _WIDEST_CELL = 100, 32
# The styles are inline and set no text colour, so they suit light and dark notebooks alike.
_CELL = (
    "text-align:left;vertical-align:top;padding:2px 14px 2px 6px;white-space:pre-wrap;"
    "overflow-wrap:break-word;border-top:1px solid rgba(128,128,128,.25)"
)
_WARNING = "background:rgba(230,159,0,.18)"


class Section(NamedTuple):
    """One table of a summary. Its cells are plain text."""

    title: str
    rows: Sequence[tuple[str, ...]]
    header: tuple[str, ...] = ()
    """With none, each row is a name and its value."""
    note: str = ""
    is_warning: bool = False

    def first_rows(self, count: int | None) -> "Section":
        if count is None or len(self.rows) <= count:
            return self
        note = f"{len(self.rows) - count:,} more are in summary(max_rows=None). {self.note}"
        return self._replace(rows=self.rows[:count], note=note.strip())


@dataclass(frozen=True, repr=False)
class Summary:
    """What `summary()` returns. It prints as text, and a notebook shows it as HTML."""

    title: str
    sections: list[Section]

    def __repr__(self) -> str:
        return "\n\n".join([self.title, *map(_as_text, self.sections)])

    def _repr_html_(self) -> str:
        return as_plain_html(
            f"<b>{_escaped(self.title)}</b>{''.join(map(_as_html, self.sections))}"
        )


def as_plain_html(content: str) -> str:
    """These classes keep a notebook from reading a name with dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _as_text(section: Section) -> str:
    rows = [list(map(printable, row)) for row in (section.header, *section.rows) if row]
    sizes = [map(text_width, cells) for cells in zip(*rows, strict=True)][:-1]
    widths = [2 + max((n for n in own if n <= _WIDEST_CELL), default=0) for own in sizes]
    indent, lines = " " * (2 + sum(widths)), [section.title]
    for *cells, last in rows:
        line = "  "
        for end, cell in zip(itertools.accumulate(widths), cells, strict=True):
            line += cell
            if text_width(line) > end:  # A long name gets a line of its own.
                lines.append(line)
                line = ""
            line += " " * (2 + end - text_width(line))
        # A line breaks only after a comma or a sentence, so that a value stays whole.
        for at, part in enumerate(re.split(r"(?<=[,.] )", last)):
            if at and text_width(line + part.rstrip()) > _LINE_WIDTH:
                lines.append(line.rstrip())
                line = indent
            line += part
        lines.append(line.rstrip())
    lines += [f"  {line}" for line in textwrap.wrap(section.note, _LINE_WIDTH - 2)]
    return "\n".join(lines)


def _as_html(section: Section) -> str:
    def row_of(tag: str, cells: tuple[str, ...]) -> str:
        inner = "".join(f'<{tag} style="{_CELL}">{_escaped(cell)}</{tag}>' for cell in cells)
        return f'<tr style="{_WARNING * section.is_warning}">{inner}</tr>' if cells else ""

    rows = row_of("th", section.header) + "".join(row_of("td", row) for row in section.rows)
    return (
        f'<div style="font-weight:bold;margin:12px 0 3px">{_escaped(section.title)}</div>'
        f'<table style="border-collapse:collapse;margin:0;table-layout:auto">{rows}</table>'
        f'<div style="font-size:90%;opacity:.75;margin-left:6px">{_escaped(section.note)}</div>'
    )


def _escaped(text: str) -> str:
    return html.escape(printable(text))
