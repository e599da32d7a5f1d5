"""A batch's tables of statuses and findings, and the page that leads to its reports."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tomolens.core.errors import TomolensError
from tomolens.core.findings import CANDIDATES
from tomolens.io.results.tables import COLUMNS, CSV_FILE, Record, as_rows, read_record
from tomolens.io.tables import write_csv
from tomolens.report.blocks import Block, Cell, Link, Table, Text
from tomolens.report.page import REPORT_FILE, sections, write_page
from tomolens.service.batch.orders import DONE, NO_CT, Order, ScanStatus
from tomolens.tasks.base import FindingsJob

STATUS_FILE, INDEX_FILE = "status.csv", "index.html"
_COLUMNS = ("study", "scan", "status", "reused", "seconds", "result", "input", "reason", "notes")

Rows = Sequence[tuple[Order, ScanStatus]]


def count_failed(rows: Rows) -> int:
    return sum(outcome.status not in (DONE, NO_CT) for _, outcome in rows)


def totals(rows: Rows) -> str:
    counts = Counter("done before" if outcome.reused else outcome.status for _, outcome in rows)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common()) + "."


def write_summary(out: Path, description: str, rows: Rows) -> None:
    """Paths, and the reasons that quote them, may name patients. Only the CSV has them."""
    table: list[list[Cell]] = []
    index: list[list[Cell]] = []
    for order, one in rows:
        result = order.result(one.scan).relative_to(out).as_posix() if one.status == DONE else None
        first: list[Cell] = [order.study.code, one.scan, one.status]
        notes, reused = " ".join(one.notes), "yes" if one.reused else "no"
        table.append(
            [*first, reused, one.seconds, result, order.study.name, " ".join(one.reason.split()), notes]
        )
        has_report = result and (out / result / REPORT_FILE).is_file()
        index.append([*first, Link("Report", f"{result}/{REPORT_FILE}") if has_report else None, notes])
    about = [f"{description}.", totals(rows), f"{STATUS_FILE} gives each study's path, and why any failed."]
    columns, headings = list(_COLUMNS), ["Study", "Scan", "Status", "Report", "Notes"]
    blocks: list[Block] = [Text("Task", about)]
    if any(isinstance(order.job, FindingsJob) for order, _ in rows):
        briefs = write_findings(out, rows)
        columns += ["findings", "total_volume_mm3"]
        headings[3:3] = ["Candidates", "Volume (mm³)"]
        for brief, in_table, in_index in zip(briefs, table, index, strict=True):
            in_table += [brief["findings"], brief["total_volume_mm3"]] if brief else [None, None]
            in_index[3:3] = [brief["findings"], round(brief["total_volume_mm3"])] if brief else [None, None]
        blocks.append(_findings_text([brief for brief in briefs if brief]))
    write_csv(out / STATUS_FILE, columns, table)
    write_page(out / INDEX_FILE, "Batch", sections([*blocks, Table("status", "Scans", headings, index)]))


def _findings_text(briefs: Sequence[Record]) -> Text:
    counts = [brief["findings"] for brief in briefs]
    found = (
        f"Candidates: {sum(counts):,}, in {sum(map(bool, counts)):,} of the {len(counts):,} scans that were "
        f"searched. {CSV_FILE} has a row for each."
    )
    return Text("Findings", [found, CANDIDATES, *dict.fromkeys(brief["statement"] for brief in briefs)])


_FINDING_COLUMNS = ("study", "scan", *COLUMNS)


def require_free(out: Path) -> None:
    """An OUT of another task's batch is ours, but a findings.csv in it may not be."""
    path = out / CSV_FILE
    if path.exists() and not (
        path.is_file() and ",".join(_FINDING_COLUMNS[:4]).encode() in path.read_bytes()[:64]
    ):
        raise TomolensError(f"{path} is in the way, and is not ours to replace. Move it, or use another OUT.")


def write_findings(out: Path, rows: Sequence[tuple[Order, ScanStatus]]) -> list[Record | None]:
    """Write the table. Returns, for each row with a result, its count, total volume and statement."""
    briefs: list[Record | None] = []

    def findings() -> Iterator[Record]:
        for order, one in rows:
            result = order.result(one.scan)
            record = read_record(result) if one.status == DONE else None
            briefs.append(record and {**record, "findings": len(record["findings"]), "models": None})
            for row in as_rows(record) if record else ():
                picture = (result / row["picture"]).relative_to(out).as_posix()
                yield row | {"study": order.study.code, "scan": one.scan, "picture": picture}

    write_csv(out / CSV_FILE, _FINDING_COLUMNS, findings())
    return briefs
