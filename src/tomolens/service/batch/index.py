"""The page that lists a batch's scans, and leads to their reports."""

from collections.abc import Sequence
from pathlib import Path

from tomolens.core.columns import COLUMNS
from tomolens.core.findings import CANDIDATES
from tomolens.io.results.tables import CSV_FILE
from tomolens.report.blocks import Block, Cell, Link, Table, Text
from tomolens.report.page import REPORT_FILE, asset, sections, write_page
from tomolens.service.batch.studies import LABEL, PARTICIPANT, VISIT
from tomolens.service.batch.tables import SCANS_FILE, STATUS_FILE, ScanRow, assessment_of

INDEX_FILE = "index.html"
_FOLDER = Path(__file__).parent
# Other columns of the user's may hold anything, a patient's name included, so the page leaves them out.
_SHOWN_COLUMNS = (PARTICIPANT, VISIT, LABEL)
_HEADINGS = {
    "scan": "Scan",
    "status": "Status",
    "scan_code": "Code",
    "thickness_mm": "Thickness (mm)",
    "kernel": "Kernel",
    "findings": "Findings",
    "largest_diameter_mm": "Largest (mm)",
    "total_volume_mm3": "Volume (mm³)",
}
_DECIMALS = {"largest_diameter_mm": 1, "total_volume_mm3": None}
_UNITS = {"ml": "(ml)", "mm": "(mm)", "percent": "(%)"}
# A longer value is a sentence, such as the rule that gave a category.
_LONGEST_VALUE = 20


def write_index(path: Path, out: Path, about: Sequence[str], rows: Sequence[ScanRow]) -> None:
    """Write the page at `path`, with links that hold once it lies in `out`."""
    files = f"{SCANS_FILE} has a row for each scan, and {STATUS_FILE} gives each study's path."
    blocks: list[Block] = [Text("Task", [*about, files])]
    if records := [row.record for row in rows if row.record]:
        counts = [len(record["findings"]) for record in records]
        found = (
            f"Findings: {sum(counts):,}, in {sum(map(bool, counts)):,} of the {len(counts):,} scans that "
            f"were analysed. {CSV_FILE} has a row for each."
        )
        statements = dict.fromkeys(record["statement"] for record in records)
        blocks.append(Text("Findings", [found, CANDIDATES, *statements]))
    columns = {heading: cells for heading, cells in _columns(out, rows).items() if _says_something(cells)}
    columns["Notes"] = [" ".join([row.cells["cause"], row.cells["notes"]]).strip() for row in rows]
    blocks.append(Table("scans", "Scans", list(columns), list(zip(*columns.values(), strict=True))))
    style, script = asset("index.css", _FOLDER), asset("index.js", _FOLDER)
    write_page(path, "Batch", sections(blocks), style=style, script=script)


def _columns(out: Path, rows: Sequence[ScanRow]) -> dict[str, list[Cell]]:
    def cells(key: str) -> list[Cell]:
        values = [row.cells.get(key) for row in rows]
        return [round(one, _DECIMALS.get(key, 2)) if isinstance(one, float) else one for one in values]

    columns: dict[str, list[Cell]] = {"Study": cells("study")}
    columns |= {key.capitalize(): [row.study.columns.get(key) for row in rows] for key in _SHOWN_COLUMNS}
    columns |= {heading: cells(key) for key, heading in _HEADINGS.items()}
    for key in dict.fromkeys(key for row in rows for key in assessment_of(row.record)):
        if all(len(str(cell)) <= _LONGEST_VALUE for cell in cells(key)):
            columns[_heading(key)] = cells(key)
    return columns | {"Review": cells("review"), "Report": [_report(out, row) for row in rows]}


def _says_something(cells: Sequence[Cell]) -> bool:
    return any(cell not in (None, "") for cell in cells)


def _heading(key: str) -> str:
    known = next((column.heading for column in COLUMNS if column.key == key), "")
    return known or " ".join(_UNITS.get(word, word) for word in key.split("_")).capitalize()


def _report(out: Path, row: ScanRow) -> Link | None:
    href = f"{row.cells.get('result')}/{REPORT_FILE}"
    return Link("Report", href) if "result" in row.cells and (out / href).is_file() else None
