"""One self-contained HTML file.

Pages are built with `Markup.format`, which escapes every value that is not itself markup. A template
engine would take longer to import than a one-slice report may take in all.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from tomolens.report.blocks import Block, Cell, Figure, Link, Table, Text
from tomolens.report.tables import address, numeric_columns, shown
from tomolens.version import __version__

REPORT_FILE = "report.html"
ASSETS = Path(__file__).parent / "assets"
_IMPORT = re.compile(r'^import {[^}]*} from "([^"]+)";\n', re.MULTILINE)
# A table with more columns than the first becomes cards on a phone; with more than the second, in print too.
_SEVERAL_COLUMNS, _MANY_COLUMNS = 3, 9
_FOLD_ROWS = 40
_BLOCKS_BYTES = 14_000_000
_TABLE_BYTES = 3_000_000


def asset(name: str, folder: Path = ASSETS) -> Markup:
    """One of the package's own style sheets, scripts or page fragments."""
    return Markup((folder / name).read_text(encoding="utf-8"))


def script_of(module: Path) -> str:
    """A JavaScript module after those that it imports, as one script, since a page is one file.

    They then share one scope, so no two of them may declare the same name at the top level.
    """
    texts: dict[Path, str] = {}

    def include(path: Path) -> None:
        if path not in texts:
            text = path.read_text(encoding="utf-8")
            for name in _IMPORT.findall(text):
                include((path.parent / name).resolve())
            texts[path] = re.sub(r"^export ", "", _IMPORT.sub("", text), flags=re.MULTILINE)

    include(module)
    return "".join(texts.values())


def page_parts(
    title: str,
    body: Markup,
    *,
    subject: str = "",
    style: str = "",
    script: str = "",
    data: object = None,
    served: bool = False,
) -> Iterator[str]:
    """The text of a page that runs nothing but `script`, which finds `data` in `#data`.

    Args:
        subject: Which scan the page is about: see `subject_of`.
        served: Whether it may ask its own server for more. Otherwise it can fetch nothing.
    """
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src 'unsafe-inline'"
    )
    if script:
        policy += f"; script-src 'sha256-{encode(hashlib.sha256(script.encode()).digest())}'"
    if served:
        policy += "; connect-src 'self'"
    yield asset("page.html").format(
        policy=policy,
        title=title,
        subject=subject,
        tab=" · ".join(filter(None, (subject, title))),
        style=asset("page.css") + Markup(style),
        body=body,
        version=__version__,
    )
    if script:
        yield '<script type="application/json" id="data">'
        # Piece by piece, since joining megabytes of pictures would cost more than writing them.
        for piece in json.JSONEncoder(allow_nan=False, separators=(",", ":")).iterencode(data):
            yield piece.replace("<", "\\u003c")
        yield f'</script>\n<script type="module">{script}</script>\n'
    yield "</body>\n</html>\n"


def write_page(path: Path, title: str, body: Markup, **details: Any) -> None:
    """Write `page_parts` to a file."""
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(page_parts(title, body, **details))


def subject_of(scan_code: str, label: str = "") -> str:
    """How a page names its scan: by the user's own label, if any, and the code that the tables have too."""
    return f"{label} · scan {scan_code}" if label else f"Scan {scan_code}"


def limits_list(lines: Iterable[str]) -> Markup:
    """What a reader must know before trusting the page, for its top."""
    items = _each("<li>{}</li>", dict.fromkeys(filter(None, lines)))
    return items and Markup('<ul class="limits" aria-label="Limits">{}</ul>').format(items)


def encode(content: bytes) -> str:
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
    return image.format(figure.title, encode(figure.png))


def _table(table: Table) -> Markup:
    numeric = numeric_columns(table)
    rows, size = [], 0
    for cells in table.rows:
        rows.append(table_row(table.columns, cells, numeric))
        if (size := size + len(rows[-1])) > _TABLE_BYTES:
            break
    head = Markup().join(
        Markup("<th{}>{}</th>").format(alignment_class(right), heading)
        for heading, right in zip(table.columns, numeric, strict=True)
    )
    content = Markup(
        '<div class="{}" role="region" tabindex="0" aria-label="{}">'
        "<table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>"
    ).format(table_class(len(numeric)), table.title, head, Markup("\n").join(rows))
    if len(rows) > _FOLD_ROWS:
        # A table of links is an index, which is what its page is opened for.
        is_index = any(isinstance(cell, Link) for row in table.rows for cell in row)
        folded = Markup("<details{}><summary>{} rows</summary>{}</details>")
        content = folded.format(" open" if is_index else "", len(rows), content)
    if len(rows) < len(table.rows):
        content += _see_file(f"These are the first {len(rows)} of {len(table.rows)} rows.", table)
    return content


def table_class(columns: int) -> str:
    """For the element round a table."""
    return "table" + " several" * (columns > _SEVERAL_COLUMNS) + " many" * (columns > _MANY_COLUMNS)


def alignment_class(is_number: bool) -> str:
    return " class=number" if is_number else ""


def table_row(headings: Sequence[str], cells: Sequence[Cell], numeric: Sequence[bool]) -> Markup:
    """Each cell has its heading too, for where the row is shown as a card."""
    template = Markup('<td data-heading="{}"{}>{}</td>')
    return Markup("<tr>{}</tr>").format(
        Markup().join(
            template.format(heading, alignment_class(right), _cell(cell))
            for heading, cell, right in zip(headings, cells, numeric, strict=True)
        )
    )


def _cell(cell: Cell) -> str:
    if isinstance(cell, Link):
        return Markup('<a href="{}">{}</a>').format(address(cell), cell.text)
    return cell if isinstance(cell, Markup) else shown(cell)
