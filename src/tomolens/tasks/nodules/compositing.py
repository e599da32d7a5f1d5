"""Putting a simulated lesion into a block of real lung, as a scanner would have shown it."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.tasks.nodules.lesions import REACH, Lesion
from tomolens.tasks.nodules.separable import along_axes, gaussian, slabs
from tomolens.tasks.nodules.types import lung_level_hu, tissue_share

Draw = Callable[[np.random.Generator, Sequence[Array], float], Lesion]

_BONE_HU, _WIDEST_VESSEL_MM = 180.0, 9.0
_TRIES, _LEAST_IN_LUNG = 24, 0.4


def wall_share(hu: Hu, voxel_mm: Array, diameter_mm: float) -> Array:
    """How much of each voxel is the chest wall or the mediastinum, beside a lesion of this size.

    A vessel, which a lesion engulfs, is told from them by its width. A larger lesion engulfs wider ones.
    """
    width_mm = _WIDEST_VESSEL_MM + 0.2 * diameter_mm
    tissue = tissue_share(hu, lung_level_hu(hu) + 60, -120)
    positions = [np.arange(size) * mm for size, mm in zip(hu.shape, voxel_mm, strict=True)]
    means = [slabs(axis, axis, width_mm, mm) for axis, mm in zip(positions, voxel_mm, strict=True)]
    return tissue * np.clip((along_axes(means, tissue) - 0.28) / 0.1, 0, 1)


def composite(hu: Hu, lesion: Lesion, imaging: Sequence[Array], spared: Array, noise_hu: Array) -> Hu:
    """The block with the lesion in it.

    Args:
        imaging: For each axis, the scanner's blur as a matrix from the lesion's grid to the block's.
        spared: The share of each voxel that the lesion cannot grow into. Bone never gives way.
        noise_hu: Takes the place of the noise that the lesion hides.
    """
    yielding = np.clip((1 - spared) * 4, 0, 1) * ((hu < _BONE_HU) | (spared == 0))
    cover = np.clip(along_axes(imaging, lesion.cover), 0, 1) * yielding
    shown = along_axes(imaging, lesion.hu) * yielding
    return hu * (1 - cover) + shown + noise_hu * np.sqrt(cover * (2 - cover))


def insert_lesion(
    rng: np.random.Generator,
    hu: Hu,
    voxel_mm: Array,
    places: Array,
    taken: Array,
    diameter_mm: float,
    draw: Draw,
) -> Array | None:
    """Put a lesion from `draw` into `hu`, in place, at one of the (n, 3) indices `places`.

    It may be cut short by the wall, or grow into it. `taken` are (n, 4) indices and diameters in mm to avoid.

    Returns:
        Its centre and diameter, as a row of `taken`; None if there was no room.
    """
    tried = places[rng.integers(len(places), size=_TRIES)] if len(places) else places
    gaps_mm = np.linalg.norm((tried[:, None] - taken[:, :3]) * voxel_mm, axis=2) - 0.7 * (
        taken[:, 3] + diameter_mm
    )
    for place in tried[(gaps_mm > 4).all(1)][:2]:
        reach = np.ceil(REACH * diameter_mm / 2 / voxel_mm).astype(int) + 1
        start, stop = np.maximum(place - reach, 0), np.minimum(place + reach + 1, hu.shape)
        centre, box = place + rng.uniform(-0.5, 0.5, 3), tuple(map(slice, start, stop))
        offsets_mm = [
            (np.arange(a, b) - at) * mm for a, b, at, mm in zip(start, stop, centre, voxel_mm, strict=True)
        ]
        lesion, wall = (
            draw(rng, offsets_mm, diameter_mm),
            wall_share(hu[box], voxel_mm, diameter_mm),
        )
        in_lung = lesion.occupancy * (1 - wall)
        if in_lung.sum() <= _LEAST_IN_LUNG * lesion.occupancy.sum():
            continue
        blur = rng.uniform(0.2, 0.7)
        imaging = [gaussian(axis, axis, blur * mm) for axis, mm in zip(offsets_mm, voxel_mm, strict=True)]
        noise_hu = rng.standard_normal(wall.shape, np.float32) * np.float32(rng.uniform(0, 25) / voxel_mm[1])
        hu[box] = composite(hu[box], lesion, imaging, wall * rng.choice([1, 1, 0.5]), noise_hu)
        volume_mm3 = (lesion.occupancy + in_lung).sum() / 2 * voxel_mm.prod()
        return np.array([*(start + ndimage.center_of_mass(in_lung)), np.cbrt(6 / np.pi * volume_mm3)])
    return None
