"""Write a scan as a derived DICOM series or an image file."""

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import ROUNDING_MM, Geometry
from tomolens.core.resample import EvenStack
from tomolens.core.scan import Scan
from tomolens.io import limits
from tomolens.io.images.nifti import is_sheared
from tomolens.io.images.provenance import Provenance
from tomolens.io.images.writer import save_image
from tomolens.io.names import DICOM_FOLDER, IMAGE_FILE, expand_path, image_suffix
from tomolens.io.output import staged_output
from tomolens.io.reading import is_dicom
from tomolens.io.sources import Source

_log = logging.getLogger(__name__)
_clipped: WeakKeyDictionary[Scan, int] = WeakKeyDictionary()


def write(scan: Scan, out: str | PathLike[str], overwrite: bool = False) -> Path:
    """Write a scan, in one pass over its slices, and return `out`.

    Args:
        out: One image file, if it has an image suffix. Otherwise a folder, which gets `dicom/` if the scan
            came from DICOM and `image.nii.gz` if not.
        overwrite: Replace what Tomolens wrote there before.
    """
    with staged_output(out, overwrite, inputs_of(scan)) as staged:
        write_into(scan, staged)
    return expand_path(out)


def inputs_of(scan: Scan) -> list[Path]:
    """What the scan was read from, which no output may touch."""
    return [scan.source.path] if isinstance(scan.source, Source) else []


def write_into(scan: Scan, staged: Path) -> Path:
    """Write to the path that `staged_output` gave. Returns the file, or the folder of DICOM files."""
    label = scan.history[-1].label.capitalize() if scan.history else "Write"
    if _is_series(scan, staged):
        from tomolens.io.dicom.series import write_series  # pydicom is slow to import

        path = staged / DICOM_FOLDER
        _clipped[scan] = write_series(_with_checks(scan), path, label, provenance_of(scan))
    else:
        path = staged if image_suffix(staged) else staged / IMAGE_FILE
        save_scan(scan, path, label, provenance_of(scan))
    for note in notes_for(scan, staged):
        _log.warning("Note: %s", note)
    return path


def save_scan(scan: Scan, path: Path, label: str, provenance: Provenance) -> None:
    """Write an image file, on an even grid if the scan's is not. `label` is for the progress bar."""
    checked = _with_checks(scan)
    even = checked if scan.geometry.is_regular else even_stack(scan.geometry).resample(checked)
    save_image(path, even.geometry, even.slice, label, "<i2", provenance)


def notes_for(scan: Scan, out: str | PathLike[str]) -> tuple[str, ...]:
    """What writing to `out` (or its staged path) changes. Clipping is known only once it is written."""
    if not _is_series(scan, Path(out)):
        return image_notes(scan.geometry, Path(out))
    if count := _clipped.get(scan):
        return (f"{count:,} values lay outside the range that 16-bit DICOM holds, and were clipped.",)
    return ()


def image_notes(geometry: Geometry, path: Path) -> tuple[str, ...]:
    """What an image file does to a geometry that it, or its readers, cannot hold."""
    notes = []
    if not geometry.is_regular:
        even = even_stack(geometry)
        geometry = even.geometry
        notes.append(
            f"An image file needs evenly spaced slices, so the scan was resampled: {even.summary()}."
        )
    if is_sheared(geometry) and image_suffix(path) not in (".nrrd", ".mha"):
        notes.append(
            "The tilt is kept exactly, as shear in the NIfTI sform. "
            "Programs built on ITK may refuse that; they read .nrrd and .mha."
        )
    return tuple(notes)


def even_stack(geometry: Geometry) -> EvenStack:
    """The grid on which an image file holds uneven slices."""
    even = EvenStack(geometry)
    if even.geometry.shape[0] > limits.MAX_SLICES:
        raise TomolensError(
            f"The slices are so uneven that an image file would need {even.geometry.shape[0]:,} of them; "
            f"the limit is {limits.MAX_SLICES:,}. Write DICOM, by naming a folder as `out`."
        )
    return even


def provenance_of(scan: Scan) -> Provenance:
    facts, geometry = scan.facts, scan.geometry
    # An image file states no thickness, and holds uneven slices on a finer grid.
    shown_mm = max(geometry.gaps_mm.min(initial=geometry.spacing_mm[0]), *geometry.pixel_mm)
    return Provenance(
        " ".join([facts.processing, *(step.label for step in scan.steps)]),
        not_hu=bool(scan.declared_units),
        unoriented=facts.unoriented,
        placeholder_grid=facts.placeholder_grid,
        acquired_mm=scan.acquired_mm if scan.acquired_mm > shown_mm + ROUNDING_MM else 0.0,
        forms=scan.source.forms if isinstance(scan.source, Source) else None,
    )


def _is_series(scan: Scan, out: Path) -> bool:
    return is_dicom(scan) and not image_suffix(out)


def _with_checks(scan: Scan) -> Scan:
    return replace(scan, voxels=lambda index: _sound_slice(scan, index), history=scan.steps)


def _sound_slice(scan: Scan, index: int) -> Hu:
    plane = scan.slice(index)
    if plane.shape != scan.geometry.size:
        raise TomolensError(f"Slice {index + 1} has shape {plane.shape}, not {scan.geometry.size}.")
    if not np.isfinite(plane).all():
        raise TomolensError(f"Slice {index + 1} holds NaN or infinite values, so nothing was written.")
    return plane
