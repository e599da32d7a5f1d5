"""One study, from its files to its results and their record. This runs in a worker process."""

import time
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from tomolens.core.errors import TomolensError, several
from tomolens.io.entries import SkipKind
from tomolens.io.listing import ListedScan
from tomolens.io.manifest import Manifest
from tomolens.io.output import staged_output
from tomolens.io.scan_code import content_digest
from tomolens.io.survey import Survey, survey
from tomolens.report.page import REPORT_FILE
from tomolens.service.batch.records import (
    Record,
    StoredResult,
    describe_result,
    earlier_results,
    file_stamp,
    migrate_record,
    record_path,
)
from tomolens.service.batch.studies import LABEL, Study, without_names
from tomolens.service.jobs import job_key
from tomolens.service.worker import reason_for
from tomolens.tasks.base import Job

DONE = "done"
NO_CT = "no CT"
FAILED = "failed"
TIMED_OUT = "timed out"
CRASHED = "crashed"
NOT_RUN = "not run"


@dataclass(frozen=True)
class ScanStatus:
    """What became of one scan, or of a study in which none was reached.

    Attributes:
        study: The study's code.
        scan: Its number in `tomolens info`.
        reason: May quote file names, and so name a patient. `cause` is the same without them.
        stored: What the task made of it.
        result: The folder that the tables describe: the stored result's, or its latest revision.
        reused: Whether an earlier run did the work.
    """

    status: str
    study: str
    scan: int | None = None
    reason: str = ""
    cause: str = ""
    stored: StoredResult | None = None
    result: Path | None = None
    notes: tuple[str, ...] = ()
    reused: bool = False


@dataclass(frozen=True)
class Order:
    """All that a worker is told. `folder` is named by the job's key, and holds every study's results."""

    job: Job
    study: Study
    folder: Path
    report: bool = True
    timeout_minutes: float = 60

    def label(self, code: str) -> str:
        """What a report calls the study, so that it can be found in the tables."""
        return " ".join(filter(None, (self.study.columns.get(LABEL), code)))

    def failure(self, reason: str, status: str = FAILED) -> ScanStatus:
        return ScanStatus(status, self.study.code, reason=reason, cause=without_names(reason, self.study))


def process(order: Order) -> list[ScanStatus]:
    """Process each scan that is not done yet."""
    try:
        return _process_study(order)
    except Exception as error:
        return [order.failure(reason_for(error))]


def _process_study(order: Order) -> list[ScanStatus]:
    if job_key(order.job) != order.folder.name:
        raise TomolensError("This worker's model is not the one with which the batch began.")
    if not order.folder.is_dir():
        raise TomolensError("This worker cannot see the batch's folder. Every machine needs the same path.")
    study, path = order.study, record_path(order.folder, order.study.code)
    record, stamp = Record.read(path) or Record(), file_stamp(study.path)
    if stamp and stamp == record.stamp and record.scans:
        reused = [_reuse(order, record.results[content], number) for number, content in record.scans.items()]
        if all(reused):
            return list(filter(None, reused))
    found = survey(study.path)
    if not found.scans:
        return [order.failure(found.why_empty(), NO_CT if _holds_other_objects(study, found) else FAILED)]
    scans = [scan for scan in found.scans if study.series in (None, str(scan.number), scan.uid)]
    if not scans:
        raise TomolensError(f"It has no scan {study.series}. `tomolens info` lists its scans.")
    if record.format_version == 1:
        sound = {one.number: one.scan for one in scans if not one.problem}
        record = migrate_record(record, study.code, study.path, sound)
    return _process_scans(order, scans, dict(record.results), stamp)


def _process_scans(
    order: Order, scans: list[ListedScan], results: dict[str, StoredResult], stamp: str
) -> list[ScanStatus]:
    """`results` are those in the study's record, and gain each new one."""
    contents = {one.number: content_digest(one.scan) for one in scans if not one.problem}
    if unknown := set(contents.values()) - results.keys():
        results |= {key: one for key, one in earlier_results(order.folder).items() if key in unknown}
    code = _study_code(order, list(contents.values()), results)
    statuses = []
    for one in scans:
        try:
            one.open()
            stored = results.get(contents[one.number])
            status = stored and _reuse(order, stored, one.number)
            statuses.append(status or _process_scan(order, one, contents[one.number], code, results))
        except Exception as error:
            statuses.append(replace(order.failure(reason_for(error)), study=code, scan=one.number))
    is_complete = all(one.status == DONE for one in statuses)
    record = Record(results=results, stamp=stamp, scans=contents if is_complete else {})
    record.write(record_path(order.folder, order.study.code))
    return statuses


def _study_code(order: Order, contents: list[str], results: dict[str, StoredResult]) -> str:
    """That of its scans' earlier results; or its name's, unless other scans had that name before."""
    if known := [results[content].study for content in contents if content in results]:
        return known[0]
    if any(order.folder.glob(f"{order.study.code}-*")):
        return replace(order.study, name=" ".join([order.study.name, *contents])).code
    return order.study.code


def _process_scan(
    order: Order, found: ListedScan, content: str, code: str, results: dict[str, StoredResult]
) -> ScanStatus:
    start, scan = time.perf_counter(), found.open()
    if stored := results.get(content):
        code, name = stored.study, stored.folder
    else:
        # A scan that joins its study later may find its number taken.
        names, taken = (f"{code}-{n}" for n in count(found.number)), {one.folder for one in results.values()}
        name = next(name for name in names if name not in taken and not (order.folder / name).exists())
    with staged_output(order.folder / name, True, [order.study.path]) as staged:
        notes = order.job.write(scan, staged, order.report, order.label(code)).notes
        seconds = round(time.perf_counter() - start, 3)
        results[content] = describe_result(scan, content, code, name, notes=notes, seconds=seconds)
        # Recorded first, so that no kill can leave a result that nothing leads to.
        Record(results=results).write(record_path(order.folder, order.study.code))
    return ScanStatus(
        DONE, code, found.number, stored=results[content], result=order.folder / name, notes=notes
    )


def _reuse(order: Order, stored: StoredResult, number: int) -> ScanStatus | None:
    """None if the result must be made again. One that holds somebody's changes never is."""
    result, notes = order.folder / stored.folder, stored.notes
    manifest = Manifest.read(result)
    missing = missing_files(manifest, order.report)
    if missing or not manifest.files:
        if not any(manifest.is_edited(name) for name in manifest.files - missing):
            return None
        notes += (f"The result lacks {several(len(missing), 'file')}, but is kept, as others were changed.",)
    return ScanStatus(DONE, stored.study, number, stored=stored, result=result, notes=notes, reused=True)


def missing_files(manifest: Manifest, report: bool) -> set[str]:
    """Those of a result that are gone, or that a power cut has left empty."""
    wanted = manifest.files | ({REPORT_FILE} if report else set())
    files = {name: manifest.folder / name for name in wanted}
    return {
        name
        for name, file in files.items()
        if not file.is_file() or (not file.stat().st_size and manifest.sizes.get(name) != 0)
    }


def _holds_other_objects(study: Study, found: Survey) -> bool:
    """A tree's localizers and dose reports have folders of their own, which are no failures."""
    kinds = {file.kind for file in found.skipped} - {SkipKind.UNKNOWN}
    return bool(kinds) and not study.listed and kinds <= {SkipKind.OTHER, SkipKind.SPARE}
