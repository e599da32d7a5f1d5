"""Results that follow from a detector's: after a reader's corrections, and beside the visit before.

A folder in which someone has made a correction is never written again. The next folder of the chain
STUDY-N, STUDY-N-revision-1, STUDY-N-revision-2 is made from it, and may be corrected in its turn.
"""

import hashlib
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.manifest import Manifest, checksum
from tomolens.io.names import MASK_FILE
from tomolens.io.output import staged_output
from tomolens.io.reading import open_scan
from tomolens.io.results.review import REVIEW_FILE, Review
from tomolens.io.results.slicer import SLICER_FILE
from tomolens.io.results.tables import JSON_FILE
from tomolens.service.batch.orders import FAILED, Order, ScanStatus, missing_files
from tomolens.service.batch.studies import Study, without_names
from tomolens.service.storage import Stored
from tomolens.service.worker import reason_for
from tomolens.tasks.base import DetectorJob

_REVISION_FILE, _INFIX = "revision.json", "-revision-"


class Prior(NamedTuple):
    """The scan to compare with. `days` is None where the scans' dates give them."""

    study: Study
    status: ScanStatus
    days: float | None


class _Revision(Stored):
    """What a revision was made from: digests of the corrections in the folder before, and of the prior."""

    corrections: str
    prior: str
    notes: tuple[str, ...] = ()


def revise(order: Order, status: ScanStatus, prior: Prior | None) -> ScanStatus:
    """Bring a scan's result up to date. This runs in a worker process."""
    try:
        return _revise(order, status, prior)
    except Exception as error:
        # Findings that a reader has corrected must not stay in the tables as they were.
        failure = order.failure(f"Its result cannot be brought up to date. {reason_for(error)}")
        return replace(
            status, status=FAILED, reason=failure.reason, cause=failure.cause, result=None, reused=False
        )


def _revise(order: Order, status: ScanStatus, prior: Prior | None) -> ScanStatus:
    assert status.result
    chain = _chain(status.result)
    corrections = [_corrections_in(folder) for folder in chain]
    last = max((place for place, digest in enumerate(corrections) if digest), default=0)
    if not (corrections[last] or prior):
        return status
    for place in range(last):
        if _read_revision(chain[place + 1]).corrections != corrections[place]:
            raise TomolensError(
                f"It was corrected again after its revision {place + 1} was made, and revision {last} was "
                "corrected too. Undo the first change, or delete the revisions."
            )
    wanted = _Revision(corrections=corrections[last], prior=_prior_digest(prior))
    target = _revision_path(chain[0], last + 1)
    made = _Revision.read(target / _REVISION_FILE)
    is_current = made and (made.corrections, made.prior) == (wanted.corrections, wanted.prior)
    if made and is_current and not missing_files(Manifest.read(target), order.report):
        return replace(status, result=target, notes=made.notes)
    # A review with no decision in it may be there, and would not fit the new findings.
    (target / REVIEW_FILE).unlink(missing_ok=True)
    with staged_output(target, True, [order.study.path]) as staged:
        notes = _write_revision(order, status, chain[last], prior, staged)
        wanted.model_copy(update={"notes": notes}).write(staged / _REVISION_FILE)
    return replace(status, result=target, notes=notes, reused=False)


def _write_revision(
    order: Order, status: ScanStatus, source: Path, prior: Prior | None, staged: Path
) -> tuple[str, ...]:
    """Returns its notes. The imports are slow, and most runs have nothing to revise."""
    from tomolens.report.detections import write_detection
    from tomolens.tasks.detection.results import read_detection, read_reviewed

    assert isinstance(order.job, DetectorJob)
    detection = read_reviewed(source, _open(order.study, status), order.job)
    if prior and prior.status.result:
        from tomolens.tasks.detection.follow_up import follow

        earlier = read_detection(prior.status.result, _open(prior.study, prior.status))
        try:
            detection = follow(order.job, detection, earlier, prior.days)
        except TomolensError as error:
            cause = without_names(without_names(str(error), order.study), prior.study)
            detection = replace(
                detection, notes=(*detection.notes, f"Not compared with the visit before. {cause}")
            )
    return write_detection(detection, staged, order.report, order.label(status.study)).notes


def _open(study: Study, status: ScanStatus) -> Scan:
    return open_scan(study.path, status.scan).load()


def _revision_path(first: Path, number: int) -> Path:
    return first.with_name(f"{first.name}{_INFIX}{number}")


def _chain(first: Path) -> list[Path]:
    return [first, *takewhile(Path.is_dir, (_revision_path(first, number) for number in count(1)))]


def _read_revision(folder: Path) -> _Revision:
    return _Revision.read(folder / _REVISION_FILE) or _Revision(corrections="", prior="")


def _corrections_in(folder: Path) -> str:
    """A digest of what people have changed in a result. Empty if nothing."""
    manifest = Manifest.read(folder)
    masks = [name for name in (MASK_FILE, SLICER_FILE) if (folder / name).is_file()]
    changes = [checksum(folder / name) for name in masks if manifest.is_edited(name)]
    if (folder / REVIEW_FILE).is_file():
        review = Review.read(folder / REVIEW_FILE)
        if review.decisions or review.finished:
            changes.append(review.model_dump_json(exclude={"result"}))
    return hashlib.sha256(repr(changes).encode()).hexdigest() if changes else ""


def _prior_digest(prior: Prior | None) -> str:
    if not (prior and prior.status.result):
        return ""
    return f"{checksum(prior.status.result / JSON_FILE)} {prior.days}"


def _up_to(result: Path) -> list[Path]:
    """The chain from its first folder to `result`."""
    first, _, number = result.name.partition(_INFIX)
    return _chain(result.with_name(first))[: int(number or 0) + 1]


def folder_to_review(result: Path) -> Path:
    """The folder in which a reader has begun, so that they carry on there; or else `result` itself."""
    return next((folder for folder in reversed(_up_to(result)) if (folder / REVIEW_FILE).is_file()), result)


def review_state(result: Path) -> str:
    """It is "finished" if a reader said so, "begun" after any decision or correction, and else empty."""
    path = folder_to_review(result) / REVIEW_FILE
    if path.is_file() and Review.read(path).finished:
        return "finished"
    return "begun" if any(_read_revision(folder).corrections for folder in _up_to(result)) else ""
