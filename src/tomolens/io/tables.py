"""CSV files that people open in, and save from, spreadsheets."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike

from tomolens.core.errors import TomolensError
from tomolens.io.names import expanded
from tomolens.io.output import write_atomically

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class Row(dict[str, str]):
    """A row's cells by column. `line` is its line in the file, for messages."""

    line: int = 0


def write_csv(
    path: str | PathLike[str], columns: Sequence[str], rows: Iterable[Mapping[str, object] | Sequence[object]]
) -> None:
    """Write rows, each a mapping by column or a sequence. None and absent keys are empty cells."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    for row in rows:
        writer.writerow(map(_cell, [row.get(name) for name in columns] if isinstance(row, Mapping) else row))
    content = text.getvalue()
    # Excel needs the byte-order mark to see UTF-8; plain ASCII is kinder to scripts without it.
    write_atomically(path, content.encode("utf-8" if content.isascii() else "utf-8-sig", "backslashreplace"))


def _cell(value: object) -> object:
    if isinstance(value, PathLike):
        value = str(value)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def read_csv(path: str | PathLike[str], required: Sequence[str] = ()) -> list[Row]:
    """The rows of a comma-, semicolon- or tab-separated UTF-8 file, gzipped or not, each a `Row`.

    Column names come back in lower case with underscores for spaces, except that those in `required`
    keep the caller's spelling. Cells are stripped, and blank rows dropped.
    """
    try:
        with (gzip.open if str(path).endswith(".gz") else open)(
            expanded(path), "rt", encoding="utf-8-sig"
        ) as file:
            content = file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TomolensError(f"{path} is truncated or corrupt.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise TomolensError(f'{path}, line {line}: not UTF-8 text. Save it as "CSV UTF-8".') from error
    except FileNotFoundError as error:
        raise TomolensError(f"{path} does not exist.") from error
    first = next((line for line in content.split("\n") if line.strip()), "")
    reader = csv.reader(
        io.StringIO(content), delimiter=max(",;\t", key=first.count), skipinitialspace=True, strict=True
    )
    try:
        lines = [(reader.line_num, [_text(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise TomolensError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from error
    lines = [(number, cells) for number, cells in lines if any(cells)]
    if not lines:
        raise TomolensError(f"{path} is empty.")
    columns = _columns(f"{path}, line {lines[0][0]}", lines[0][1], required)
    rows: list[Row] = []
    for number, cells in lines[1:]:
        if any(cells[len(columns) :]):
            raise TomolensError(
                f"{path}, line {number}: {len(cells)} cells under {len(columns)} columns. "
                "Is there a decimal comma, or a comma in unquoted text?"
            )
        row = Row(
            (name, cell) for name, cell in zip(columns, cells + [""] * len(columns), strict=False) if name
        )
        row.line = number
        rows.append(row)
    return rows


def _text(cell: str) -> str:
    """Undo `_cell`."""
    return (cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell).strip()


def _plain(name: str) -> str:
    return "_".join(name.lower().split())


def _columns(where: str, cells: list[str], required: Sequence[str]) -> list[str]:
    spelling = {_plain(name): name for name in required}
    columns = [spelling.get(_plain(cell), _plain(cell)) for cell in cells]
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise TomolensError(f"{where}: the column {repeated[0]} appears twice.")
    if missing := [name for name in required if name not in columns]:
        raise TomolensError(
            f"{where}: no column named {', '.join(missing)}. It has: {', '.join(filter(None, columns))}."
        )
    return columns
