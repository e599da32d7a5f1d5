"""Scans prepared for training the bone lesion finder: what each voxel is, and the places worth showing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tomolens.anatomy.boxes import dilated, reach
from tomolens.anatomy.skeleton import Bones, find_skeleton
from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry
from tomolens.core.marks import Mark
from tomolens.core.volumes import carried
from tomolens.datasets.volume_patches import Cached, cached_hu, some_voxels
from tomolens.simulate.bone_lesions import marrow

# The values of a host's `labels`. Real lesions follow, from LESION up.
UNTAUGHT, NEAR_BONE, BONE, LESION = range(4)
_DENSE_HU = 200


@dataclass(frozen=True)
class Host:
    """`arrays` are those of `host_arrays`. `mistakes` are (n, 3) indices, the worst first."""

    arrays: Cached
    thickness_mm: float
    mistakes: Array


def host_arrays(bones: Bones, marks: Sequence[Mark], marked_on: Geometry) -> dict[str, Array]:
    """Returns:
    `hu`, `labels` and their `affine`; and (n, 3) indices: samples of the `bone` that lesions may be drawn
    in and of `other` dense things that are searched, and 64 voxels of each real lesion, as `lesions`.
    """
    grid, hu, rng = bones.grid.geometry, bones.grid.hu, np.random.default_rng(0)
    bone = lesion_bed(bones)
    labels = bones.region.astype(np.uint16) + bone
    lesions: list[Array] = []
    for mark in marks:
        outline = mark.region and carried(mark.region.inside, mark.region.corner, marked_on, grid)
        if outline:
            labels[outline.box][outline.inside] = LESION + len(lesions) if mark.counts else UNTAUGHT
            lesions += [rng.choice(outline.indices, 64)] if mark.counts else []
    other = bones.region & (hu > _DENSE_HU) & ~dilated(bone, reach(2, grid.spacing_mm))
    return {
        "hu": cached_hu(hu),
        "labels": labels,
        "affine": grid.affine,
        "bone": some_voxels(marrow(hu, bone), rng),
        "other": some_voxels(other, rng),
        "lesions": np.array(lesions, np.int16).reshape(-1, 64, 3),
    }


def lesion_bed(bones: Bones) -> Array:
    """Where a lesion may be drawn: in what is certainly bone, and clear of metal."""
    return find_skeleton(bones.grid.hu, bones.voxel_mm, certain=True) & bones.region
