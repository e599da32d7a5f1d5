"""Lifting a real nodule out of its lung, and blending it into another."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu

_TISSUE_HU = 30.0
_USUAL_LUNG_HU = -850.0


@dataclass(frozen=True)
class Lifted:
    """A nodule without its surroundings.

    Attributes:
        excess_hu: (slice, row, column), what it adds to the lung around it. It fades to 0 just outside
            the outline, so it has no edge but the nodule's own.
        sham_hu: The same blend of the lung beside it: its scan's noise, and no nodule.
    """

    excess_hu: Hu
    sham_hu: Hu

    @classmethod
    def from_crop(cls, hu: Hu, mask: Array, voxel_mm: tuple[float, float, float]) -> Self:
        lung = hu[~mask & (hu < -500)]
        excess = hu - np.float32(np.median(lung) if lung.size > 20 else _USUAL_LUNG_HU)
        sigma = np.array([0.6, 0.9, 0.9]) / voxel_mm
        blend = np.maximum(np.minimum(3 * ndimage.gaussian_filter(mask.astype(np.float32), sigma), 1), mask)
        # Outside the outline, a wall or a vessel that touched it adds no more than its own blur would.
        rim = 1.5 * ndimage.gaussian_filter(np.maximum(excess, 0) * mask, sigma)
        beside = np.roll(excess, np.array(hu.shape[1:]) // 2, (1, 2))
        noise = np.clip(beside - ndimage.gaussian_filter(beside, (0, 1.5, 1.5)), -120, 120)
        return cls(np.where(mask, excess, np.minimum(excess, rim)) * blend, noise * blend)


def blended(hu: Hu, excess_hu: Hu) -> Hu:
    """A nodule takes the place of air, so a vessel or a wall that it overlaps grows no denser."""
    lung = hu[hu < -500]
    lung_hu = np.float32(np.median(lung[::7]) if lung.size else _USUAL_LUNG_HU)
    air = np.clip((_TISSUE_HU - hu) / (_TISSUE_HU - lung_hu), 0, 1.15)
    # What is denser than tissue is calcium, which shows wherever it lies.
    calcium = np.maximum(excess_hu - (_TISSUE_HU - lung_hu), 0)
    return hu + (excess_hu - calcium) * air + calcium
