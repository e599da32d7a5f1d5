"""A batch's tables: of statuses, of scans and of findings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tomolens.io.results.tables import COLUMNS, CSV_FILE, as_rows, read_record
from tomolens.io.tables import read_csv, write_csv
from tomolens.service.batch.orders import DONE, NO_CT, Order, ScanStatus
from tomolens.service.batch.records import ScanFacts
from tomolens.service.batch.revisions import folder_to_review, review_state
from tomolens.service.batch.studies import LABEL, Study

MARKER, STATUS_FILE, SCANS_FILE = "batch.json", "status.csv", "scans.csv"
_STATUS_COLUMNS = ("study", "scan", "status", "reused", "seconds", "result", "input", "reason", "notes")
_TOTAL_COLUMNS = ("findings", "total_volume_mm3")
# The statement of a model's accuracy is the same in every row, so the index gives it once.
_FINDING_COLUMNS = tuple(column for column in COLUMNS if column != "statement")
_CARRIED_AFTER = _FINDING_COLUMNS.index("picture") + 1
_CLASH_PREFIX = "input_"

Rows = Sequence[tuple[Order, ScanStatus]]
Cells = dict[str, Any]


class ScanRow(NamedTuple):
    """All that is said of one scan.

    Attributes:
        cells: By column, for the tables of statuses and of scans.
        record: Its findings.json, if it has one.
    """

    study: Study
    cells: Cells
    record: Cells | None


def count_failed(rows: Rows) -> int:
    return sum(one.status not in (DONE, NO_CT) for _, one in rows)


def totals(rows: Rows) -> str:
    counts = Counter("done before" if one.reused else one.status for _, one in rows)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common()) + "."


def scan_row(out: Path, order: Order, one: ScanStatus) -> ScanRow:
    cells: Cells = {
        "study": one.study,
        "scan": one.scan,
        "status": one.status,
        "reused": "yes" if one.reused else "no",
        "input": order.study.name,
        "path": order.study.path,
        "reason": " ".join(one.reason.split()),
        "cause": one.cause,
        "notes": " ".join(one.notes),
    }
    if one.stored:
        cells |= one.stored.facts.model_dump() | {"seconds": one.stored.seconds}
    if one.result is None:
        return ScanRow(order.study, cells, None)
    cells["result"] = one.result.relative_to(out).as_posix()
    if record := read_record(one.result):
        findings = record["findings"]
        cells |= {
            **assessment_of(record),
            "findings": len(findings),
            "total_volume_mm3": record["total_volume_mm3"],
            "largest_diameter_mm": max((finding["diameter_mm"] for finding in findings), default=None),
            "days_since_prior": record.get("days"),
            "review": review_state(one.result),
        }
        # Thousands of scans are held at once, and these are most of a record.
        record |= {"models": None, "uncounted": None}
    return ScanRow(order.study, cells, record)


def assessment_of(record: Mapping[str, Any] | None) -> Cells:
    """What the task says of the scan as a whole, such as its category or burden."""
    assessment = record.get("assessment", {}) if record else {}
    return {
        key: ("yes" if value else "no") if isinstance(value, bool) else value
        for key, value in assessment.items()
        if not isinstance(value, dict | list)
    }


def write_tables(folder: Path, rows: Sequence[ScanRow], has_findings: bool) -> None:
    """Paths, and the reasons that quote them, may name patients. Only the table of statuses has them."""
    sums = _TOTAL_COLUMNS if has_findings else ()
    assessed = dict.fromkeys(key for row in rows for key in assessment_of(row.record))
    measures = (*sums, "largest_diameter_mm", *assessed, "days_since_prior", "review") if has_findings else ()
    scan_columns = ("status", *ScanFacts.model_fields, *measures, "result", "cause", "notes")
    ours = {*_STATUS_COLUMNS, "path", *scan_columns, *_FINDING_COLUMNS}
    carried = _carried_names(rows[0].study.columns, ours)

    def write(name: str, columns: Iterable[str], cells: Iterable[tuple[Study, Cells]]) -> None:
        lines = ({carried[key]: text for key, text in study.columns.items()} | own for study, own in cells)
        write_csv(folder / name, list(columns), lines)

    scans = [(row.study, row.cells) for row in rows]
    write(STATUS_FILE, (*_STATUS_COLUMNS, "cause", "path", *carried.values(), *sums), scans)
    write(SCANS_FILE, ("study", "scan", *carried.values(), *scan_columns), scans)
    if has_findings:
        first, rest = _FINDING_COLUMNS[:_CARRIED_AFTER], _FINDING_COLUMNS[_CARRIED_AFTER:]
        lesions = ((row.study, lesion) for row in rows for lesion in _lesions(row))
        write(CSV_FILE, ("study", "scan", *first, *carried.values(), *rest), lesions)


def _carried_names(given: Iterable[str], ours: set[str]) -> dict[str, str]:
    """A name for each of the user's columns that no table has for anything else, so that they join."""
    names: dict[str, str] = {}
    for key in given:
        name = key
        while name in ours or name in names.values():
            name = f"{_CLASH_PREFIX}{name}"
        names[key] = name
    return names


def _lesions(row: ScanRow) -> Iterator[Cells]:
    """A scan's findings, and then those of the visit before that it lacks."""
    if row.record is None:
        return
    scan = {key: row.cells[key] for key in ("study", "scan", "scan_code")}
    for finding in as_rows(row.record):
        yield finding | scan | {"picture": f"{row.cells['result']}/{finding['picture']}"}
    for missing in (*row.record.get("gone", ()), *row.record.get("not_covered", ())):
        change = {"kind": row.record["kind"], "change_status": missing["status"], "days": row.record["days"]}
        yield missing | change | scan


class WorklistItem(NamedTuple):
    """One scan of a batch, for a reader.

    Attributes:
        study: Its code.
        label: The user's own, from the column of that name. Perhaps empty.
        cause: Why it failed, with no file's name in it.
        result: The folder to review, which is the one that holds a review if any does.
        source: The study's input, which may name a patient. None if 0.2.0 wrote the batch.
    """

    study: str
    label: str
    scan: int | None
    status: str
    cause: str
    result: Path | None
    source: Path | None


def read_worklist(out: Path) -> list[WorklistItem] | None:
    """The scans of the latest run into `out`; None if that is no batch's folder."""
    if not ((out / MARKER).is_file() and (out / STATUS_FILE).is_file()):
        return None
    items = []
    for row in read_csv(out / STATUS_FILE, ("study", "scan", "status", "result")):
        result = (out / row["result"]).resolve()
        item = WorklistItem(
            study=row["study"],
            label=row.get(f"{_CLASH_PREFIX}{LABEL}", ""),
            scan=int(row.number("scan")) if row["scan"] else None,
            status=row["status"],
            cause=row.get("cause", ""),
            result=folder_to_review(result) if out.resolve() in result.parents else None,
            source=Path(row["path"]) if row.get("path") else None,
        )
        items.append(item)
    return items
