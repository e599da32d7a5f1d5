"""Square regions of interest and their statistics."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError

SOFT_TISSUE_HU = (-20.0, 200.0)
_AUTOMATIC_SIDE_MM = 15.0
_BONE_ABOVE_HU = 300.0
_BONE_PENALTY = 4.0


class Roi(NamedTuple):
    """A square of `size` pixels whose first pixel is at (`row`, `column`), counted from 0."""

    row: int
    column: int
    size: int

    @classmethod
    def around(cls, centre: tuple[float, float], size: int, shape: tuple[int, ...]) -> Self:
        """The square nearest to `centre` that lies within a slice of `shape`."""
        size = min(size, *shape)
        row, column = np.clip(np.round(centre).astype(int) - size // 2, 0, np.subtract(shape, size))
        return cls(int(row), int(column), size)

    def of(self, hu: Array) -> Array:
        """The region's pixels in a (row, column) slice."""
        part = hu[self.row : self.row + self.size, self.column : self.column + self.size]
        if min(self.row, self.column) < 0 or self.size < 2 or part.shape != (self.size, self.size):
            raise TomolensError(
                f"An ROI must be at least 2 pixels wide and lie within the slice's {hu.shape[0]} rows "
                f"and {hu.shape[1]} columns."
            )
        return part


def roi_statistics(hu: Hu, roi: Roi) -> tuple[float, float]:
    """Mean and sample standard deviation in HU, without clipping."""
    values = roi.of(hu).astype(np.float64)
    return float(values.mean()), float(values.std(ddof=1))


def soft_tissue_roi(hu: Hu, size: int) -> Roi:
    """The square of a slice with most soft tissue and least bone, or its middle if it has no soft tissue."""
    smooth = ndimage.gaussian_filter(hu, 1.5)
    soft = (smooth > SOFT_TISSUE_HU[0]) & (smooth < SOFT_TISSUE_HU[1])
    worth = ndimage.uniform_filter(soft - _BONE_PENALTY * (smooth > _BONE_ABOVE_HU), size, mode="constant")
    centre = divmod(int(worth.argmax()), hu.shape[1]) if soft.any() else (hu.shape[0] / 2, hu.shape[1] / 2)
    return Roi.around(centre, size, hu.shape)


def uniform_roi(hu: Hu, pixel_mm: tuple[float, float]) -> Roi:
    """The most uniform 15 mm square of soft tissue, or the middle of a slice that has none."""
    size = max(3, round(_AUTOMATIC_SIDE_MM / max(pixel_mm)))
    # Judged after smoothing, so as to avoid anatomy and not to pick a lull in the noise.
    smooth = ndimage.gaussian_filter(hu.astype(np.float64), 1.5)
    mean = ndimage.uniform_filter(smooth, size, mode="constant", cval=-1000)
    variance = ndimage.uniform_filter(smooth**2, size, mode="constant", cval=1e6) - mean**2
    soft = (mean > SOFT_TISSUE_HU[0]) & (mean < SOFT_TISSUE_HU[1])
    row, column = hu.shape[0] // 2, hu.shape[1] // 2
    if soft.any():
        row, column = divmod(int(np.where(soft, variance, np.inf).argmin()), hu.shape[1])
    return Roi.around((row, column), size, hu.shape)
