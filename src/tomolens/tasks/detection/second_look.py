"""Looking for a lesion of one scan at its place in the other."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.core.change import Position
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Proposal
from tomolens.core.padding import AIR_HU, padding_mask
from tomolens.core.regions import Region, ball_diameter_mm
from tomolens.core.resample import slice_axis
from tomolens.core.scan import Scan
from tomolens.tasks.base import DetectorJob

# The share of a lesion that the other scan must show, or its volume there would be too small.
_LEAST_COVERED = 0.9
# A lesion's surroundings lie between these distances from its outline.
_AROUND_MM = (1.5, 4.5)
# It is there if this share of its contrast is. One that has doubled in volume leaves a half.
_LEAST_CONTRAST = 0.4
# A blob stands alone if nothing around it has this share of its contrast. A vessel runs on.
_ALONE = 0.5
_SMOOTHING_MM, _MISPLACED_MM, _MOST_POINTS = 0.7, 2.0, 2000


@dataclass(frozen=True)
class Place:
    """Where a lesion of `scan` lies in `other`. `carry` maps (..., 3) LPS points from one to the other."""

    scan: Scan
    region: Region
    other: Detection
    carry: Callable[[Array], Array]

    @cached_property
    def centre_mm(self) -> Position:
        x, y, z = self._points_mm.mean(0).tolist()
        return x, y, z

    @cached_property
    def is_covered(self) -> bool:
        """Whether the other scan shows it: not beyond its ends or field, in a gap, or hidden by metal."""
        scan, hidden = self.other.scan, self.other.not_assessed
        geometry, voxels = scan.geometry, self._voxels
        shown = ((voxels >= 0) & (voxels < geometry.shape)).all(1)
        depths_mm = (geometry.to_patient(voxels) - self._points_mm) @ geometry.normal
        shown &= np.abs(depths_mm) <= geometry.coarsest_mm
        for index in np.unique(voxels[shown, 0]).tolist():
            here, unseen = shown & (voxels[:, 0] == index), padding_mask(scan.slice(index))
            unseen |= hidden.labels[index] > 0 if hidden else False
            shown[here] = ~unseen[tuple(voxels[here, 1:].T)]
        return bool(shown.mean() >= _LEAST_COVERED)

    @cached_property
    def contrast_kept(self) -> float:
        """The share of its contrast that the other scan shows: 1 if the same, 0 if nothing is there."""
        own_hu, there_hu = self._contrasts_hu
        return float(own_hu @ there_hu / (own_hu @ own_hu + 1))

    @property
    def is_empty(self) -> bool:
        """Whether the other scan shows the place, and nothing like the lesion there."""
        return self.is_covered and self.contrast_kept < _LEAST_CONTRAST

    def share_within(self, region: Region) -> float:
        """How much of it lies in a region of the other scan."""
        voxels = self._voxels - region.corner
        voxels = voxels[((voxels >= 0) & (voxels < region.inside.shape)).all(1)]
        return float(region.inside[tuple(voxels.T)].sum() / len(self._voxels))

    def look(self, job: DetectorJob) -> Proposal | None:
        """The lesion's outline in the other scan, or None if nothing is there.

        An outliner outlines something wherever it is pointed, so the images decide. Either they show much of
        the lesion's own contrast at the place, or the outline is of a blob like it that stands alone.
        """
        diameter_mm = ball_diameter_mm(self.region, self.scan.geometry)
        try:
            found = job.outline(self.other.scan, self.centre_mm, diameter_mm)
        except TomolensError:
            return None
        if self.contrast_kept >= _LEAST_CONTRAST:
            return found
        blob = _Neighbourhood(self.other.scan, found.region)
        off_mm = np.linalg.norm(np.subtract(found.region.centre_mm(blob.scan.geometry), self.centre_mm))
        is_there = off_mm <= diameter_mm / 2 + _MISPLACED_MM and blob.stands_alone(
            float(self._contrasts_hu[0].mean())
        )
        return found if is_there else None

    @cached_property
    def _contrasts_hu(self) -> tuple[Array, Array]:
        """Of each of its voxels, in its own scan and in the other, smoothed to hide their thickness."""
        block = _Neighbourhood(self.scan, self.region, self.other.scan.geometry.coarsest_mm)
        return block.contrast_hu(block.hu), block.contrast_hu(block.sample(self.other.scan, self.carry))

    @cached_property
    def _points_mm(self) -> Array:
        indices = self.region.indices
        return self.carry(self.scan.geometry.to_patient(indices[:: len(indices) // _MOST_POINTS + 1]))

    @cached_property
    def _voxels(self) -> Array:
        return np.rint(self.other.scan.geometry.to_index(self._points_mm)).astype(int)


class _Neighbourhood:
    """A block of a scan about a region, with the masks `inside` and `around`.

    Contrasts are smoothed across slices by half of `slice_mm`.
    """

    def __init__(self, scan: Scan, region: Region, slice_mm: float = 0.0) -> None:
        self.scan, voxel_mm = scan, np.array(scan.geometry.spacing_mm)
        margin = np.ceil(_AROUND_MM[1] / voxel_mm).astype(int)
        self.start = np.maximum(region.corner - margin, 0)
        self.hu = scan.hu[tuple(map(slice, self.start, region.corner + margin + region.inside.shape))]
        self.inside = np.zeros(self.hu.shape, bool)
        self.inside[replace(region, corner=tuple(region.corner - self.start)).box] = region.inside
        distance_mm = ndimage.distance_transform_edt(~self.inside, voxel_mm)
        # At least the next slice, however thick.
        self.around = (distance_mm > _AROUND_MM[0]) & (distance_mm <= max(_AROUND_MM[1], *voxel_mm))
        self._sigma = _SMOOTHING_MM / voxel_mm
        across = slice_axis(scan.geometry)
        self._sigma[across] = max(_SMOOTHING_MM, slice_mm / 2) / voxel_mm[across]

    def sample(self, other: Scan, carry: Callable[[Array], Array]) -> Array:
        """The other scan's values at the places of this block's voxels."""
        points_mm = self.scan.geometry.to_patient(np.moveaxis(np.indices(self.hu.shape), 0, -1) + self.start)
        places = np.moveaxis(other.geometry.to_index(carry(points_mm)), -1, 0)
        return ndimage.map_coordinates(other.hu, places, order=1, mode="nearest")

    def contrast_hu(self, hu: Array) -> Array:
        """Of each voxel within the region."""
        return self._excess_hu(hu)[self.inside]

    def stands_alone(self, like_hu: float) -> bool:
        """Whether the region has a fair share of the contrast `like_hu`, and nothing around it has."""
        excess_hu = self._excess_hu(self.hu) * np.sign(like_hu)
        peak_hu = np.quantile(excess_hu[self.inside], 0.9)
        brightest_hu = excess_hu[self.around].max(initial=0)
        return bool(peak_hu >= _LEAST_CONTRAST * abs(like_hu) and brightest_hu < _ALONE * peak_hu)

    def _excess_hu(self, hu: Array) -> Array:
        """Over the background. That is the commonest value around, which a wall or a cortex does not move."""
        hu = ndimage.gaussian_filter(np.maximum(hu, AIR_HU), self._sigma)
        around = np.sort(hu[self.around if self.around.any() else self.inside])
        third = len(around) // 3
        densest = int((around[third:] - around[: len(around) - third]).argmin())
        return hu - around[densest + third // 2]
