"""One study, from its files to its results and their record. This runs in a worker process."""

import hashlib
import time
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from tomolens.core.errors import TomolensError
from tomolens.core.settings import Settings
from tomolens.io.entries import Entry, list_entries
from tomolens.io.listing import ListedScan
from tomolens.io.names import MASK_FILE
from tomolens.io.output import staged_output
from tomolens.io.results.tables import read_record
from tomolens.io.survey import Survey, survey
from tomolens.report.page import REPORT_FILE
from tomolens.service.batch.studies import Study
from tomolens.service.jobs import job_key
from tomolens.service.storage import Stored
from tomolens.service.worker import reason_for
from tomolens.tasks.base import FindingsJob, Job

DONE, NO_CT, FAILED, TIMED_OUT, CRASHED, NOT_RUN = (
    "done",
    "no CT",
    "failed",
    "timed out",
    "crashed",
    "not run",
)
RECORDS = "records"
# How the reader's reasons begin for a sound file of another kind, such as "a localizer".
_OTHER_KINDS = ("a ", "not CT", "not a CT")
_NO_IMAGE = "not DICOM or"


class ScanStatus(Settings):
    """What became of one scan, or of a study in which none was reached.

    Attributes:
        scan: Its number in `tomolens info`.
        reason: May quote file names, and so name a patient. The notes never do.
        size: The bytes in its result, by which a missing or cut-off file is noticed.
        reused: Whether an earlier run did the work.
    """

    status: str
    scan: int | None = None
    reason: str = ""
    notes: tuple[str, ...] = ()
    seconds: float | None = None
    size: int = 0
    reused: bool = False


class Record(Stored):
    """A study's finished scans. `stamp` changes when its files do."""

    stamp: str
    done: tuple[ScanStatus, ...] = ()
    complete: bool = False


@dataclass(frozen=True)
class Order:
    """All that a worker is told. `folder` is named by the job's key, and holds every study's results."""

    job: Job
    study: Study
    folder: Path
    report: bool = True
    timeout_minutes: float = 60

    def result(self, scan: int | None) -> Path:
        return self.folder / f"{self.study.code}-{scan}"


def process(order: Order) -> list[ScanStatus]:
    """Process each scan that is not done yet."""
    if job_key(order.job) != order.folder.name:
        raise TomolensError("This worker's model is not the one with which the batch began.")
    if not order.folder.is_dir():
        raise TomolensError("This worker cannot see OUT. Every machine needs it under the same path.")
    path, stamp = order.folder / RECORDS / f"{order.study.code}.json", _stamp(order.study.path)
    record = Record.read(path)
    if record is None or record.stamp != stamp:
        record = Record(stamp=stamp)
    done = {
        one.scan: one.model_copy(update={"reused": True}) for one in record.done if _is_intact(order, one)
    }
    if record.complete and len(done) == len(record.done):
        return sorted(done.values(), key=lambda one: one.scan or 0)
    found = survey(order.study.path)
    if not found.scans:
        return [
            ScanStatus(status=NO_CT if _is_other(order.study, found) else FAILED, reason=found.why_empty())
        ]
    scans = [scan for scan in found.scans if order.study.series in (None, str(scan.number), scan.uid)]
    if not scans:
        raise TomolensError(f"It has no scan {order.study.series}. `tomolens info` lists its scans.")
    outcomes = []
    for scan in scans:
        outcomes.append(done.get(scan.number) or _processed(order, scan))
        if outcomes[-1].status == DONE:
            done[scan.number] = outcomes[-1]
            Record(stamp=stamp, done=tuple(done.values()), complete=len(done) == len(scans)).write(path)
    return outcomes


def _processed(order: Order, found: ListedScan) -> ScanStatus:
    start, out = time.perf_counter(), order.result(found.number)
    try:
        with staged_output(out, True, [order.study.path]) as staged:
            notes = order.job.write(found.open(), staged, order.report).notes
            size = _size(staged)
    except Exception as error:
        return ScanStatus(status=FAILED, scan=found.number, reason=reason_for(error))
    seconds = round(time.perf_counter() - start, 3)
    return ScanStatus(status=DONE, scan=found.number, notes=notes, seconds=seconds, size=size)


def _is_other(study: Study, found: Survey) -> bool:
    """A tree's localizers and dose reports have folders of their own, which are no failures."""
    files = [file for file in found.skipped if not file.reason.startswith(_NO_IMAGE)]
    return (
        bool(files)
        and not study.listed
        and all(f.reason.startswith(_OTHER_KINDS) and not f.damaged for f in files)
    )


def _is_intact(order: Order, outcome: ScanStatus) -> bool:
    result = order.result(outcome.scan)
    if isinstance(order.job, FindingsJob) and not (read_record(result) and (result / MASK_FILE).is_file()):
        return False
    return _size(result) >= outcome.size and (not order.report or (result / REPORT_FILE).is_file())


def _size(folder: Path) -> int:
    """Without the mask, which people correct in place."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file() and path.name != MASK_FILE)
    return sum(path.stat().st_size for path in files)


def _stamp(path: Path) -> str:
    """From the files' names, sizes and times, since reading them would take as long as some tasks."""
    entries = [entry for entry in list_entries(path) if isinstance(entry, Entry)]
    files = {entry.archive.path if entry.archive else Path(entry.location) for entry in entries}
    if path.suffix.lower() in (".mhd", ".nhdr"):
        files.update(path.parent.glob(f"{escape(path.stem)}.*"))
    facts = sorted((file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
