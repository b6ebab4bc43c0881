"""statsmodels' tables, made to keep users' text as text. Imported on first use."""

from __future__ import annotations

import csv
import html
import io
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from statsmodels.iolib import summary, table

from gpreg.results.notebook import without_maths

WIDTH = 78
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # or a row that starts with one is read as an option of the \\ before it
        "*": "{*}",
    }
)


def escape_latex(text: str) -> str:
    return text.translate(_LATEX)


_ESCAPES: dict[str, Callable[[str], str]] = {"html": html.escape, "latex": escape_latex}


class _TextCell(table.Cell):
    def format(self, width: int, output_format: str = "txt", **options: Any) -> str:
        escape = _ESCAPES.get(output_format, str)
        cell = table.Cell(escape(self.data), self.datatype, self.row)
        return str(cell.format(width, output_format, **options | {"replacements": {}}))


def text_table(
    rows: Sequence[Sequence[str]],
    headers: Sequence[str] | None,
    aligns: str,
    title: str = "",
    widths: Sequence[int] | None = None,
) -> table.SimpleTable:
    """A table of text, with "l" or "r" in `aligns` for each column."""
    sides = {"l": "left", "r": "right"}
    return table.SimpleTable(
        rows,
        headers,
        title=title,
        celltype=_TextCell,
        data_aligns=aligns,
        txt_fmt={"colwidths": widths},
        html_fmt={"data_fmts": [f'<td style="text-align: {sides[a]}">%s</td>' for a in aligns]},
    )


class Summary(summary.Summary):
    """Tables one below another, then a line for each note."""

    def __init__(self, tables: Sequence[table.SimpleTable], notes: Sequence[str]) -> None:
        super().__init__()
        self.tables = list(tables)
        self.extra_txt = "\n".join(notes) or None

    def __repr__(self) -> str:
        return self.as_text()

    @property
    def _notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        parts = [_as_text(part) for part in self.tables]
        notes = "\n".join(
            textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in self._notes
        )
        return "\n\n".join([*parts, notes]).rstrip()

    def as_html(self) -> str:
        notes = [f"<p>{html.escape(note)}</p>" for note in self._notes]
        return without_maths("\n".join([*(part.as_html() for part in self.tables), *notes]))

    def as_latex(self) -> str:
        parts = [part.as_latex_tabular() for part in self.tables]
        return "\n\n".join([*parts, *map(escape_latex, self._notes)])

    def as_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for part in self.tables:
            writer.writerows([*part.data, []])
        writer.writerows([note] for note in self._notes)
        return text.getvalue()


def _as_text(part: table.SimpleTable) -> str:
    """Columns two spaces apart, with a rule under the title or the headers."""
    widths = [max(map(len, column)) for column in zip(*part.data, strict=True)]
    style = part.output_formats["txt"]
    aligns, widths = style["data_aligns"], style["colwidths"] or widths
    lines = ["  ".join(map(table.pad, row, widths, aligns)).rstrip() for row in part.data]
    longest = max(map(len, lines))
    if part.title:
        return "\n".join([part.title, "=" * WIDTH, *lines])
    return "\n".join([lines[0], "-" * longest, *lines[1:]])
