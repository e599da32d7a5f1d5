"""The block of voxels round a finding that a report holds, so that a reader can scroll through it."""

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.columns import Record
from tomolens.core.resample import axial_axis
from tomolens.core.scan import Scan
from tomolens.report.planes import holes_record, packed_plane

LEAST_SIDE_MM, MOST_SIDE_MM = 40.0, 100.0
# A block is thinned out only for a lesion so large that its own voxels would pass this.
_MOST_PIXELS, _MOST_SLICES = 160, 120
_OVERVIEW_PIXELS = 256


def side_for(scan: Scan, voxels: float) -> float:
    """The side, in mm, of a cube of about so many voxels."""
    spacing_mm = scan.geometry.spacing_mm
    largest_mm = min(
        MOST_SIDE_MM, (_MOST_PIXELS - 2) * min(spacing_mm[1:]), (_MOST_SLICES - 2) * spacing_mm[0]
    )
    return max(LEAST_SIDE_MM, min(largest_mm, float(np.cbrt(voxels * np.prod(spacing_mm)))))


def packed_block(scan: Scan, centre_mm: ArrayLike, side_mm: float) -> Record:
    """The scan's own voxels in a cube, for `packedVolume` in packing.js."""
    geometry = scan.geometry
    centre = _nearest_voxel(scan, centre_mm)
    reach = (side_mm / 2 / np.array(geometry.spacing_mm)).astype(int)
    start, stop = np.maximum(centre - reach, 0), np.minimum(centre + reach + 1, geometry.shape)
    step = -(-(stop[0] - start[0]) // _MOST_SLICES)
    slices = range(start[0] + (centre[0] - start[0]) % step, stop[0], step)
    steps_mm = geometry.row_step_mm, geometry.column_step_mm
    planes = [
        packed_plane(
            scan.slice(index)[start[1] : stop[1], start[2] : stop[2]],
            geometry.to_patient([index, *start[1:]]),
            steps_mm,
            _MOST_PIXELS,
        )
        for index in slices
    ]
    return {"planes": planes, **holes_record(geometry, slices)}


def packed_overview(scan: Scan, centre_mm: ArrayLike, is_crowded: bool) -> Record:
    """The scan's whole plane through a position, nearest to axial; smaller on a crowded page."""
    geometry = scan.geometry
    axis = axial_axis(geometry)
    first = np.zeros(3, int)
    first[axis] = _nearest_voxel(scan, centre_mm)[axis]
    down_mm, across_mm = np.delete(geometry.affine[:3, :3].T, axis, axis=0)
    hu = scan.hu.take(first[axis], axis)
    return packed_plane(
        hu, geometry.to_patient(first), (down_mm, across_mm), _OVERVIEW_PIXELS // (2 if is_crowded else 1)
    )


def _nearest_voxel(scan: Scan, position_mm: ArrayLike) -> np.ndarray:
    index = np.rint(scan.geometry.to_index(position_mm)).astype(int)
    return np.clip(index, 0, np.array(scan.geometry.shape) - 1)
