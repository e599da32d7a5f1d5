"""Real nodules and tumours with outlines, as examples for the outliner and as shapes to insert."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tomolens.core.arrays import Array, Hu
from tomolens.core.regions import Region, ball_diameter_mm, reach
from tomolens.core.resample import axial_axis
from tomolens.core.scan import Scan
from tomolens.datasets.labelled import Labelled
from tomolens.tasks.nodules.crops import IN_PLANE, Crop
from tomolens.tasks.nodules.lesions import Lesion
from tomolens.tasks.nodules.types import lung_level_hu, tissue_share

_RIM_WEIGHT = 0.3
_SMALLEST_SOURCE_MM, _MARGIN_MM = 11.0, 12.0


@dataclass(frozen=True, eq=False)
class RealLesion:
    """A real lesion in its surroundings.

    Attributes:
        occupancy: The share of each voxel that it takes. It sums to the volume of its outline.
        weight: Less than 1 at the rim, which a drawing places less surely than a simulation does.
        texture: From 1 (ground-glass) to 5 (solid), if it is known.
        calcified: Whether it is calcium throughout, if that is known.
    """

    hu: Hu
    occupancy: Array
    weight: Array
    voxel_mm: Array
    texture: int | None = None
    calcified: bool | None = None

    @classmethod
    def of(
        cls, hu: Hu, mask: Array, voxel_mm: Sequence[float], texture: int | None, calcified: bool | None
    ) -> Self:
        """An outline takes whole slices, so its volume is shared among the densest voxels near it."""
        mask = ndimage.binary_fill_holes(mask, IN_PLANE)
        near, inner = ndimage.binary_dilation(mask, IN_PLANE), ndimage.binary_erosion(mask, iterations=2)
        lung_hu = lung_level_hu(hu[~near])
        usual_hu = max(float(np.quantile(hu[mask], 0.7 if texture == 5 else 0.4)), lung_hu + 50)
        density = np.maximum(tissue_share(hu, lung_hu, min(usual_hu, 0)), inner)
        rank = (density + ndimage.gaussian_filter(mask.astype(np.float32), (0, 1, 1))) * near
        level = np.sort(rank[near])[-mask.sum()]
        occupancy = np.clip(0.5 + 2 * (rank - level), 0, 1) * near
        rim = near & ~ndimage.binary_erosion(mask, IN_PLANE)
        weight = np.where(rim, _RIM_WEIGHT, 1).astype(np.float32)
        return cls(hu, occupancy.astype(np.float32), weight, np.array(voxel_mm), texture, calcified)

    @classmethod
    def from_crop(cls, crop: Crop) -> Self:
        return cls.of(crop.hu, crop.outline, crop.voxel_mm, crop.texture, crop.calcified)

    @classmethod
    def from_region(cls, scan: Scan, region: Region) -> Self:
        voxel_mm = scan.geometry.spacing_mm
        margin = reach(_MARGIN_MM + 0.8 * ball_diameter_mm(region, scan.geometry), voxel_mm)
        start, stop = np.maximum(region.corner - margin, 0), margin + region.corner + region.inside.shape
        hu = np.maximum(scan.hu[tuple(map(slice, start, stop))], -1024)
        mask = np.zeros(hu.shape, bool)
        mask[tuple((region.indices - start).T)] = True
        return cls.of(hu, mask, voxel_mm, None, None)

    @property
    def diameter_mm(self) -> float:
        """Of the ball with its volume."""
        return float(np.cbrt(6 / np.pi * self.occupancy.sum() * self.voxel_mm.prod()))

    @property
    def is_whole(self) -> bool:
        """Whether it ends before its block does."""
        areas = self.occupancy.sum((1, 2))
        return bool(max(areas[0], areas[-1]) < 0.3 * areas.max())


def lesions_in(series: Labelled) -> list[RealLesion]:
    """Those of an axial scan's annotations that count and have an outline."""
    regions = [one.region for one in series.marks or () if one.counts and one.region]
    if not (regions and series.best.geometry.is_regular and axial_axis(series.best.geometry) == 0):
        return []
    scan = series.load()
    return [RealLesion.from_region(scan, region) for region in regions]


class SourceLesion:
    """A real lesion lifted from its lung, to be inserted into another at any size and angle."""

    def __init__(self, real: RealLesion) -> None:
        self.voxel_mm, self.diameter_mm = real.voxel_mm, real.diameter_mm
        self.centre = np.array(ndimage.center_of_mass(real.occupancy))
        self.is_solid = (real.texture or 5) > 3
        lung_hu = lung_level_hu(real.hu[real.occupancy == 0])
        # Its fringe comes along, but no more of a wall that it touched than its own blur would bring.
        fringe = ndimage.gaussian_filter(real.occupancy, 1.2 / real.voxel_mm, mode="constant")
        cover = np.minimum(tissue_share(real.hu, lung_hu, -60), np.maximum(real.occupancy, fringe))
        self._fields = real.occupancy, cover.astype(np.float32)

    def lesion(self, rng: np.random.Generator, offsets_mm: Sequence[Array], diameter_mm: float) -> Lesion:
        """Takes the same arguments as `random_lesion`."""
        steps_mm, first_mm = (
            np.array([axis[1] - axis[0] for axis in offsets_mm]),
            [a[0] for a in offsets_mm],
        )
        angles = rng.uniform(-1, 1, 3) * (180, 30, 30)
        turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * rng.choice([-1, 1], 3)
        to_source = turn * (self.diameter_mm / diameter_mm) / self.voxel_mm[:, None]
        shape = tuple(map(len, offsets_mm))
        occupancy, cover = (
            ndimage.affine_transform(
                field, to_source * steps_mm, self.centre + to_source @ first_mm, shape, order=1
            )
            for field in self._fields
        )
        # Enlarging it has enlarged its blur too.
        gain = np.float32(np.clip(diameter_mm / self.diameter_mm, 1, 3) ** rng.random())
        occupancy = np.clip(0.5 + gain * (occupancy - 0.5), 0, 1)
        if self.is_solid:
            cover = np.clip(0.5 + gain * (cover - 0.5), 0, 1)
        solid = occupancy if self.is_solid else occupancy * np.clip(5 * (cover - 0.6), 0, 1)
        return Lesion(occupancy, solid, np.zeros_like(cover), cover, cover * np.float32(rng.uniform(10, 80)))


def sources_among(real: Sequence[RealLesion]) -> list[SourceLesion]:
    """Those that are large enough, and whole enough, to stand for a mass."""
    return [SourceLesion(one) for one in real if one.diameter_mm > _SMALLEST_SOURCE_MM and one.is_whole]
