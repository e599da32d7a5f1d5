"""The lungs of a scan from `core.volumes.on_grid`, with whatever grows on their walls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.regions import dilate, erode, opened
from tomolens.core.scan import Scan

_AERATED_BELOW_HU = -400
# Lung holds some tissue, which gas in the bowel does not. Only a large part may be as dark as emphysema.
_LUNG_HU, _EMPHYSEMA_HU = -920, -975
_SMALLEST_ML, _LARGE_ML = 25.0, 600.0
# A fold of the skin, or the foam in a table, has open air in more of its surroundings than this.
_OPEN = 0.15
# Dents in the wall up to this width are nodules or vessels, and belong to the lung.
_DENT_MM = 30.0
# More than the trachea's cross-section.
_CUT_MM2 = 1000.0


@dataclass(frozen=True)
class Lungs:
    """`aerated` and `body` are boolean, on a grid with half the voxels of `shape` along each axis."""

    aerated: Array
    body: Array
    coarse_mm: Array
    shape: tuple[int, ...]

    @property
    def volume_ml(self) -> float:
        return float(self.aerated.sum() * self.coarse_mm.prod() / 1000)

    @cached_property
    def region(self) -> Array:
        """On the scan's grid: the lungs with their vessels, nodules on the wall, and a thin margin."""
        radii = (_DENT_MM / self.coarse_mm).astype(int) // 2
        region = erode(dilate(self.aerated, radii), radii - 1)
        # The last axis first, while there is least to copy one value at a time.
        for axis, size in reversed([*enumerate(self.shape)]):
            region = region.take(np.minimum(np.arange(size) // 2, region.shape[axis] - 1), axis)
        return region

    @property
    def cut_off(self) -> list[str]:
        """Where the scan ends before the lungs do."""
        lung, (depth, row, column) = self.aerated, self.coarse_mm
        edge = lung[:, [0, -1]].sum() * depth * column + lung[:, :, [0, -1]].sum() * depth * row
        areas = {"top": lung[-1].sum() * row * column, "bottom": lung[0].sum() * row * column, "side": edge}
        return [name for name, area_mm2 in areas.items() if area_mm2 > _CUT_MM2]

    def side(self, index: Array) -> str:
        """Whether a (slice, row, column) of the scan's grid lies in the patient's left or right lung."""
        voxels, on_left = self._halves
        nearest = (((voxels - index / 2) * self.coarse_mm) ** 2).sum(1).argmin()
        return "left" if on_left[nearest] else "right"

    @cached_property
    def _halves(self) -> tuple[Array, Array]:
        """A lung may cross the midline, so the two are worn down until they part."""
        midline = np.average(np.arange(self.body.shape[2]), weights=self.body.sum((0, 1)))
        for radius in (1, 2, 4):
            parts = ndimage.label(erode(self.aerated, np.full(3, radius)))[0]
            voxels = np.argwhere(parts)
            numbers = parts[tuple(voxels.T)]
            sizes = np.bincount(numbers, minlength=1)
            on_left = np.bincount(numbers, voxels[:, 2], 1) > midline * sizes
            if min(sizes[on_left].max(initial=0), sizes[~on_left].max(initial=0)) > 0.1 * sizes.max():
                return voxels[::5], on_left[numbers[::5]]
        voxels = np.argwhere(self.aerated)[::5]
        return voxels, voxels[:, 2] > midline


def find_lungs(scan: Scan) -> Lungs:
    """Aerated tissue that the body encloses, even where a small field of view cuts the body."""
    hu, coarse_mm = _halved(scan.hu), 2 * np.array(scan.geometry.spacing_mm)
    aerated = hu < _AERATED_BELOW_HU
    # Opened, so that the table's thin shell and the patient's clothes enclose nothing.
    solids = ndimage.label(opened(~aerated, np.array([0, 1, 1])))[0]
    body = solids == 1 + np.bincount(solids.ravel(), minlength=2)[1:].argmax()
    body = _between(body, 1) | _between(body, 2)

    parts = ndimage.label(aerated & body)[0]
    volumes_ml = np.bincount(parts.ravel()) * coarse_mm.prod() / 1000
    boxes, lungs = ndimage.find_objects(parts), np.zeros_like(aerated)
    for number in np.flatnonzero(volumes_ml[1:] > _SMALLEST_ML) + 1:
        box = tuple(slice(max(side.start - 4, 0), side.stop + 4) for side in boxes[number - 1])
        part = parts[box] == number
        core, rim = erode(part, np.ones(3, int)), dilate(part, np.array([0, 4, 4])) & ~part
        darkest_hu = _EMPHYSEMA_HU if volumes_ml[number] > _LARGE_ML else _LUNG_HU
        if (
            core.any()
            and np.median(hu[box][core]) > darkest_hu
            and (aerated & ~body)[box][rim].sum() < _OPEN * rim.sum()
        ):
            lungs[box] |= part
    return Lungs(lungs, body, coarse_mm, scan.geometry.shape)


def _between(mask: Array, axis: int) -> Array:
    """Voxels with some of `mask` on both sides of them along an axis."""
    after = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return np.logical_or.accumulate(mask, axis) & after


def _halved(hu: Hu) -> Hu:
    for axis in range(3):
        along = np.moveaxis(hu, axis, 0)
        hu = np.moveaxis((along[:-1:2] + along[1::2]) / 2, 0, axis) if len(along) > 1 else hu
    return hu
