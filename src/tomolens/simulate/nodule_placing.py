"""Putting lifted nodules at places in a lung where nodules grow."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tomolens.core.arrays import Array, Hu
from tomolens.core.slabs import thickened
from tomolens.simulate.nodules import Lifted, blended

_TRIES = 24
# About as many of LIDC's nodules touch the wall or a vessel.
_TOUCHING_SHARE = 0.4


@dataclass(frozen=True)
class Donor:
    """A lifted nodule. `centre` is an index into it, and `diameter_mm` that of a ball of its volume."""

    lifted: Lifted
    voxel_mm: tuple[float, float, float]
    centre: Array
    diameter_mm: float
    reach_mm: Array

    @classmethod
    def from_crop(cls, hu: Hu, mask: Array, voxel_mm: tuple[float, float, float], grid_mm: Array) -> "Donor":
        """Smoothed as resampling to `grid_mm` smooths the scan that will receive it."""
        lifted, voxels = Lifted.from_crop(hu, mask, voxel_mm), np.argwhere(mask)
        sigma = np.sqrt(np.maximum(np.square(grid_mm / voxel_mm) - 1, 0) / 6)
        excess, sham = (
            ndimage.gaussian_filter(a, sigma, mode="constant") for a in (lifted.excess_hu, lifted.sham_hu)
        )
        offsets_mm = (voxels - voxels.mean(0)) * voxel_mm
        across_mm = np.linalg.norm(offsets_mm[:, 1:], axis=1).max() + 2
        reach_mm = np.array([np.abs(offsets_mm[:, 0]).max() + voxel_mm[0] + 2, across_mm, across_mm])
        diameter_mm = float(np.cbrt(6 / np.pi * len(voxels) * np.prod(voxel_mm)))
        return cls(Lifted(excess, sham), voxel_mm, voxels.mean(0), diameter_mm, reach_mm)


def insert_nodule(
    hu: Hu,
    voxel_mm: Array,
    thickness_mm: float,
    donor: Donor,
    places: Array,
    taken: Array,
    rng: np.random.Generator,
    vary: bool = True,
    sham: bool = False,
) -> Array | None:
    """Blend `donor` into `hu`, in place, at one of the (n, 3) indices `places`.

    Args:
        taken: (n, 4) indices and diameters in mm of what it must keep clear of.
        vary: Whether it is also stretched and made fainter or denser, besides being turned.
        sham: Blend in the noise beside the nodule instead, so that blending itself is no sign of one.

    Returns:
        Its index and diameter, as a row of `taken`; None if there was no room.
    """
    zoom = np.exp(rng.uniform(-0.2, 0.15) + rng.uniform(-0.1, 0.1, 3)) if vary else np.ones(3)
    diameter_mm = donor.diameter_mm * float(np.cbrt(zoom.prod()))
    place = _place(hu, voxel_mm, diameter_mm, places, taken, rng)
    if place is None:
        return None
    centre = place + rng.uniform(-0.5, 0.5, 3)
    reach = np.ceil(donor.reach_mm * zoom.max() / voxel_mm).astype(int) + 1
    start, stop = np.maximum(place - reach, 0), np.minimum(place + reach + 1, hu.shape)
    turn = Rotation.from_euler("x", rng.uniform(0, 360), degrees=True).as_matrix() * rng.choice([-1, 1], 3)
    matrix = turn * voxel_mm / (zoom * donor.voxel_mm)[:, None]
    source = donor.lifted.sham_hu if sham else donor.lifted.excess_hu
    offset = donor.centre - matrix @ (centre - start)
    excess = ndimage.affine_transform(
        source, matrix, offset, tuple(stop - start), order=1, mode="grid-constant"
    )
    if thickness_mm > 1.3 * max(donor.voxel_mm[0], voxel_mm[0]):
        excess = thickened(excess, thickness_mm / voxel_mm[0], rng.random())
    if vary:
        excess *= rng.uniform(0.3, 0.7) if diameter_mm > 6 and rng.random() < 0.15 else rng.uniform(0.9, 1.1)
    box = tuple(map(slice, start, stop))
    hu[box] = blended(hu[box], excess)
    return np.array([*centre, diameter_mm])


def _place(
    hu: Hu, voxel_mm: Array, diameter_mm: float, places: Array, taken: Array, rng: np.random.Generator
) -> Array | None:
    """Free in the lung or touching a wall or a vessel, but never buried in one."""
    tried = places[rng.integers(len(places), size=_TRIES)].astype(int) if len(places) else places
    gaps_mm = (
        np.linalg.norm((tried[:, None] - taken[:, :3]) * voxel_mm, axis=2) - (taken[:, 3] + diameter_mm) / 2
    )
    reach = np.ceil(diameter_mm / 2 / voxel_mm).astype(int)
    least, fallback = (0.12 if rng.random() < _TOUCHING_SHARE else 0.0), None
    for place in tried[(gaps_mm > 4).all(1)]:
        tissue = (hu[tuple(map(slice, np.maximum(place - reach, 0), place + reach + 1))] > -450).mean()
        if hu[tuple(place)] < -500 and tissue < 0.42:
            if tissue >= least:
                return place
            fallback = place
    return fallback
