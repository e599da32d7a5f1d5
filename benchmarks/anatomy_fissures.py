"""Moving the borders between roughly placed lobes onto the fissures.

A fissure is a smooth sheet, a little denser than lung, that no vessel crosses. Each is sought as a height
above a plane, by dynamic programming along the plane's rows and columns.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from benchmarks.anatomy_registration import VOXEL_MM

FINE_MM = np.array([1.0, 1.0, 1.0])
# The lobes above or before each fissure, and those on its other side.
FISSURES = {"left": ((1,), (2,)), "right": ((3, 4), (5,)), "horizontal": ((3,), (4,))}
STEP_MM, HALF_WIDTH_MM = 2.0, 150
# Each pass: how far it looks to either side, and how widely it averages along the sheet.
PASSES_MM = ((36, 2.0), (14, 3.0), (6, 4.0))
VESSEL_HU, VESSEL_COST, SLOPE_COST = 150, 1.0, 0.35


@dataclass(frozen=True)
class Sheet:
    """Heights on a square grid. The rows of `axes` are the grid's two directions and the height's."""

    centre_mm: np.ndarray
    axes: np.ndarray
    heights_mm: np.ndarray

    @classmethod
    def through(cls, points_mm, towards_mm):
        """A smooth sheet near some points, whose heights rise towards another."""
        centre = points_mm.mean(0)
        axes = np.linalg.svd(points_mm - centre, full_matrices=False)[2]
        axes[2] *= np.sign((towards_mm - centre) @ axes[2])
        local = (points_mm - centre) @ axes.T
        spline = RBFInterpolator(local[:, :2], local[:, 2], smoothing=30.0 * len(local))
        grid = _plane_mm()
        return cls(centre, axes, spline(grid.reshape(-1, 2)).reshape(grid.shape[:2]))

    def points_mm(self, offsets_mm):
        """(row, column, offset, 3)."""
        base = self.centre_mm + _plane_mm() @ self.axes[:2]
        return base[:, :, None] + (self.heights_mm[..., None] + offsets_mm)[..., None] * self.axes[2]

    def is_above(self, points_mm):
        local = (points_mm - self.centre_mm) @ self.axes.T
        places = (local[:, :2].T + HALF_WIDTH_MM) / STEP_MM
        return local[:, 2] > ndimage.map_coordinates(self.heights_mm, places, order=1, mode="nearest")


def on_fissures(lobes, fine_hu, points_mm=None):
    """`lobes`, labelled 1 to 5 on the network's grid, divided afresh.

    `fine_hu` is the scan on a grid of `FINE_MM`. `points_mm` gives, for any fissure that registration
    misplaces, some points near it, measured like the grids from the volume's corner.
    """
    lobes = lobes.copy()
    for name, (upper, lower) in FISSURES.items():
        above, below = np.isin(lobes, upper), np.isin(lobes, lower)
        voxels = np.argwhere(above | below)
        given = (points_mm or {}).get(name)
        border = _mm(np.argwhere(above & ndimage.binary_dilation(below)))
        start = np.array(given, float) if given else border[:: len(border) // 150 + 1]
        sheet = Sheet.through(start, _mm(np.argwhere(above)).mean(0))
        core = ndimage.binary_erosion(above | below, iterations=2)
        for reach_mm, average_mm in PASSES_MM[1 if given else 0 :]:
            sheet = _refitted(sheet, fine_hu, core, reach_mm, average_mm)
        is_above = sheet.is_above(_mm(voxels))
        if len(upper) > 1:
            # What the right upper and middle lobes gain goes to the nearer of the two.
            nearest = ndimage.distance_transform_edt(
                ~above[:, ::2, ::2], return_distances=False, return_indices=True
            )
            upper = lobes[:, ::2, ::2][tuple(nearest)][tuple((voxels // (1, 2, 2)).T)]
        lobes[tuple(voxels.T)] = np.where(is_above, upper, lower)
    return lobes


def _mm(indices):
    return (indices + 0.5) * VOXEL_MM


def _plane_mm():
    side = np.arange(-HALF_WIDTH_MM, HALF_WIDTH_MM + 1, STEP_MM)
    return np.stack(np.meshgrid(side, side, indexing="ij"), -1)


def _refitted(sheet, fine_hu, core, reach_mm, average_mm):
    offsets_mm = np.arange(-reach_mm, reach_mm + 1.0)
    points = np.moveaxis(sheet.points_mm(offsets_mm), -1, 0)
    inside = ndimage.map_coordinates(core, (points.T / VOXEL_MM - 0.5).T, order=0)
    hu = np.zeros(inside.shape, np.float32)
    hu[inside] = ndimage.map_coordinates(fine_hu, (points[:, inside].T / FINE_MM - 0.5).T, order=1)
    costs = _costs(hu, inside, average_mm / STEP_MM)
    costs += 0.15 * (offsets_mm / reach_mm) ** 2
    # Paths along rows inform those along columns and the other way round, so that the sheet holds together.
    chosen = sum(_along_paths(_along_paths(costs, axis) / 8, 1 - axis) for axis in (0, 1)).argmin(2)
    known = np.take_along_axis(inside, chosen[..., None], 2)[..., 0]
    shift_mm = _averaged(ndimage.median_filter(offsets_mm[chosen], 7), known, 3)
    wide_mm = _averaged(shift_mm, known, 12)
    trust = np.clip(3 * ndimage.gaussian_filter(known.astype(float), 3), 0, 1)
    return replace(sheet, heights_mm=sheet.heights_mm + trust * shift_mm + (1 - trust) * wide_mm)


def _averaged(values, known, sigma):
    weight = ndimage.gaussian_filter(known.astype(np.float32), sigma)
    return ndimage.gaussian_filter(values * known, sigma) / (weight + 1e-4)


def _costs(hu, inside, along):
    """Low on a thin bright sheet, and high among vessels."""
    level = _averaged(np.minimum(hu, np.median(hu[inside]) + VESSEL_HU), inside, (4, 4, 8))
    excess = (hu - level) * inside
    vessels = ndimage.gaussian_filter(excess, (0.5, 0.5, 1)) > VESSEL_HU / 2.5
    clear = np.clip(excess, -VESSEL_HU, VESSEL_HU) * ~ndimage.binary_dilation(excess > 1.5 * VESSEL_HU)
    ridge = -ndimage.gaussian_filter(clear, (along, along, 1.3), order=(0, 0, 2))
    ridge = np.clip(ridge / (ridge[inside].std() + 1e-6), -1, 3)
    crowding = _averaged(vessels.astype(np.float32), inside, (2, 2, 2.5))
    crowding /= crowding[inside].mean()
    return (np.minimum(crowding, 2) * VESSEL_COST - 0.6 - ridge) * inside


def _along_paths(costs, axis):
    """For each place and height, the cost of the best smooth path through it along an axis."""
    costs, total = np.moveaxis(costs, axis, 0), 0
    for direction in (1, -1):
        paths = costs[::direction].copy()
        for before, here in pairwise(paths):
            best = before.copy()
            for jump in (1, 2):
                np.minimum(best[:, jump:], before[:, :-jump] + SLOPE_COST * jump**2, out=best[:, jump:])
                np.minimum(best[:, :-jump], before[:, jump:] + SLOPE_COST * jump**2, out=best[:, :-jump])
            here += best - best.min(1, keepdims=True)
        total = total + paths[::direction]
    return np.moveaxis(total - costs, 0, axis)
