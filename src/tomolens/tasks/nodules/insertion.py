"""Lifting a real nodule out of its lung, and blending it into another where nodules grow."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tomolens.core.arrays import Array, Hu, thicken

_TISSUE_HU = 30.0
_USUAL_LUNG_HU = -850.0


@dataclass(frozen=True)
class Lifted:
    """A nodule without its surroundings.

    Attributes:
        excess_hu: (slice, row, column), what it adds to the lung around it. It fades to 0 just outside
            the outline, so it has no edge but the nodule's own.
        control_hu: The same blend of the lung beside it: its scan's noise, and no nodule.
    """

    excess_hu: Hu
    control_hu: Hu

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


def blend_into(hu: Hu, excess_hu: Hu) -> Hu:
    """A nodule takes the place of air, so a vessel or a wall that it overlaps grows no denser."""
    lung = hu[hu < -500]
    lung_hu = np.float32(np.median(lung[::7]) if lung.size else _USUAL_LUNG_HU)
    air = np.clip((_TISSUE_HU - hu) / (_TISSUE_HU - lung_hu), 0, 1.15)
    # What is denser than tissue is calcium, which shows wherever it lies.
    calcium = np.maximum(excess_hu - (_TISSUE_HU - lung_hu), 0)
    return hu + (excess_hu - calcium) * air + calcium


_TRIES = 24
# About as many of LIDC's nodules touch the wall or a vessel.
_TOUCHING_SHARE = 0.4


@dataclass(frozen=True)
class SourceNodule:
    """A lifted nodule. `centre` is an index into it, and `diameter_mm` that of a ball of its volume."""

    lifted: Lifted
    voxel_mm: tuple[float, float, float]
    centre: Array
    diameter_mm: float
    reach_mm: Array

    @classmethod
    def from_crop(
        cls, hu: Hu, mask: Array, voxel_mm: tuple[float, float, float], grid_mm: Array
    ) -> "SourceNodule":
        """Smoothed as resampling to `grid_mm` smooths the scan that will receive it."""
        lifted, voxels = Lifted.from_crop(hu, mask, voxel_mm), np.argwhere(mask)
        sigma = np.sqrt(np.maximum(np.square(grid_mm / voxel_mm) - 1, 0) / 6)
        excess, control = (
            ndimage.gaussian_filter(a, sigma, mode="constant") for a in (lifted.excess_hu, lifted.control_hu)
        )
        offsets_mm = (voxels - voxels.mean(0)) * voxel_mm
        across_mm = np.linalg.norm(offsets_mm[:, 1:], axis=1).max() + 2
        reach_mm = np.array([np.abs(offsets_mm[:, 0]).max() + voxel_mm[0] + 2, across_mm, across_mm])
        diameter_mm = float(np.cbrt(6 / np.pi * len(voxels) * np.prod(voxel_mm)))
        return cls(Lifted(excess, control), voxel_mm, voxels.mean(0), diameter_mm, reach_mm)


def insert_nodule(
    hu: Hu,
    voxel_mm: Array,
    thickness_mm: float,
    source: SourceNodule,
    places: Array,
    taken: Array,
    rng: np.random.Generator,
    vary: bool = True,
    control: bool = False,
) -> Array | None:
    """Blend `source` into `hu`, in place, at one of the (n, 3) indices `places`.

    Args:
        taken: (n, 4) indices and diameters in mm of what it must keep clear of.
        vary: Whether it is also stretched and made fainter or denser, besides being turned.
        control: Blend in the noise beside the nodule instead, so that blending itself is no sign of one.

    Returns:
        Its index and diameter, as a row of `taken`; None if there was no room.
    """
    zoom = np.exp(rng.uniform(-0.2, 0.15) + rng.uniform(-0.1, 0.1, 3)) if vary else np.ones(3)
    diameter_mm = source.diameter_mm * float(np.cbrt(zoom.prod()))
    place = _place(hu, voxel_mm, diameter_mm, places, taken, rng)
    if place is None:
        return None
    centre = place + rng.uniform(-0.5, 0.5, 3)
    reach = np.ceil(source.reach_mm * zoom.max() / voxel_mm).astype(int) + 1
    start, stop = np.maximum(place - reach, 0), np.minimum(place + reach + 1, hu.shape)
    turn = Rotation.from_euler("x", rng.uniform(0, 360), degrees=True).as_matrix() * rng.choice([-1, 1], 3)
    matrix = turn * voxel_mm / (zoom * source.voxel_mm)[:, None]
    lifted_hu = source.lifted.control_hu if control else source.lifted.excess_hu
    offset = source.centre - matrix @ (centre - start)
    excess = ndimage.affine_transform(
        lifted_hu, matrix, offset, tuple(stop - start), order=1, mode="grid-constant"
    )
    if thickness_mm > 1.3 * max(source.voxel_mm[0], voxel_mm[0]):
        excess = thicken(excess, thickness_mm / voxel_mm[0], rng.random())
    if vary:
        excess *= rng.uniform(0.3, 0.7) if diameter_mm > 6 and rng.random() < 0.15 else rng.uniform(0.9, 1.1)
    box = tuple(map(slice, start, stop))
    hu[box] = blend_into(hu[box], excess)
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
