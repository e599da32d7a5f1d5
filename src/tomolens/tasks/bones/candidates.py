"""From a network's logits around the skeleton to separate lesions, each with its evidence."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.regions import Region, pieces
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid
from tomolens.models.runtime import Model
from tomolens.models.tiling import UNSEARCHED_LOGIT, search
from tomolens.tasks.bones.skeleton import Skeleton

MOST = 300
# A lesion is outlined at the first of these that it reaches, so that a doubtful one has an outline too.
_LEVELS = (-0.5, -1.5, -2.5)
_PEAK_MM3, _LEAST_MM3 = 50.0, 20.0
_TUMOUR_HU = (-20, 150)


@dataclass(frozen=True)
class Candidate:
    """Voxels of the detector's grid. `logit` is the mean of the highest among them."""

    region: Region
    logit: float

    @classmethod
    def of(cls, region: Region, logits: Hu, voxel_mm3: float) -> Self:
        highest = np.sort(logits[region.box][region.inside])[-round(_PEAK_MM3 / voxel_mm3) :]
        return cls(region, float(highest.mean()))


def lesion_logits(model: Model, scan: Scan, skeleton: Skeleton) -> Hu:
    """A logit for each voxel of `skeleton.grid`. A model that names no grid sees one slice at a time."""
    steps = model.preprocessing
    if steps.voxel_mm:
        return search(model.function, skeleton.grid.hu, skeleton.region, steps.multiple, steps.halo or 0)
    slices = Scan(scan.geometry, lambda index: model.run(scan.slice(index)[None])[0].clip(UNSEARCHED_LOGIT))
    return np.where(skeleton.region, on_grid(slices, skeleton.voxel_mm).hu, np.float32(UNSEARCHED_LOGIT))


def candidates(logits: Hu, skeleton: Skeleton) -> list[Candidate]:
    """The best `MOST` separate lesions of the skeleton, the best first."""
    voxel_mm3, found = float(np.prod(skeleton.voxel_mm)), []
    for whole in pieces(logits > _LEVELS[-1]):
        taken = np.zeros_like(whole.inside)
        for level in _LEVELS:
            for piece in pieces(whole.inside & (logits[whole.box] > level)):
                if piece.inside.sum() * voxel_mm3 < _LEAST_MM3 or taken[piece.box][piece.inside].any():
                    continue
                taken[piece.box] |= piece.inside
                region = Region.around(piece.inside, np.add(whole.corner, piece.corner))
                if _is_of_bone(region, skeleton):
                    found.append(Candidate.of(region, logits, voxel_mm3))
    return sorted(found, key=lambda one: -one.logit)[:MOST]


def _is_of_bone(region: Region, skeleton: Skeleton) -> bool:
    """Half of it lies in bone; or it is soft tissue that touches bone, like a mass that grows out of it."""
    in_bone = skeleton.bone[region.box][region.inside]
    if in_bone.mean() >= 0.5 or not in_bone.any():
        return bool(in_bone.any())
    outside_hu = np.median(skeleton.grid.hu[region.box][region.inside][~in_bone])
    return bool(_TUMOUR_HU[0] < outside_hu < _TUMOUR_HU[1])


def centres_mm(found: list[Candidate], skeleton: Skeleton) -> Array:
    """(n, 3) LPS."""
    return skeleton.grid.geometry.to_patient(
        np.reshape([one.region.indices.mean(0) for one in found], (-1, 3))
    )
