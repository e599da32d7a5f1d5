"""Scans prepared for training the bone lesion detector: what each voxel is, and the places worth showing."""

from collections.abc import Sequence

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Annotation, dilate, reach
from tomolens.core.volumes import carry_region
from tomolens.tasks.bones.insertion import marrow
from tomolens.tasks.bones.skeleton import Skeleton
from tomolens.tasks.detection.patches import cached_hu, some_voxels

# The values of a background's `labels`. Real lesions follow, from LESION up.
IGNORED, NEAR_BONE, BONE, LESION = range(4)
_DENSE_HU = 200


def background_arrays(
    skeleton: Skeleton, annotations: Sequence[Annotation], annotated_on: Geometry
) -> dict[str, Array]:
    """Returns:
    `hu`, `labels` and their `affine`; and (n, 3) indices: samples of the `bone` that lesions may be drawn
    in and of `other` dense things that are searched, and 64 voxels of each real lesion, as `lesions`.
    """
    grid, hu, rng = skeleton.grid.geometry, skeleton.grid.hu, np.random.default_rng(0)
    bone = lesion_bed(skeleton)
    labels = skeleton.region.astype(np.uint16) + bone
    lesions: list[Array] = []
    for annotation in annotations:
        outline = annotation.region and carry_region(
            annotation.region.inside, annotation.region.corner, annotated_on, grid
        )
        if outline:
            labels[outline.box][outline.inside] = LESION + len(lesions) if annotation.counts else IGNORED
            lesions += [rng.choice(outline.indices, 64)] if annotation.counts else []
    other = skeleton.region & (hu > _DENSE_HU) & ~dilate(bone, reach(2, grid.spacing_mm))
    return {
        "hu": cached_hu(hu),
        "labels": labels,
        "affine": grid.affine,
        "bone": some_voxels(marrow(hu, bone), rng),
        "other": some_voxels(other, rng),
        "lesions": np.array(lesions, np.int16).reshape(-1, 64, 3),
    }


def lesion_bed(skeleton: Skeleton) -> Array:
    """Where a lesion may be drawn: in bone, and clear of metal."""
    return skeleton.bone & skeleton.region
