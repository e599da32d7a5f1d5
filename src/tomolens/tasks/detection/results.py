"""Reading a result with findings back from its folder, or from a review of it."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Lesion, Mask, Proposal
from tomolens.core.scan import Scan
from tomolens.io.masks import read_mask
from tomolens.io.names import DICOM_FOLDER, MASK_FILE, NOT_ASSESSED_FILE, SEG_FILE
from tomolens.io.results.review import REVIEW_FILE, Review
from tomolens.io.results.slicer import SLICER_FILE
from tomolens.io.results.snapshot import Snapshot
from tomolens.tasks import detector_for
from tomolens.tasks.base import DetectorJob
from tomolens.tasks.detection.corrections import apply_corrections
from tomolens.tasks.detection.measuring import measure_lesions
from tomolens.tasks.detection.review import detector_job, with_edit, with_lesions

# Ten times what findings.json rounds to.
_TOLERANCE = 0.01


def read_detection(folder: Path, scan: Scan) -> Detection:
    """The result in a folder, as it was written. That of another scan is refused."""
    snapshot = Snapshot.read(folder)
    return (
        _restore(snapshot, scan) if snapshot.format_version > 1 else _from_version_1(snapshot, folder, scan)
    )


def read_reviewed(folder: Path, scan: Scan, job: DetectorJob | None = None) -> Detection:
    """The result in a folder, after the review that the viewer keeps there and any correction of its mask."""
    detection, path = read_detection(folder, scan), folder / REVIEW_FILE
    review = Review.read(path) if path.is_file() else None
    return apply_corrections(detection, corrected_mask(folder, detection), review, job)


def read_review(path: Path, scan: Scan) -> tuple[Detection, Review]:
    """The result that a review is about, from its own copy or else from its folder, and the review."""
    review = Review.read(path)
    if review.result is None:
        return read_detection(path.parent, scan), review
    return _restore(Snapshot.parse(review.result, str(path)), scan), review


def corrected_mask(folder: Path, detection: Detection) -> Mask | None:
    """The mask in a result's folder, if a person has changed it."""
    paths = [folder / name for name in (MASK_FILE, SLICER_FILE) if (folder / name).is_file()]
    masks = (read_mask(path, detection.scan) for path in paths)
    changed = [mask for mask in masks if not np.array_equal(mask.labels, detection.mask.labels)]
    if len(changed) > 1 and not np.array_equal(changed[0].labels, changed[1].labels):
        raise TomolensError(
            f"Both {MASK_FILE} and {SLICER_FILE} in {folder} were corrected, and they differ. Remove one."
        )
    return changed[0] if changed else None


def _restore(snapshot: Snapshot, scan: Scan) -> Detection:
    """With the full cards of those of its models that this release ships."""
    detection = snapshot.detection(scan, detector_for(snapshot.kind).kind)
    used = [model.get("sha256") for model in snapshot.models]
    cards = [model.card for model in detector_job(snapshot.kind).models() if model.card] if used else []
    return replace(detection, cards=tuple(card for card in cards if card.sha256 in used))


def _from_version_1(snapshot: Snapshot, folder: Path, scan: Scan) -> Detection:
    """It has only its mask for outlines, which may have been corrected, and only its HU to tell its scan."""
    detection = _restore(snapshot.model_copy(update={"findings": ()}), scan)
    regions, uids = read_mask(folder / MASK_FILE, scan).regions, _tracking_uids(folder)
    counted, erased = [], []
    for stored in snapshot.findings:
        if (region := regions.get(stored.label)) is None:
            erased.append(Lesion(replace(stored, review_status="rejected"), None))
            continue
        proposal = Proposal(region, stored.score or 0, stored.type, stored.side)
        ((finding, _),) = measure_lesions(scan, detection.lesion, {stored.label: proposal})
        moved_mm = math.dist(finding.position_mm, stored.position_mm)
        if max(moved_mm, abs(finding.volume_mm3 - stored.volume_mm3)) > _TOLERANCE:
            finding = with_edit(finding, "outline")
        elif abs(finding.mean_hu - stored.mean_hu) > _TOLERANCE:
            raise TomolensError("These findings are of another scan: this one has other values in them.")
        counted.append(
            Lesion(replace(finding, tracking_uid=uids.get(stored.label, finding.tracking_uid)), region)
        )
    if (folder / NOT_ASSESSED_FILE).is_file():
        detection = replace(detection, not_assessed=read_mask(folder / NOT_ASSESSED_FILE, scan))
    return with_lesions(detection, counted, erased)


def _tracking_uids(folder: Path) -> dict[int, str]:
    """Format version 1 kept them only in its DICOM objects."""
    from pydicom import dcmread

    if not (path := folder / DICOM_FOLDER / SEG_FILE).is_file():
        return {}
    segments = dcmread(path, stop_before_pixels=True, force=True).get("SegmentSequence", ())
    return {int(one.SegmentNumber): str(one.TrackingUID) for one in segments if "TrackingUID" in one}
