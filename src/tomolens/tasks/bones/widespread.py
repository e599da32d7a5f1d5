"""Sclerosis that fills whole bones. It has no edge for the detector to see, so a threshold finds it."""

import numpy as np
from scipy import ndimage

from tomolens.core.regions import Region, dilate, erode, pieces, reach
from tomolens.tasks.anatomy.anatomy import Anatomy
from tomolens.tasks.anatomy.structures import group_of
from tomolens.tasks.bones.skeleton import Skeleton

# Some training patients have long stretches of marrow at 400 HU. What is denser in them is smaller.
DENSE_MARROW_HU, _LEAST_ML = 450, 12.0
# Only these have marrow enough. The shaft of a long bone is dense by nature.
_BONES = ("spine", "pelvis", "sternum")
_CORTEX_MM, _POOLING_MM = 4, 10


def widespread_sclerosis(skeleton: Skeleton, anatomy: Anatomy) -> list[Region]:
    """On the skeleton's grid: each stretch of a bone in which nearly all the marrow is dense."""
    cortex, voxel_ml = reach(_CORTEX_MM, skeleton.voxel_mm), np.prod(skeleton.voxel_mm) / 1000
    assessed = skeleton.bone & ~skeleton.hidden
    marrow = erode(assessed, cortex)
    dense = marrow & (skeleton.grid.hu > DENSE_MARROW_HU)
    if dense.sum() * voxel_ml < _LEAST_ML:
        return []
    box, size = Region.around(marrow).box, 2 * reach(_POOLING_MM / 2, skeleton.voxel_mm) + 1
    dense_share, marrow_share = (
        ndimage.uniform_filter(np.float32(one[box]), size) for one in (dense, marrow)
    )
    dense[box] = marrow[box] & (dense_share > 0.75 * marrow_share)
    # Neighbouring vertebrae count together.
    for stretch in pieces(dilate(dense, 2 * cortex)):
        own = stretch.inside & dense[stretch.box]
        dense[stretch.box] &= ~own | (own.sum() * voxel_ml >= _LEAST_ML)
    if not dense.any():
        return []
    whole = (
        dilate(dense, 2 * cortex) & assessed & (dilate(dense, cortex) | (skeleton.grid.hu > DENSE_MARROW_HU))
    )
    bones = anatomy.mask(skeleton.grid.geometry, "bone")
    parts = (
        whole & (bones.labels == label) for label, name in bones.names.items() if group_of(name) in _BONES
    )
    return [Region.around(part) for part in parts if part.sum() * voxel_ml >= _LEAST_ML]
