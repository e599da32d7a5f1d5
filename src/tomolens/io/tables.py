"""CSV files that people open in, and save from, spreadsheets."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike

from tomolens.core.errors import TomolensError
from tomolens.io.limits import MAX_TABLE_CHARACTERS
from tomolens.io.names import expand_path
from tomolens.io.output import write_atomically

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}\b)|\b0,")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_MOST_TITLE_LINES = 20


class Row(dict[str, str]):
    """A row's cells by column. `file` and `line` say where it is, for messages."""

    file: str = ""
    line: int = 0

    def refusal(self, problem: str) -> TomolensError:
        return TomolensError(f"{self.file}, line {self.line}: {problem}")

    def number(self, column: str, positive: bool = False) -> float:
        try:
            value = float(self[column].replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not (0 if positive else -math.inf) < value < math.inf:
            wanted = "a positive number such as 1.25" if positive else "a number such as -12.5"
            raise self.refusal(f"{column} is '{self[column]}', not {wanted}.")
        return value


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


def read_csv(
    path: str | PathLike[str],
    required: Sequence[str] = (),
    numeric: Sequence[str] = (),
    any_of: Sequence[str] = (),
) -> list[Row]:
    """The rows of a comma-, semicolon- or tab-separated UTF-8 file, gzipped or not, each a `Row`.

    Column names come back in lower case with underscores for spaces, except that those in `required`
    keep the caller's spelling. Cells are stripped, and blank rows and titles above the header dropped.

    Args:
        numeric: More required columns. Their commas become decimal points if none of them has a point,
            and some comma cannot mark thousands.
        any_of: Names of which the header must hold at least one.
    """
    required = (*required, *numeric)
    lines = _lines(path, required, any_of)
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
        row.file, row.line = expand_path(path).name, number
        rows.append(row)
    if len(rows) > 1 and _TOTAL.fullmatch(lines[-1][1][0]):
        raise rows[-1].refusal("this looks like a row of totals, which would be taken for data. Remove it.")
    numbers = " ".join(row[column] for row in rows for column in numeric)
    if "." not in numbers and _DECIMAL_COMMA.search(numbers):
        for row in rows:
            row.update({column: row[column].replace(",", ".") for column in numeric})
    return rows


def _lines(
    path: str | PathLike[str], required: Sequence[str], any_of: Sequence[str]
) -> list[tuple[int, list[str]]]:
    """The line number and cells of the header, and of each later row that is not blank."""
    content = _content(path)
    top = content.split("\n", _MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    filled = [
        number for number, line in enumerate(top) if line.strip(" ,;\t") and not line.startswith("sep=")
    ]
    names = {number: set(map(_plain, re.split(r"[,;\t\"]", top[number]))) for number in filled}
    headers = [number for number in filled if not any_of or names[number] & set(map(_plain, any_of))]
    if filled and not headers:
        # Its first line is not quoted: with no header it is data, which may name a patient.
        raise TomolensError(f"{path} needs a header with a column named {any_of[0]}.")
    whole = (number for number in headers if set(map(_plain, required)) <= names[number])
    start = next(whole, min(headers, default=0))
    reader = csv.reader(
        io.StringIO(content), delimiter=max(",;\t", key=top[start].count), skipinitialspace=True, strict=True
    )
    try:
        lines = [(reader.line_num, [_text(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise TomolensError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from error
    # A title is one cell. More may be a row that was sorted above its header, which must not be lost.
    if above := [number for number, cells in lines[:start] if number <= start and sum(map(bool, cells)) > 1]:
        raise TomolensError(f"{path}, line {above[0]}: this row lies above the header, on line {start + 1}.")
    return [(number, cells) for number, cells in lines if number > start and any(cells)]


def _content(path: str | PathLike[str]) -> str:
    try:
        with (gzip.open if str(path).endswith(".gz") else open)(
            expand_path(path), "rt", encoding="utf-8-sig"
        ) as file:
            content = file.read(MAX_TABLE_CHARACTERS + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TomolensError(f"{path} is truncated or corrupt.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise TomolensError(f'{path}, line {line}: not UTF-8 text. Save it as "CSV UTF-8".') from error
    except FileNotFoundError as error:
        raise TomolensError(f"{path} does not exist.") from error
    if len(content) > MAX_TABLE_CHARACTERS:
        raise TomolensError(
            f"{path} holds more than {MAX_TABLE_CHARACTERS / 1e6:g} MB of text, which is the limit."
        )
    return content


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
