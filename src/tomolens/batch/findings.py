"""The one table of findings of a batch that searches its scans."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tomolens.batch.processing import DONE, Order, Outcome
from tomolens.core.errors import TomolensError
from tomolens.io.finding_tables import COLUMNS, CSV_FILE, Record, as_rows, read_record
from tomolens.io.tables import write_csv

_COLUMNS = ("study", "scan", *COLUMNS)


def require_free(out: Path) -> None:
    """An OUT of another task's batch is ours, but a findings.csv in it may not be."""
    path = out / CSV_FILE
    if path.exists() and not (path.is_file() and ",".join(_COLUMNS[:4]).encode() in path.read_bytes()[:64]):
        raise TomolensError(f"{path} is in the way, and is not ours to replace. Move it, or use another OUT.")


def write_findings(out: Path, rows: Sequence[tuple[Order, Outcome]]) -> list[Record | None]:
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

    write_csv(out / CSV_FILE, _COLUMNS, findings())
    return briefs
