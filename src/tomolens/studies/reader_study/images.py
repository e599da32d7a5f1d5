"""Every method's slices on one grid, so that no size, flip or padding tells a reader which is which."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import affine_transform

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.padding import AIR_HU, without_padding
from tomolens.core.scan import Scan

_FLOOR_HU = -1024.0
_SAME_PIXEL = 0.01


def covered_slices(reference: Geometry, other: Geometry, name: str) -> dict[int, int]:
    """For each slice of `reference` that lies within a slice of `other`, the index of that slice."""
    if abs(reference.normal @ other.normal) < 0.9999:
        raise TomolensError(f"The slices of {name} are not parallel to the reference's.")
    middle = (np.array(reference.size) - 1) / 2
    centres_mm = reference.to_patient([[index, *middle] for index in range(reference.shape[0])])
    found = other.to_index(centres_mm)
    nearest = np.clip(np.rint(found[:, 0]), 0, other.shape[0] - 1).astype(int)
    off_mm = np.abs((centres_mm - other.positions_mm[nearest]) @ other.normal)
    near = off_mm <= max(other.thickness_mm or 0, other.spacing_mm[0] if other.is_regular else 0) / 2 + 0.05
    near &= ((found[:, 1:] >= -0.5) & (found[:, 1:] <= np.array(other.size) - 0.5)).all(axis=1)
    if not near.any():
        raise TomolensError(f"No slice of {name} lies where the reference has one. Are they of one scan?")
    return {int(index): int(nearest[index]) for index in np.flatnonzero(near)}


def on_one_grid(scans: Sequence[Scan], indices: Sequence[int]) -> tuple[list[Hu], Geometry]:
    """One slice of each scan on the finest of their grids, and that one-slice grid.

    What is padding or out of the field in any of them becomes air in all.
    """
    chosen = list(zip(scans, indices, strict=True))
    finest, at = min(chosen, key=lambda pair: round(float(np.prod(pair[0].geometry.pixel_mm)), 5))
    whole = finest.geometry
    grid = Geometry(whole.size, whole.row_step_mm, whole.column_step_mm, whole.positions_mm[[at]])
    images, blanks = zip(*(_resampled(scan, index, grid) for scan, index in chosen), strict=True)
    blank = np.any(blanks, axis=0)
    return [np.where(blank, np.float32(AIR_HU), np.maximum(hu, _FLOOR_HU)) for hu in images], grid


def _resampled(scan: Scan, index: int, grid: Geometry) -> tuple[Hu, Array]:
    hu, padding = without_padding(scan.slice(index))
    source = scan.geometry
    to_pixels = np.linalg.pinv(np.column_stack([source.row_step_mm, source.column_step_mm]))
    matrix = to_pixels @ np.column_stack([grid.row_step_mm, grid.column_step_mm])
    offset = to_pixels @ (grid.positions_mm[0] - source.positions_mm[index])
    drift = np.abs(offset).max() + np.abs(matrix - np.eye(2)).max() * max(grid.size)
    if source.size == grid.size and drift < _SAME_PIXEL:
        return hu, padding
    values = affine_transform(hu, matrix, offset, grid.size, order=3, mode="nearest")
    blank = affine_transform(padding, matrix, offset, grid.size, order=0, mode="grid-constant", cval=1)
    return values, blank
