"""Whether a bone lesion is lytic, sclerotic or mixed, from its density beside the bone around it."""

import numpy as np
from scipy import ndimage

from tomolens.core.regions import Region, dilate, erode, reach
from tomolens.tasks.bones.skeleton import Skeleton

LYTIC, SCLEROTIC, MIXED = "lytic", "sclerotic", "mixed"
_AROUND_MM, _USUAL_MARROW_HU = 10, 150.0
_DENSER_HU, _THINNER_HU, _TUMOUR_HU = 60, 30, 110
_MINOR_SHARE = 0.25
_SKIN = np.array([0, 1, 1])


def type_of(region: Region, skeleton: Skeleton) -> str:
    """Counts the lesion's voxels that are clearly denser than the marrow nearby, and those that are thinner.

    It is mixed if the rarer kind makes up a quarter of the two.
    """
    margin = reach(_AROUND_MM, skeleton.voxel_mm)
    start = np.maximum(region.corner - margin, 0)
    box = tuple(map(slice, start, region.corner + margin + region.inside.shape))
    hu = ndimage.gaussian_filter(skeleton.grid.hu[box], (0, 0.6, 0.6))
    inside = np.zeros(hu.shape, bool)
    inside[Region(tuple(region.corner - start), region.inside).box] = region.inside
    around = hu[erode(skeleton.bone[box], _SKIN) & ~dilate(inside, _SKIN)]
    marrow_hu = np.quantile(around, 0.4) if around.size else _USUAL_MARROW_HU
    # An outline's border holds cortex and the fat beyond it, which say nothing of the lesion.
    core = hu[erode(inside, _SKIN)]
    core = core if core.size >= 0.15 * inside.sum() else hu[inside]
    dense = np.count_nonzero(core > marrow_hu + _DENSER_HU)
    thin = np.count_nonzero(core < min(marrow_hu - _THINNER_HU, (marrow_hu + _TUMOUR_HU) / 2))
    if dense + thin < 0.1 * core.size:
        return SCLEROTIC if core.mean() > max(marrow_hu, _TUMOUR_HU) else LYTIC
    if min(dense, thin) >= _MINOR_SHARE * (dense + thin):
        return MIXED
    return SCLEROTIC if dense > thin else LYTIC
