"""A table as text: rounded in Markdown and LaTeX, at full precision in JSON."""

import json
import math
import re
from numbers import Integral, Real
from urllib.parse import quote

from tomolens.report.blocks import Cell, Link, Table

# An underscore inside a word is not emphasis, and file names read better without the backslash.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # Square brackets are braced because a row's closing \\ takes a following [ or * as its own.
    | {character: "{" + character + "}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def plain(cell: Cell) -> str | int | float | None:
    """A cell's value for a data file: a link's path, and Python's numbers in place of NumPy's."""
    if isinstance(cell, Link):
        return cell.href
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return int(cell) if isinstance(cell, Integral) else float(cell)
    return cell


def shown(cell: Cell) -> str:
    """A cell for the eye: on one line, with numbers at four significant figures."""
    value = cell.text if isinstance(cell, Link) else plain(cell)
    if not isinstance(value, float):
        return "" if value is None else " ".join(str(value).split())
    if math.isnan(value):
        return "n/a"
    if 999.95 <= abs(value) < 1e12:
        return f"{value:.0f}"
    short = f"{value + 0.0:.4g}"
    # Trailing zeros belong to a rounded measurement, but not to a setting such as 0.25.
    return short if float(short) == value else f"{value:#.4g}"


def address(link: Link) -> str:
    """The link as a URL that can only be relative, whatever characters the file's name holds."""
    return quote(link.href.lstrip("/"), errors="surrogateescape")


def numeric_columns(table: Table) -> list[bool]:
    """Which columns hold numbers, and so are aligned to the right."""
    return [any(isinstance(row[at], Real) for row in table.rows) for at in range(len(table.columns))]


def markdown(table: Table) -> str:
    """A pipe table, padded so that it also reads well in a terminal, without title or caption."""
    lines = [[_markdown_cell(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    layout = list(zip(widths, numeric_columns(table), strict=True))
    lines.insert(1, ["-" * (width - 1) + (":" if right else "-") for width, right in layout])
    padded = (
        [
            text.rjust(width) if right else text.ljust(width)
            for text, (width, right) in zip(line, layout, strict=True)
        ]
        for line in lines
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def markdown_section(table: Table) -> str:
    """The pipe table between its title and its caption."""
    parts = (f"## {_markdown_cell(table.title)}", markdown(table), _markdown_cell(table.caption))
    return "\n\n".join(filter(None, parts))


def latex(table: Table) -> str:
    """A `table` environment that needs no package."""
    header, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in (table.columns, *table.rows))
    alignment = "".join("r" if right else "l" for right in numeric_columns(table))
    caption = _latex_cell(f"{table.title.removesuffix('.')}. {table.caption}")
    opening = (
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
    )
    return "\n".join(
        (*opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}")
    )


def as_json(table: Table) -> str:
    """Strict JSON, which has no such numbers as NaN and infinity: they become null, "inf" and "-inf"."""
    rows = [[_json_cell(cell) for cell in row] for row in table.rows]
    record = {"title": table.title, "caption": table.caption, "columns": list(table.columns), "rows": rows}
    return json.dumps(record, ensure_ascii=False, allow_nan=False, indent=1)


def _markdown_cell(cell: Cell) -> str:
    text = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", shown(cell))
    return f"[{text}]({address(cell)})" if isinstance(cell, Link) else text


def _latex_cell(cell: Cell) -> str:
    return shown(cell).translate(_LATEX_ESCAPES)


def _json_cell(cell: Cell) -> Cell:
    value = plain(cell)
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
