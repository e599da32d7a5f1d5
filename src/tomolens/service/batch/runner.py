"""A whole batch, from its input to its tables."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tomolens.core.errors import TomolensError, require_extra
from tomolens.io.manifest import checksum
from tomolens.io.names import UNFINISHED, image_suffix
from tomolens.io.output import not_ours, replace_file, require_apart, write_atomically
from tomolens.io.results.tables import CSV_FILE
from tomolens.service.batch.dispatch import on_cluster, on_this_machine
from tomolens.service.batch.index import INDEX_FILE, write_index
from tomolens.service.batch.orders import NOT_RUN, Order, ScanStatus
from tomolens.service.batch.records import RECORDS, gather_records
from tomolens.service.batch.studies import find_studies
from tomolens.service.batch.tables import (
    MARKER,
    SCANS_FILE,
    STATUS_FILE,
    Rows,
    scan_row,
    totals,
    write_tables,
)
from tomolens.service.batch.visits import group_by_participant
from tomolens.service.jobs import describe, job_key
from tomolens.service.storage import Stored, claim_folder
from tomolens.tasks.base import FindingsJob, Job

_log = logging.getLogger(__name__)
_EARLIER_TABLES = "earlier-tables"


class _Marker(Stored):
    """`checksums` has, for each table, those that it may have: its last, and the one before a kill."""

    format_version: int = 2
    checksums: dict[str, list[str]] = {}  # noqa: RUF012 (pydantic copies it)


def run_batch(
    job: Job,
    source: Path,
    out: Path,
    scheduler: str | None = None,
    workers: int | None = None,
    timeout_minutes: float = 60,
    report: bool = True,
) -> Rows:
    """Process what is not done yet, and write the tables even if interrupted. Returns a row a scan."""
    if scheduler:
        require_extra("cluster", "dask", "distributed")
    studies = find_studies(source)
    if image_suffix(out):
        raise TomolensError(f"`out` must be a folder, but {out} is named as an image file.")
    require_apart(out, [source, *(study.path for study in studies)])
    out, description = out.absolute(), describe(job)
    # A folder for each model and settings, so that one run never replaces another's results.
    folder = out / job_key(job)
    orders = [Order(job, study, folder, report, timeout_minutes) for study in studies]
    groups = group_by_participant(orders)
    outcomes: dict[str, list[ScanStatus]] = {}
    with claim_folder(out, MARKER, (*summary_files(job), folder.name), _Marker):
        _migrate_tables(out)
        _require_unchanged(out, summary_files(job))
        (folder / RECORDS).mkdir(parents=True, exist_ok=True)
        write_atomically(folder / "settings.txt", f"{description}\n".encode())
        gather_records(folder)
        _log.info("%d studies: %s.", len(orders), description)
        try:
            with closing(
                on_cluster(groups, scheduler) if scheduler else on_this_machine(groups, workers)
            ) as run:
                for order, own in run:
                    outcomes[order.study.code] = own
                    statuses = ", ".join("done before" if one.reused else one.status for one in own)
                    _log.info("%d/%d %s: %s", len(outcomes), len(orders), own[0].study, statuses)
        finally:
            rows = [
                (order, one)
                for order in orders
                for one in outcomes.get(order.study.code) or [ScanStatus(NOT_RUN, order.study.code)]
            ]
            _write_summary(job, out, rows)
        # What killed workers left, in this run or an earlier one.
        for place in (out, folder, *folder.iterdir()):
            for unfinished in place.glob(f"{UNFINISHED}*"):
                shutil.rmtree(unfinished, ignore_errors=True)
    return rows


def summary_files(job: Job) -> list[str]:
    """What a batch writes beside its results."""
    return [STATUS_FILE, SCANS_FILE, *([CSV_FILE] if isinstance(job, FindingsJob) else []), INDEX_FILE]


def _migrate_tables(out: Path) -> None:
    """Version 1 kept no checksums, so its tables may hold a user's changes. They are moved aside."""
    if (marker := _Marker.read(out / MARKER)) and marker.format_version == 1:
        (out / _EARLIER_TABLES).mkdir(exist_ok=True)
        for name in (STATUS_FILE, CSV_FILE, INDEX_FILE):
            if (out / name).is_file() and not (out / _EARLIER_TABLES / name).exists():
                replace_file(out / name, out / _EARLIER_TABLES / name)
        _Marker().write(out / MARKER)
        _log.info("The tables of an earlier release were moved to %s.", out / _EARLIER_TABLES)


def _require_unchanged(out: Path, names: Sequence[str]) -> dict[str, list[str]]:
    """Refuse to go on if a user has changed one of these files. Returns the marker's checksums."""
    checksums = (_Marker.read(out / MARKER) or _Marker()).checksums
    for name in names:
        path = out / name
        if path.is_dir() or (
            path.exists() and path.stat().st_size and checksum(path) not in checksums.get(name, ())
        ):
            raise not_ours(path)
    return checksums


def _write_summary(job: Job, out: Path, rows: Rows) -> None:
    names, scans = summary_files(job), [scan_row(out, order, one) for order, one in rows]
    with TemporaryDirectory(prefix=UNFINISHED, dir=out) as temporary:
        staged = Path(temporary)
        write_tables(staged, scans, CSV_FILE in names)
        write_index(staged / INDEX_FILE, out, [f"{describe(job)}.", totals(rows)], scans)
        checksums = _require_unchanged(out, names)
        for name in names:
            checksums[name] = [checksum(file) for file in (staged / name, out / name) if file.exists()]
        _Marker(checksums=checksums).write(out / MARKER)
        for name in names:
            replace_file(staged / name, out / name)
