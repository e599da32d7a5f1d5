"""A folder of results: each table and figure as files, and one page with them all."""

from collections.abc import Sequence
from pathlib import Path

from tomolens.io.tables import write_csv
from tomolens.report.blocks import Block, Figure, Table
from tomolens.report.page import REPORT_FILE, sections, write_page
from tomolens.report.tables import as_json, latex, markdown_section, plain


def write_results(folder: Path, title: str, blocks: Sequence[Block]) -> None:
    """Write NAME.csv, .json, .md and .tex for each table, NAME.png for each figure, and report.html."""
    folder.mkdir(parents=True, exist_ok=True)
    for block in blocks:
        if isinstance(block, Figure):
            (folder / f"{block.name}.png").write_bytes(block.png)
        elif isinstance(block, Table):
            rows = [[plain(cell) for cell in row] for row in block.rows]
            write_csv(folder / f"{block.name}.csv", block.columns, rows)
            for suffix, render in (("json", as_json), ("md", markdown_section), ("tex", latex)):
                (folder / f"{block.name}.{suffix}").write_text(
                    render(block) + "\n", encoding="utf-8", errors="replace"
                )
    write_page(folder / REPORT_FILE, title, sections(blocks))
