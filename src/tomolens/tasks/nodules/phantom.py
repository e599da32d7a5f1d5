"""A generated chest with branching vessels and two nodules, for the demo and for tests."""

from collections.abc import Iterator

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.regions import Annotation
from tomolens.core.scan import Scan
from tomolens.simulate.phantom import LONG, Ellipsoid, paint_phantom, ribs_of_trunk

# One free in the right lung, and one on the wall of the left.
NODULES = (Annotation((-98.0, -18.0, 10.0), 9.0), Annotation((125.0, 5.0, -10.0), 14.0))

_LUNG_HU, _BLOOD_HU = -860, 40
_CHEST: list[Ellipsoid] = [
    ((0, 0, 0), (165, 118, LONG), 20),  # skin
    ((0, 0, 0), (163, 116, LONG), -105),  # fat
    ((0, 2, 0), (152, 105, LONG), 45),  # body wall
    ((-72, 0, 0), (58, 72, 120), _LUNG_HU),
    ((72, 0, 0), (58, 72, 120), _LUNG_HU),
    ((10, -30, -45), (48, 40, 60), 45),  # heart
    ((18, 18, 0), (12, 12, LONG), 45),  # aorta
    ((0, 68, 0), (15, 14, LONG), 520),  # vertebra
    ((0, 88, 0), (3.5, 13, LONG), 520),
    ((0, 44, 0), (21, 17, LONG), 560),
    ((0, 44, 0), (19, 15, LONG), 190),
    ((0, 69, 0), (9, 8, LONG), 20),
]


def chest_phantom(slices: int = 48, size: int = 360, slice_mm: float = 2.0, nodules: bool = True) -> Scan:
    """Like `body_phantom`, but with the noise of a usual dose, which the detectors expect."""
    scan = paint_phantom(_CHEST + ribs_of_trunk(), slices, size, slice_mm)
    rng, tissue = np.random.default_rng(3), np.zeros(scan.geometry.shape, np.float32)
    for side in (-1, 1):
        for heading in ((1, -0.7, 0.5), (1, 0.8, 0.4), (1, 0.5, -0.7), (1, -0.4, -0.5)):
            start, direction = np.array([side * 16.0, 0, 0]), np.multiply(heading, (side, 1, 1))
            for one, other, radius_mm in _branches(rng, start, direction, 3.2):
                _draw_capsule(tissue, scan, one, other, radius_mm)
    for annotation in NODULES if nodules else ():
        centre = np.array(annotation.position_mm)
        _draw_capsule(tissue, scan, centre - 0.3, centre + 0.3, annotation.diameter_mm / 2)
    lung = (scan.hu > _LUNG_HU - 20) & (scan.hu < -150)
    hu = scan.hu + lung * tissue * np.clip(_BLOOD_HU - scan.hu, 0, _BLOOD_HU - _LUNG_HU)
    return Scan(scan.geometry, np.rint(hu + 12 * rng.standard_normal(hu.shape, np.float32)))


def _branches(
    rng: np.random.Generator, start: Array, direction: Array, radius_mm: float
) -> Iterator[tuple[Array, Array, float]]:
    direction = direction / np.linalg.norm(direction)
    end = start + direction * (8 + 7 * radius_mm)
    yield start, end, radius_mm
    if radius_mm > 0.7:
        aside = np.cross(direction, rng.standard_normal(3))
        for sign in (-1, 1):
            yield from _branches(
                rng, end, direction + sign * 0.55 * aside / np.linalg.norm(aside), 0.68 * radius_mm
            )


def _draw_capsule(cover: Hu, scan: Scan, one_mm: Array, other_mm: Array, radius_mm: float) -> None:
    """Raise `cover`, the share of each voxel that is filled, along a rounded cylinder."""
    voxel_mm = np.array(scan.geometry.spacing_mm)
    ends = scan.geometry.to_index([one_mm, other_mm])
    reach = radius_mm / voxel_mm + 2
    start, stop = np.clip([ends.min(0) - reach, ends.max(0) + reach], 0, cover.shape).astype(int)
    offsets = (np.moveaxis(np.indices(stop - start), 0, -1) + start - ends[0]) * voxel_mm
    along = (ends[1] - ends[0]) * voxel_mm
    offsets -= np.clip(offsets @ along / (along @ along), 0, 1)[..., None] * along
    filled = np.clip((radius_mm - np.linalg.norm(offsets, axis=-1)) / 1.6 + 0.5, 0, min(radius_mm, 1))
    box = tuple(map(slice, start, stop))
    cover[box] = np.maximum(cover[box], filled)
