"""Finding the plane in which a scan was reconstructed, whatever order its file stores the axes in."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tomolens.core.geometry import Geometry
from tomolens.core.resample import transposed
from tomolens.core.scan import Scan

# The axis order that brings each axis to the front, and that undoes itself.
_SWAPS = ((0, 1, 2), (1, 0, 2), (2, 1, 0))
_FEWEST_TO_CUT = 16


def in_acquired_plane(scan: Scan, process: Callable[[Scan], Scan]) -> Scan:
    """Run `process` on the scan's reconstructed slices, and return the result in the scan's axis order."""
    swap = _SWAPS[slice_axis(scan.geometry)]
    result = transposed(process(transposed(scan, swap)), swap)
    # Transposing keeps one affine, and would lose each slice's own rounded position and its thickness.
    return replace(result, geometry=scan.geometry) if result.geometry.shape == scan.geometry.shape else result


def as_acquired(scan: Scan) -> Scan:
    """The scan with its reconstructed slices along the first axis."""
    return transposed(scan, _SWAPS[slice_axis(scan.geometry)])


def slice_axis(geometry: Geometry) -> int:
    """The array axis along which the scanner stacked its slices."""
    shape, spacing = np.array(geometry.shape), np.array(geometry.spacing_mm)
    if shape.min() == 1:
        return int(shape.argmin())
    if shape[0] < _FEWEST_TO_CUT or not geometry.is_regular or geometry.tilt_deg > 0.1:
        return 0
    # CT pixels are square, so the slice axis is one whose two companions have equal spacing.
    candidates = [axis for axis in range(3) if np.ptp(np.delete(spacing, axis)) < 1e-3]
    along_patient = np.abs(geometry.affine[2, :3]) / spacing
    return max(candidates, key=lambda axis: along_patient[axis], default=0)


def axial_axis(geometry: Geometry) -> int:
    """The array axis whose planes lie nearest to the patient's axial plane."""
    # Each row of the inverse is normal to the planes of one axis, under tilt too.
    normals = np.linalg.inv(geometry.affine[:3, :3])
    return int((np.abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)).argmax())
