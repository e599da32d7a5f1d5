"""From a reader's review, mask or points to findings."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError, list_names
from tomolens.core.findings import Detection, Mask
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.io.label_canvas import LabelCanvas
from tomolens.io.masks import paint_mask, read_mask
from tomolens.io.names import DICOM_FOLDER, expand_path
from tomolens.io.results.review import REVIEW_FILE, Decision, Review, result_code
from tomolens.io.results.tables import JSON_FILE
from tomolens.io.results.visits import keep_follow_up
from tomolens.io.sources import Numbering
from tomolens.tasks import detector_for
from tomolens.tasks.anatomy.inference import AnatomyChoice
from tomolens.tasks.detection.corrections import apply_corrections
from tomolens.tasks.detection.results import corrected_mask, read_detection, read_review
from tomolens.tasks.detection.review import detector_job
from tomolens.tasks.measure.points import read_points

Place: TypeAlias = str | PathLike[str]

_FROM_A_READER = "A reader gave these lesions and no detector looked for more, so the scan may hold others."
_log = logging.getLogger(__name__)


def measure(
    scan: Scan,
    mask: Mask | Array | Place | None = None,
    kind: str | None = None,
    *,
    review: Place | None = None,
    points: ArrayLike | Place | None = None,
    segment: str | Sequence[str] = (),
    result: Detection | Place | None = None,
    anatomy: AnatomyChoice = None,
) -> Detection:
    """The arguments are those of `tomolens.measure`."""
    segments = [segment] if isinstance(segment, str) else list(segment)
    _check_choice(mask is not None, review is not None, points is not None, bool(segments or result))
    require_hu(scan)
    folder = _folder_of(mask, review, result)
    decided, outlines = None, None if mask is None else _as_mask(mask, scan, segments)
    if review is not None:
        earlier, decided = read_review(expand_path(review), scan)
    elif isinstance(result, Detection):
        earlier = result
    else:
        earlier = read_detection(folder, scan) if folder else _no_findings(scan, kind)
    if kind and detector_for(kind).kind.name != earlier.kind:
        raise TomolensError(f"`kind` is {kind}, but each finding of the result is a {earlier.kind}.")
    if not earlier.scan.geometry.matches(scan.geometry):
        raise TomolensError("`result` is of another scan.")

    # A result that was both reviewed and corrected loses neither.
    if folder and decided is None and (folder / REVIEW_FILE).is_file():
        decided = Review.read(folder / REVIEW_FILE)
        _log.warning("Note: The %s of the result is applied too.", REVIEW_FILE)
    elif (
        folder and not outlines and _holds(folder, earlier) and (outlines := corrected_mask(folder, earlier))
    ):
        _log.warning("Note: The corrected mask of the result is applied too.")
    if points is not None:
        decisions = [Decision(label=n, added=one) for n, one in enumerate(read_points(points, scan), 1)]
        decided = Review.blank(earlier).model_copy(update={"decisions": tuple(decisions)})

    job = detector_job(earlier.kind)
    if anatomy is not None:
        if "anatomy" not in job.options():
            raise TomolensError(f"The task {job.task.name} takes no `anatomy`.")
        job = replace(job, anatomy=anatomy)  # type: ignore[call-arg]
        unplaced = tuple(replace(one, location=None, site=None) for one in earlier.findings)
        earlier = replace(earlier, findings=unplaced)
    # A review that was mailed back has a name of its own, but may have been saved beside its result.
    origin = folder or (None if review is None else expand_path(review).parent)
    is_own = origin is not None and "gone" in earlier.stored and _holds(origin, earlier)
    corrected = apply_corrections(earlier, outlines, decided, job)
    return keep_follow_up(corrected, origin if is_own else None, job.assess)


def _check_choice(has_mask: bool, has_review: bool, has_points: bool, has_mask_options: bool) -> None:
    if not (has_mask or has_review or has_points):
        raise TomolensError("There is nothing to measure. Give `review`, `mask` or `points`.")
    if has_points and (has_mask or has_review):
        raise TomolensError("Give `points` alone, without `mask` or `review`.")
    if has_mask_options and not has_mask:
        raise TomolensError("`segment` and `result` go with `mask`.")


def _folder_of(mask: object, review: Place | None, result: Detection | Place | None) -> Path | None:
    """The result that is named, or else the one in which the mask or the viewer's review lies."""
    if result is not None:
        return None if isinstance(result, Detection) else expand_path(result)
    if isinstance(mask, str | PathLike):
        folder = expand_path(mask).absolute().parent
        folder = folder.parent if folder.name == DICOM_FOLDER else folder
    elif review is not None and expand_path(review).name == REVIEW_FILE:
        folder = expand_path(review).absolute().parent
    else:
        return None
    return folder if (folder / JSON_FILE).is_file() else None


def _holds(folder: Path, detection: Detection) -> bool:
    """A mailed review may have been saved into the folder of any result."""
    try:
        stored = read_detection(folder, detection.scan)
    except TomolensError:
        return False
    return (stored.kind, result_code(stored)) == (detection.kind, result_code(detection))


def _no_findings(scan: Scan, kind: str | None) -> Detection:
    if kind is None:
        raise TomolensError("Say with `kind` what the lesions are, such as nodule or bone.")
    lesion = detector_for(kind).kind._replace(limits=())
    return Detection(scan, lesion, (), (), _FROM_A_READER, None, Numbering(scan).meaning, scan.notes)


def _as_mask(given: Mask | Array | Place, scan: Scan, segments: Sequence[str]) -> Mask:
    if isinstance(given, str | PathLike):
        return _read(expand_path(given), scan, segments)
    if isinstance(given, np.ndarray):
        given = Mask(given, scan.geometry)
    mask = given if isinstance(given, Mask) else read_mask(given, scan)
    if not mask.geometry.matches(scan.geometry):
        raise TomolensError("`mask` is not on the grid of the scan.")
    if not segments:
        return mask
    return replace(mask, labels=mask.labels * np.isin(mask.labels, _labels_of(segments, mask.names)))


def _read(path: Path, scan: Scan, segments: Sequence[str]) -> Mask:
    """A file may hold organs too, and a lesion that shared its voxels with one would measure too small."""
    only = None
    if segments:
        only = _labels_of(segments, paint_mask(path, scan, LabelCanvas(scan.geometry, path.name, only=())))
    canvas = LabelCanvas(scan.geometry, path.name, only)
    names = paint_mask(path, scan, canvas)
    if canvas.overlaps:
        raise TomolensError(
            f"The segments of {path.name} overlap. Choose some that do not with `segment`, from: "
            f"{list_names(list(names.values()))}."
        )
    return Mask(canvas.labels, scan.geometry, names)


def _labels_of(segments: Sequence[str], names: Mapping[int, str]) -> list[int]:
    if unknown := [name for name in segments if name not in names.values()]:
        known = list_names(list(names.values())) or "no named segment"
        raise TomolensError(f"The mask has no segment '{unknown[0]}'. It has: {known}.")
    return [label for label, name in names.items() if name in segments]
