"""A whole scan with simulated lesions, drawn at the scan's own resolution."""

from dataclasses import dataclass

import numpy as np

from tomolens.core.regions import Annotation
from tomolens.core.scan import Scan
from tomolens.core.volumes import upright
from tomolens.io.lidc import ball_diameter_mm
from tomolens.tasks.anatomy.inference import AnatomyChoice
from tomolens.tasks.bones.backgrounds import lesion_bed
from tomolens.tasks.bones.insertion import insert_lesion, marrow, random_form
from tomolens.tasks.bones.skeleton import Skeleton
from tomolens.tasks.bones.textures import Imaging, noise_hu
from tomolens.tasks.detection.patches import some_voxels

_APART_MM = 35.0
_NEAR = np.array([4, 32, 32])


@dataclass(frozen=True, eq=False)
class Simulated(Annotation):
    """`form` is a key of `insertion.FORMS`."""

    form: str = ""


def with_lesions(
    scan: Scan, count: int, rng: np.random.Generator, anatomy: AnatomyChoice = None
) -> tuple[Scan, list[Simulated]]:
    """The scan, turned axial, with `count` lesions or as many as it has room for, and their annotations.

    An annotation's diameter is that of the ball with its volume.
    """
    bed = lesion_bed(Skeleton.of(scan, anatomy=anatomy))
    axial = upright(scan)
    geometry, hu = axial.geometry, np.array(axial.hu)
    for axis, size in enumerate(hu.shape):
        bed = bed.take(((np.arange(size) + 0.5) * bed.shape[axis] / size).astype(int), axis)
    voxel_mm, annotations = geometry.spacing_mm, list[Simulated]()
    # A form waits for a site where it shows, or the dense forms, which always do, would crowd out the rest.
    taken, form = np.zeros(hu.shape, bool), random_form(rng)
    for place in some_voxels(marrow(hu, bed), rng)[: 20 * count]:
        apart_mm = [
            np.linalg.norm(geometry.to_patient(place) - annotation.position_mm) for annotation in annotations
        ]
        if len(annotations) == count or min(apart_mm, default=np.inf) < _APART_MM:
            continue
        near = hu[tuple(map(slice, np.maximum(place - _NEAR, 0), place + _NEAR))]
        imaging = Imaging(voxel_mm, geometry.thickness_mm or voxel_mm[0], noise_hu(near))
        if region := insert_lesion(hu, bed, place, imaging, rng, form, taken):
            taken[region.box] |= region.inside
            x, y, z = geometry.to_patient(region.indices).mean(0).tolist()
            annotations.append(Simulated((x, y, z), ball_diameter_mm(region, geometry), True, region, form))
            form = random_form(rng)
    return Scan(geometry, hu), annotations
