"""Which scans have a result in a batch's folder. A scan is known by its content, wherever it lies."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from glob import escape
from pathlib import Path
from typing import Any

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.core.settings import Settings
from tomolens.io.entries import Entry, list_entries
from tomolens.io.scan_code import content_digest, scan_code
from tomolens.io.sources import frames_of
from tomolens.service.storage import Stored

RECORDS = "records"
_EARLIER = "earlier.json"
_DETACHED_HEADERS = (".mhd", ".nhdr")


class ScanFacts(Settings):
    """What a cohort's table says of a scan. Only DICOM states a thickness and a kernel."""

    scan_code: str
    slices: int
    pixel_mm: float
    slice_spacing_mm: float
    thickness_mm: float | None = None
    kernel: str = ""

    @classmethod
    def of(cls, scan: Scan) -> "ScanFacts":
        frames, spacing_mm = frames_of(scan), scan.geometry.spacing_mm
        return cls(
            scan_code=scan_code(scan),
            slices=len(scan),
            pixel_mm=round(max(spacing_mm[1:]), 4),
            slice_spacing_mm=round(spacing_mm[0], 4),
            thickness_mm=scan.geometry.thickness_mm,
            kernel=frames[0].phase.kernel if frames else "",
        )


class StoredResult(Settings):
    """One scan's result.

    Attributes:
        content: The scan's `content_digest`.
        study: The code under which it was made, which it keeps if its input is renamed.
        folder: Its name, beside the records' folder.
        day: Of the scan, by which a participant's visits are put in order. No table shows it.
    """

    content: str
    study: str
    folder: str
    facts: ScanFacts
    day: date | None = None
    notes: tuple[str, ...] = ()
    seconds: float | None = None


class Record(Stored):
    """What was ever made of the input of one name.

    Attributes:
        results: By content.
        stamp: While `file_stamp` gives this, the input holds just `scans`, and need not be read.
        scans: The content of each, by its number.
        done: Only in version 1, which knew a result by its input's name, sizes and times alone.
    """

    format_version: int = 2
    results: dict[str, StoredResult] = {}  # noqa: RUF012 (pydantic copies it)
    stamp: str = ""
    scans: dict[int, str] = {}  # noqa: RUF012
    done: tuple[dict[str, Any], ...] = ()
    complete: bool = False


def record_path(folder: Path, code: str) -> Path:
    return folder / RECORDS / f"{code}.json"


def gather_records(folder: Path) -> None:
    """List all results so far in one file, where a study finds those that it has under another name."""
    results: dict[str, StoredResult] = {}
    for path in sorted((folder / RECORDS).glob("s*.json")):
        # A damaged record fails its own study.
        with suppress(TomolensError):
            results = (Record.read(path) or Record()).results | results
    Record(results=results).write(folder / RECORDS / _EARLIER)


def earlier_results(folder: Path) -> dict[str, StoredResult]:
    """What `gather_records` found, by content."""
    return (Record.read(folder / RECORDS / _EARLIER) or Record()).results


def describe_result(scan: Scan, content: str, study: str, folder: str, **more: Any) -> StoredResult:
    from tomolens.io.visits import scan_date  # pydicom is slow to import

    facts, day = ScanFacts.of(scan), scan_date(scan)
    return StoredResult(content=content, study=study, folder=folder, facts=facts, day=day, **more)


def migrate_record(record: Record, code: str, source: Path, scans: dict[int, Scan]) -> Record:
    """Version 1's results are these scans' only if the input is still as it was. If not, they just stay."""
    files = _files_in(source)
    if source.suffix.lower() in _DETACHED_HEADERS:
        files.update(source.parent.glob(f"{escape(source.stem)}.*"))
    if record.stamp != _digest((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files):
        return Record()
    results = {}
    for done in record.done:
        if scan := scans.get(done["scan"]):
            content, folder = content_digest(scan), f"{code}-{done['scan']}"
            kept = {"notes": done["notes"], "seconds": done["seconds"]}
            results[content] = describe_result(scan, content, code, folder, **kept)
    return Record(results=results)


def file_stamp(source: Path) -> str:
    """Stays the same only for the very same files, untouched. Empty if that cannot be told."""
    if source.suffix.lower() in _DETACHED_HEADERS:
        return ""
    states = {str(file.resolve()): file.stat() for file in _files_in(source)}
    return _digest(
        (name, one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for name, one in states.items()
    )


def _files_in(source: Path) -> set[Path]:
    entries = [entry for entry in list_entries(source) if isinstance(entry, Entry)]
    return {entry.archive.path if entry.archive else Path(entry.location) for entry in entries}


def _digest(facts: Iterable[tuple[Any, ...]]) -> str:
    return hashlib.sha256(ascii(sorted(facts)).encode()).hexdigest()[:16]
