"""Small axial pictures around a point, resampled by one code for training and for use."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.padding import AIR_HU, PADDING_BELOW_HU
from tomolens.core.scan import Scan

# Finer pixels show a network nothing more, and would make patches needlessly large.
_FINEST_MM = 0.4
_BACK, _LEFT = np.array([0.0, 1.0, 0.0]), np.array([1.0, 0.0, 0.0])


@dataclass(frozen=True, eq=False)
class AxialPatch:
    """Square pixels at their native size, with rows towards the back and columns towards the left.

    Attributes:
        centre: The fractional (row, column) of the point that the patch is about.
    """

    hu: Array
    centre: Array
    pixel_mm: float

    @classmethod
    def cut(cls, scan: Scan, position_mm: ArrayLike, reach_mm: float) -> Self:
        """At least `reach_mm` each way around an LPS point. Padding, and all outside the scan, is air.

        It comes from the nearest of the scan's own most nearly axial planes, as a blend of two thick
        slices would blur a small nodule.
        """
        grid, position = scan.geometry, np.asarray(position_mm, np.float64)
        steps = grid.affine[:3, :3]
        lengths = np.linalg.norm(steps, axis=0)
        across = int(np.argmax(np.abs(steps[2]) / lengths))
        pixel_mm = max(float(np.delete(lengths, across).min()), _FINEST_MM)
        nearest = np.rint(grid.to_index(position))
        anchor, half = grid.to_patient(nearest), int(np.ceil(reach_mm / pixel_mm)) + 1
        offsets_mm = np.arange(-half, half + 1)[:, None] * pixel_mm
        indices = grid.to_index(anchor + offsets_mm[:, None] * _BACK + offsets_mm * _LEFT)
        indices[..., across] = nearest[across]
        hu = ndimage.map_coordinates(
            scan.hu, np.moveaxis(indices, -1, 0), order=1, mode="grid-constant", cval=AIR_HU
        )
        hu[hu < PADDING_BELOW_HU] = AIR_HU
        return cls(hu, half + (position - anchor)[[1, 0]] / pixel_mm, pixel_mm)

    @property
    def margins_mm(self) -> Array:
        """(2, 2): how far it reaches before and after its centre, along (rows, columns)."""
        return np.stack([self.centre, np.array(self.hu.shape) - 1 - self.centre]) * self.pixel_mm

    def frame(self, margins_mm: Array) -> Self:
        """The part within these margins."""
        first = np.maximum(np.rint(self.centre - margins_mm[0] / self.pixel_mm), 0).astype(int)
        last = np.rint(self.centre + margins_mm[1] / self.pixel_mm).astype(int)
        hu = self.hu[first[0] : last[0] + 1, first[1] : last[1] + 1]
        return replace(self, hu=hu, centre=self.centre - first)

    def view(self, side: int, pixel_mm: float, turn: Array | None = None, shift_mm: ArrayLike = 0.0) -> Hu:
        """(side, side) HU around the centre, mirrored beyond the patch's edges.

        `turn` is a 2x2 matrix from directions in the view to directions in the patch.
        """
        matrix = (np.eye(2) if turn is None else turn) * pixel_mm / self.pixel_mm
        offset = self.centre + np.divide(shift_mm, self.pixel_mm) - matrix.sum(1) * (side - 1) / 2
        return ndimage.affine_transform(self.hu, matrix, offset, (side, side), np.float32, 1, "mirror")
