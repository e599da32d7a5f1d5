"""One self-contained HTML file.

Pages are built with `Markup.format`, which escapes every value that is not itself markup. A template
engine would take longer to import than a one-slice report may take in all.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from markupsafe import Markup

from tomolens.report.blocks import Block, Cell, Figure, Link, Table, Text
from tomolens.report.tables import address, numeric_columns, shown
from tomolens.version import __version__

REPORT_FILE = "report.html"
_ASSETS = Path(__file__).parent / "assets"
_FOLD_ROWS = 40
_BLOCKS_BYTES = 14_000_000
_TABLE_BYTES = 3_000_000


def asset(name: str, folder: Path = _ASSETS) -> Markup:
    """One of the package's own style sheets, scripts or page fragments."""
    return Markup((folder / name).read_text(encoding="utf-8"))


def write_page(
    path: Path, title: str, body: Markup, *, style: str = "", script: str = "", data: object = None
) -> None:
    """Write a page that may fetch nothing and run only `script`, which finds `data` in `#data`."""
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src 'unsafe-inline'"
    )
    if script:
        policy += f"; script-src 'sha256-{encoded(hashlib.sha256(script.encode()).digest())}'"
    styles = asset("page.css") + Markup(style)
    text = asset("page.html").format(policy=policy, title=title, style=styles, body=body, version=__version__)
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.write(text)
        if script:
            file.write('<script type="application/json" id="data">')
            # Piece by piece, since joining megabytes of pictures would cost more than writing them.
            for piece in json.JSONEncoder(allow_nan=False, separators=(",", ":")).iterencode(data):
                file.write(piece.replace("<", "\\u003c"))
            file.write(f"</script>\n<script>{script}</script>\n")
        file.write("</body>\n</html>\n")


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode("ascii")


def sections(blocks: Iterable[Block]) -> Markup:
    """The blocks in order. A table or figure that would make the page too large points to its file."""
    parts, room = [], _BLOCKS_BYTES
    for block in blocks:
        if isinstance(block, Text):
            content = _each("<p>{}</p>", block.paragraphs)
        else:
            content = _table(block) if isinstance(block, Table) else _figure(block)
            if len(content.encode(errors="replace")) > room:
                content = _see_file("Too large for this page.", block)
            if block.caption:
                content += Markup('<p class="caption">{}</p>').format(block.caption)
        room -= len(content.encode(errors="replace"))
        parts.append(Markup("<section><h2>{}</h2>\n{}</section>").format(block.title, content))
    return Markup("\n").join(parts)


def tiles(figures: Iterable[tuple[str, str, str]]) -> Markup:
    """A row of headline figures, each a name, a value and a unit."""
    tile = Markup("<div><dt>{}</dt><dd>{} <small>{}</small></dd></div>")
    return Markup('<dl class="figures">{}</dl>').format(Markup().join(tile.format(*one) for one in figures))


def _each(template: str, values: Iterable[object]) -> Markup:
    return Markup("\n").join(Markup(template).format(value) for value in values)


def _see_file(reason: str, block: Table | Figure) -> Markup:
    name = block.name + (".csv" if isinstance(block, Table) else ".png")
    return Markup("<p>{} See {}.</p>").format(reason, _cell(Link(name, name)))


def _figure(figure: Figure) -> Markup:
    image = Markup('<img class="figure" alt="{}" src="data:image/png;base64,{}">')
    return image.format(figure.title, encoded(figure.png))


def _table(table: Table) -> Markup:
    numeric = numeric_columns(table)
    rows, size = [], 0
    for cells in table.rows:
        rows.append(_row("td", cells, numeric))
        if (size := size + len(rows[-1])) > _TABLE_BYTES:
            break
    content = Markup(
        '<div class="table" role="region" tabindex="0" aria-label="{}">'
        "<table><thead>{}</thead><tbody>\n{}</tbody></table></div>"
    ).format(table.title, _row("th", table.columns, numeric), Markup("\n").join(rows))
    if len(rows) > _FOLD_ROWS:
        # A table of links is an index, which is what its page is opened for.
        is_index = any(isinstance(cell, Link) for row in table.rows for cell in row)
        folded = Markup("<details{}><summary>{} rows</summary>{}</details>")
        content = folded.format(" open" if is_index else "", len(rows), content)
    if len(rows) < len(table.rows):
        content += _see_file(f"These are the first {len(rows)} of {len(table.rows)} rows.", table)
    return content


def _row(tag: str, cells: Sequence[Cell], numeric: Sequence[bool]) -> Markup:
    template = Markup("<{0}{1}>{2}</{0}>")
    return Markup("<tr>{}</tr>").format(
        Markup().join(
            template.format(tag, " class=number" if right else "", _cell(cell))
            for cell, right in zip(cells, numeric, strict=True)
        )
    )


def _cell(cell: Cell) -> str:
    if isinstance(cell, Link):
        return Markup('<a href="{}">{}</a>').format(address(cell), cell.text)
    return shown(cell)
