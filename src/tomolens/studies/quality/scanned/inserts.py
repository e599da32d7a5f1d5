"""A phantom's round inserts: finding them, and fitting their edges to a fraction of a pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage, optimize
from scipy.special import ndtr

from tomolens.core.arrays import Array, Hu, spread
from tomolens.core.scan import Scan
from tomolens.simulate.phantom import disc
from tomolens.studies.quality.scanned.cylinder import Cylinder, central, runs
from tomolens.studies.quality.scanned.regions import Insert

DIAMETERS_MM = (9.0, 40.0)
# An insert shows as a level core within a level ring, for some radius here that is near its own.
_TRIED_RADII_MM = (6.0, 8.5, 12.0, 16.5)
_CORE_SHARE, _RING_SHARE, _RING_MM = 0.6, 1.35, 3.5
_LEAST_SEPARATION = 2.5
_LEAST_CONTRAST_HU = 10.0
_OUTERMOST_SHARE = 0.85
_MOST_SEARCHED_SLABS = 60
_FARTHEST_REACH_MM = 8.0
_PLATEAU_SHARE, _PLATEAU_SIGMAS = 0.04, 4.0
# What a fit may leave unexplained beyond the noise, and how soft its edge may be, for a round insert.
_MISFIT_SHARE = 0.08
_BLUR_SHARE = 0.3


class _Blob(NamedTuple):
    """In cells."""

    row: int
    column: int
    radius_mm: float


@dataclass(frozen=True)
class Rod:
    """An insert as fitted. Lengths are in mm, from the image's corner.

    Attributes:
        centres_mm: (slice, 2), down and across. They follow a tilted phantom from slice to slice.
        is_round: Whether a disc with a crisp edge fits. If not, the rod is where it was said to be.
    """

    indices: range
    centres_mm: Array
    radius_mm: float
    is_round: bool

    @classmethod
    def fit(cls, scan: Scan, insert: Insert, pixel_mm: float) -> Self:
        """By least squares: a blurred disc whose centre moves along a straight line through the slices."""
        centre_mm = (np.array([insert.row, insert.column]) + 0.5) * pixel_mm
        given = cls(
            insert.indices, np.tile(centre_mm, (len(insert.indices), 1)), insert.diameter_mm / 2, False
        )
        hu, down_mm, across_mm = given.surroundings(scan, pixel_mm)
        depth_mm = np.concatenate([[0], np.cumsum(scan.geometry.gaps_mm)])[list(insert.indices)]
        depth_mm = (depth_mm - depth_mm.mean())[:, None]
        near = np.hypot(down_mm[0], across_mm[0]) < given.radius_mm + given.reach_mm
        hu, down_mm, across_mm = hu[:, near], down_mm[:, near], across_mm[:, near]

        def cover(shape: Array) -> Array:
            down, across, down_slope, across_slope, radius, blur = shape
            distance = np.hypot(
                down_mm - down - down_slope * depth_mm, across_mm - across - across_slope * depth_mm
            )
            inside = ndtr((radius - distance) / blur).ravel()
            return inside - inside.mean()

        values = (hu - hu.mean(dtype=np.float64)).ravel()

        def contrast_hu(inside: Array) -> float:
            return float(inside @ values / (inside @ inside + 1e-9))

        def misfit(shape: Array) -> Array:
            inside = cover(shape)
            return values - contrast_hu(inside) * inside

        radius, steepest = given.radius_mm, 0.2
        start = [0, 0, 0, 0, radius, pixel_mm]
        least = [-radius, -radius, -steepest, -steepest, radius / 2, pixel_mm / 10]
        most = [radius, radius, steepest, steepest, 2 * radius, radius + pixel_mm]
        found = optimize.least_squares(misfit, start, bounds=(least, most), ftol=1e-5, max_nfev=25)
        *_, radius_mm, blur_mm = found.x
        contrast = abs(contrast_hu(cover(found.x)))
        # Noise differs from slice to slice, but the misfit of a wrong shape does not.
        residuals = found.fun.reshape(hu.shape)
        shared_hu2 = (
            np.mean(residuals[: len(hu) // 2] * residuals[(len(hu) + 1) // 2 :]) if len(hu) > 1 else 0
        )
        is_round = (
            contrast > _LEAST_CONTRAST_HU / 2
            and blur_mm < _BLUR_SHARE * radius_mm
            and shared_hu2 < (_MISFIT_SHARE * contrast) ** 2 + 0.25 * residuals.var()
        )
        if not is_round:
            return given
        return cls(insert.indices, centre_mm + found.x[:2] + depth_mm * found.x[2:4], radius_mm, True)

    @property
    def reach_mm(self) -> float:
        """How far its edge is followed, on either side."""
        return min(0.8 * self.radius_mm, _FARTHEST_REACH_MM)

    def as_insert(self, pixel_mm: float) -> Insert:
        row, column = (self.centres_mm.mean(axis=0) / pixel_mm - 0.5).round(1)
        first, last, diameter_mm = self.indices[0] + 1, self.indices[-1] + 1, round(2 * self.radius_mm, 1)
        return Insert(first_slice=first, last_slice=last, row=row, column=column, diameter_mm=diameter_mm)

    def surroundings(self, scan: Scan, pixel_mm: float) -> tuple[Hu, Array, Array]:
        """(slice, row, column) values around the rod, and each one's place below and right of its centre."""
        half_mm = self.radius_mm + self.reach_mm
        first = np.maximum(0, (self.centres_mm.min(axis=0) - half_mm) // pixel_mm).astype(int)
        last = np.minimum(scan.geometry.size, (self.centres_mm.max(axis=0) + half_mm) // pixel_mm + 1)
        box = np.s_[first[0] : int(last[0]), first[1] : int(last[1])]
        hu = np.stack([scan.slice(index)[box] for index in self.indices])
        down_mm, across_mm = (np.mgrid[box][:, None] + 0.5) * pixel_mm - self.centres_mm.T[:, :, None, None]
        return hu, down_mm, across_mm


def find_inserts(scan: Scan, cylinder: Cylinder) -> list[Insert]:
    """The round inserts of the section that has most, from the least dense."""
    blobs = _blobs(cylinder, spread(list(cylinder.outlines), _MOST_SEARCHED_SLABS))
    most = max(map(len, blobs.values()), default=0)
    if not most:
        return []
    searched = list(blobs)
    richest = max(runs([at for at, index in enumerate(searched) if len(blobs[index]) == most]), key=len)
    middle = searched[richest[len(richest) // 2]]
    plateaus = {blob: _plateau(cylinder, blob, middle) for blob in blobs[middle]}
    # Some inserts run on into the next module, where their surroundings differ.
    first, last = (np.median([run[end] for run in plateaus.values()]) for end in (0, -1))
    slab, inserts = cylinder.slab(middle), []
    for blob in sorted(plateaus, key=lambda blob: slab[blob.row, blob.column]):
        section = central([index for index in plateaus[blob] if first <= index <= last])
        row, column = (np.array(blob[:2]) + 0.5) * cylinder.factor - 0.5
        rough = Insert(
            first_slice=section[0] + 1,
            last_slice=section[-1] + 1,
            row=row,
            column=column,
            diameter_mm=2 * blob.radius_mm,
        )
        rod = Rod.fit(scan, rough, cylinder.pixel_mm)
        if rod.is_round and DIAMETERS_MM[0] <= 2 * rod.radius_mm <= DIAMETERS_MM[1]:
            inserts.append(rod.as_insert(cylinder.pixel_mm))
    return inserts


def _blobs(cylinder: Cylinder, indices: Sequence[int]) -> dict[int, list[_Blob]]:
    """By slice, where a core differs from the ring around it by much more than either varies."""
    shape = cylinder.cells.shape[1:]
    middle = (shape[0] // 2, shape[1] // 2)
    masks = np.array([_core_and_ring(cylinder, _Blob(*middle, mm)) for mm in _TRIED_RADII_MM])
    kernels = fft.rfft2(fft.ifftshift(masks, axes=(2, 3)))
    found = {}
    for index in indices:
        slab = cylinder.slab(index).astype(np.float64)
        mean, square = (fft.irfft2(fft.rfft2(power) * kernels, shape) for power in (slab, slab**2))
        contrast_hu = np.abs(mean[:, 0] - mean[:, 1])
        separation = contrast_hu / np.sqrt(np.maximum(square - mean**2, 0).sum(axis=1) + 1)
        separation *= (contrast_hu > _LEAST_CONTRAST_HU) & (cylinder.radial_share(index) < _OUTERMOST_SHARE)
        parts, count = ndimage.label(separation.max(axis=0) > _LEAST_SEPARATION, np.ones((3, 3)))
        peaks = ndimage.maximum_position(separation.max(axis=0), parts, range(1, count + 1)) if count else []
        found[index] = [_Blob(r, c, _TRIED_RADII_MM[separation[:, r, c].argmax()]) for r, c in peaks]
    return found


def _core_and_ring(cylinder: Cylinder, blob: _Blob) -> Array:
    """(2, row, column) weights that give each one's mean."""
    inner_mm = _RING_SHARE * blob.radius_mm
    core, inner, outer = (
        disc(cylinder.cells.shape[1:], blob[:2], 2 * radius_mm, cylinder.cell_mm).astype(np.float64)
        for radius_mm in (_CORE_SHARE * blob.radius_mm, inner_mm, inner_mm + _RING_MM)
    )
    return np.stack([core / core.sum(), (outer - inner) / (outer - inner).sum()])


def _plateau(cylinder: Cylinder, blob: _Blob, middle: int) -> Sequence[int]:
    """The slices around `middle` in which the insert keeps its contrast."""
    core, ring = _core_and_ring(cylinder, blob)
    contrast_hu = np.tensordot(cylinder.cells, core - ring)
    usual_hu = np.sum(cylinder.slab(middle) * (core - ring))
    noise_hu = cylinder.cells[middle][ring > 0].std() * np.linalg.norm(core - ring)
    tolerance_hu = np.clip(_PLATEAU_SIGMAS * noise_hu, _PLATEAU_SHARE * abs(usual_hu), abs(usual_hu) / 2)
    steady = np.abs(contrast_hu - usual_hu) <= tolerance_hu
    steady[middle] = True
    return next(run for run in runs(np.flatnonzero(steady).tolist()) if middle in run)
