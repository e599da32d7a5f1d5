"""A folder of results: each table and figure as files, and one page with them all."""

from collections.abc import Sequence
from pathlib import Path

from tomolens.io.tables import write_csv
from tomolens.report.blocks import CONCLUSION, Block, Cell, Drawing, Figure, Link, Table, Text
from tomolens.report.page import REPORT_FILE, sections, write_page
from tomolens.report.tables import as_json, latex, markdown_section, plain

_TABLE_FORMS = {"json": as_json, "md": markdown_section, "tex": latex}


def write_results(folder: Path, title: str, blocks: Sequence[Block]) -> None:
    """Write report.html, and the files that it links.

    Each table becomes NAME.csv, .json, .md and .tex, and each figure NAME.png and, if it is a plot, NAME.svg.
    A plot of single points is left out.
    """
    folder.mkdir(parents=True, exist_ok=True)
    shown = [block for block in blocks if not _is_single_point(block)]
    shown.sort(key=lambda block: not (isinstance(block, Text) and block.title == CONCLUSION))
    files: list[list[Cell]] = []
    for block in shown:
        if isinstance(block, Figure | Table):
            names = _write_figure(folder, block) if isinstance(block, Figure) else _write_table(folder, block)
            files.append([block.title, *(Link(name, name) for name in names)])
    width = 2 + len(_TABLE_FORMS)
    rows = [row + [None] * (width - len(row)) for row in files]
    index = [Table("files", "Files", ["Table or figure", "Files", *[""] * (width - 2)], rows)] if rows else []
    write_page(folder / REPORT_FILE, title, sections([*shown, *index]))


def _is_single_point(block: Block) -> bool:
    return isinstance(block, Figure) and isinstance(block.png, Drawing) and block.png.is_single_point


def _write_figure(folder: Path, figure: Figure) -> list[str]:
    forms = {f"{figure.name}.png": figure.png}
    if isinstance(figure.png, Drawing):
        forms[f"{figure.name}.svg"] = figure.png.svg()
    for name, content in forms.items():
        (folder / name).write_bytes(content)
    return list(forms)


def _write_table(folder: Path, table: Table) -> list[str]:
    write_csv(folder / f"{table.name}.csv", table.columns, [[*map(plain, row)] for row in table.rows])
    for suffix, render in _TABLE_FORMS.items():
        (folder / f"{table.name}.{suffix}").write_text(
            render(table) + "\n", encoding="utf-8", errors="replace"
        )
    return [f"{table.name}.{suffix}" for suffix in ("csv", *_TABLE_FORMS)]
