"""Density: how much of a voxel is tissue, and whether a nodule is solid, subsolid or calcified."""

import numpy as np

from tomolens.core.arrays import Array, Hu

SOLID, PART_SOLID, GROUND_GLASS, CALCIFIED = "solid", "part-solid", "ground-glass", "calcified"
TYPES = (SOLID, PART_SOLID, GROUND_GLASS, CALCIFIED)
LUNG_BELOW_HU = -500

_USUAL_LUNG_HU = -850.0
# These agree best with LIDC's ratings of the training and validation crops, and with simulated nodules.
_CALCIFIED_SHARE, _SOLID_SHARE = 0.5, 0.75
_LEAST_CORE_MM3, _LEAST_CORE_SHARE = 2.5, 0.01


def type_of(volume_mm3: float, solid_mm3: float, calcified_mm3: float) -> str:
    """The type of a nodule, from the volumes of its whole, its solid part and its calcium."""
    if calcified_mm3 > _CALCIFIED_SHARE * volume_mm3:
        return CALCIFIED
    if solid_mm3 > _SOLID_SHARE * volume_mm3:
        return SOLID
    has_core = solid_mm3 > _LEAST_CORE_MM3 + _LEAST_CORE_SHARE * volume_mm3
    return PART_SOLID if has_core else GROUND_GLASS


def tissue_share(hu: Hu, lung_hu: float, tissue_hu: float = 0.0) -> Array:
    """How much of each voxel is tissue and not lung, from 0 to 1."""
    return np.clip((hu - np.float32(lung_hu)) / np.float32(tissue_hu - lung_hu), 0, 1)


def lung_level_hu(hu: Hu) -> float:
    """The usual value of the lung in a block."""
    lung = hu[hu < LUNG_BELOW_HU]
    return float(np.median(lung[:: 1 + lung.size // 2000])) if lung.size > 20 else _USUAL_LUNG_HU
