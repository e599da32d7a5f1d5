"""What a result keeps of a follow-up: the earlier visit's findings, and the alignment of the two scans."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from pydantic import TypeAdapter, ValidationError

from tomolens.core.change import Alignment, Missing
from tomolens.core.concepts import LesionKind
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, FollowUp
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io.results.snapshot import OUTLINES_FILE, Snapshot
from tomolens.io.results.tables import CSV_FILE, JSON_FILE, KEPT_FILES

PRIOR_FOLDER, ALIGNMENT_FILE = "prior", "alignment.npz"
FORMAT_VERSION = 1
_NOT_FOLLOWED_AGAIN = (
    "The earlier scan was not given, so each change is as it was before the review, and no corrected match "
    "is applied."
)
_GROWTH_LEFT_OUT = (
    "The earlier visit's findings were not at hand, so categories and burden take no account of growth. "
    "Measure again with the earlier scan."
)


def write_alignment(alignment: Alignment, folder: Path) -> None:
    """Into a result's folder. The earlier findings go in its `PRIOR_FOLDER`, as any result's tables do."""
    np.savez_compressed(
        folder / ALIGNMENT_FILE,
        format_version=FORMAT_VERSION,
        affine=alignment.grid.affine,
        shifts_mm=alignment.shifts_mm,
    )


def keep_follow_up(
    detection: Detection, folder: Path | None, assess: Callable[[Detection], Detection]
) -> Detection:
    """For a follow-up's findings that were corrected without the earlier scan. Others stay as they are.

    They take the earlier findings and the alignment from `folder`, the result that they come from, so that
    `assess` still counts their growth, and they can be shown beside that scan once they are written.
    """
    if detection.follow_up or "gone" not in detection.stored:
        return detection
    notes = (*without_kept_notes(detection).notes, _NOT_FOLLOWED_AGAIN)
    if folder is None or not (folder / PRIOR_FOLDER).is_dir():
        return replace(detection, notes=(*notes, _GROWTH_LEFT_OUT))
    # An assessment reads only the earlier findings' measures, so this scan can stand in for theirs.
    earlier = replace(detection, findings=Snapshot.read(folder / PRIOR_FOLDER).findings, regions=())
    assessed = assess(replace(detection, follow_up=_follow_up_with(earlier, folder), notes=notes))
    names = [ALIGNMENT_FILE, *(f"{PRIOR_FOLDER}/{name}" for name in (JSON_FILE, OUTLINES_FILE, CSV_FILE))]
    files = {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
    return replace(assessed, follow_up=None, stored={**detection.stored, KEPT_FILES: files})


def without_kept_notes(detection: Detection) -> Detection:
    """Without the notes of `keep_follow_up`, for findings that are about to be compared again."""
    notes = tuple(note for note in detection.notes if note not in (_NOT_FOLLOWED_AGAIN, _GROWTH_LEFT_OUT))
    return replace(detection, notes=notes)


def read_follow_up(folder: Path, prior: Scan, kind: LesionKind) -> FollowUp | None:
    """The follow-up in a result's folder; None if the result had no prior scan.

    Raises:
        TomolensError: `prior` is not the scan that it was compared with, or its files are damaged.
    """
    if not (folder / PRIOR_FOLDER).is_dir():
        return None
    return _follow_up_with(Snapshot.read(folder / PRIOR_FOLDER).detection(prior, kind), folder)


def _follow_up_with(earlier: Detection, folder: Path) -> FollowUp:
    later = Snapshot.read(folder)
    try:
        with np.load(folder / ALIGNMENT_FILE) as stored:
            if stored["format_version"] > FORMAT_VERSION:
                raise TomolensError(
                    f"{folder / ALIGNMENT_FILE} is from a newer Tomolens. Upgrade to read it."
                )
            shifts_mm = stored["shifts_mm"]
            alignment = Alignment(Geometry.from_affine(shifts_mm.shape[1:], stored["affine"]), shifts_mm)
        missing = TypeAdapter(tuple[Missing, ...]).validate_python([*later.gone, *later.not_covered])
    except (OSError, EOFError, ValueError, LookupError, BadZipFile, ZlibError, ValidationError) as error:
        raise TomolensError(f"The follow-up in {folder} is damaged. Run it again with `prior`.") from error
    return FollowUp(earlier, later.days, alignment, missing)
