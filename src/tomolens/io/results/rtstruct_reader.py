"""Read the contours of a DICOM RT Structure Set onto a scan's grid."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.dicom.header import read_header
from tomolens.io.dicom.origin import Origin, is_uid
from tomolens.io.label_canvas import LabelCanvas
from tomolens.io.reading import is_dicom
from tomolens.io.results.contours import fill

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
# Covers rounded positions, and never a contour that was drawn between two slices.
_TOLERANCE_SLICES = 0.2


def is_rtstruct(path: Path) -> bool:
    with path.open("rb") as file:
        header = read_header(file)
    return header is not None and header.elements.text("Modality") == "RTSTRUCT"


def paint_rtstruct(path: Path, scan: Scan, canvas: LabelCanvas) -> dict[int, str]:
    """Paint each ROI's number on the voxels whose centres it encloses. Returns the ROIs' names by label."""
    try:
        structures = dcmread(path, force=True)
        names = {int(roi.ROINumber): str(roi.ROIName or "") for roi in structures.StructureSetROISequence}
        # This sequence comes last, so a file that was cut short among its contours lacks it.
        if "RTROIObservationsSequence" not in structures:
            raise EOFError
        if is_dicom(scan) and _is_of_another(structures, Origin(scan)):
            raise canvas.refusal("it belongs to another frame of reference")
        # An ROI may be numbered 0, which a mask keeps for its background.
        shift = max(1 - min(names, default=1), 0)
        drawn = {int(roi.ReferencedROINumber) + shift: roi for roi in structures.ROIContourSequence}
        # The others are not even parsed, since a body's or a couch's are long and may not fit the scan.
        contours = {
            label: _contours_mm(roi)
            for label, roi in drawn.items()
            if canvas.only is None or label in canvas.only
        }
    except TomolensError:
        raise
    except Exception as error:  # pydicom has many kinds
        raise TomolensError(f"{path.name} is a truncated or corrupt RT Structure Set.") from error
    for number, contours_mm in contours.items():
        label = np.min_scalar_type(number).type(number)
        by_slice = _by_slice(contours_mm, canvas)
        canvas.paint_slices((at, fill(some, scan.geometry.size) * label) for at, some in by_slice.items())
    return {number + shift: name for number, name in names.items()}


def _is_of_another(structures: Dataset, origin: Origin) -> bool:
    theirs = {str(roi.get("ReferencedFrameOfReferenceUID", "")) for roi in structures.StructureSetROISequence}
    series = {
        item.get("SeriesInstanceUID")
        for frame in structures.get("ReferencedFrameOfReferenceSequence", ())
        for study in frame.get("RTReferencedStudySequence", ())
        for item in study.get("RTReferencedSeriesSequence", ())
    }
    ours = origin.first.text("FrameOfReferenceUID")
    is_known = is_uid(ours) and any(map(is_uid, theirs))
    return is_known and ours not in theirs and origin.frames[0].series.uid not in series


def _contours_mm(roi: Dataset) -> list[Array]:
    """Those that enclose something, which an isocentre or a catheter does not."""
    closed = [one for one in roi.get("ContourSequence", ()) if one.ContourGeometricType in _CLOSED]
    return [np.asarray_chkfinite(one.ContourData, float).reshape(-1, 3) for one in closed if one.ContourData]


def _by_slice(contours_mm: list[Array], canvas: LabelCanvas) -> dict[int, list[Array]]:
    """Each contour as (row, column) points, under the index of its slice."""
    geometry, by_slice = canvas.geometry, defaultdict(list)
    for points_mm in contours_mm:
        indices = geometry.to_index(points_mm)
        index = round(float(indices[:, 0].mean()))
        if np.ptp(indices[:, 0]) > 2 * _TOLERANCE_SLICES:
            raise canvas.refusal("its contours do not lie in the plane of the scan's slices")
        if not 0 <= index < geometry.shape[0]:
            raise canvas.refusal("it reaches beyond the scan's slices")
        if np.abs(indices[:, 0] - index).max() > _TOLERANCE_SLICES:
            raise canvas.refusal("its contours lie between the scan's slices")
        if (indices[:, 1:].max(0) < -0.5).any() or (indices[:, 1:].min(0) + 0.5 > geometry.size).any():
            raise canvas.refusal("it reaches beyond the scan's field of view")
        by_slice[index].append(indices[:, 1:])
    return by_slice
