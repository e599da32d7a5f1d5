"""Scans on the grids that 3D networks work on, and the way back."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.grids import with_pixels, with_slices
from tomolens.core.padding import AIR_HU, PADDING_BELOW_HU
from tomolens.core.parallel import remember
from tomolens.core.regions import Region
from tomolens.core.resample import EvenStack, as_acquired
from tomolens.core.scan import Scan

_MOST_VOXELS = 1e9


def on_grid(scan: Scan, voxel_mm: tuple[float, float, float]) -> Scan:
    """The scan in memory, its axes running as nearly as they can to the head, the back and the left.

    Axes are only reordered, flipped and rescaled, so an oblique scan stays oblique. Padding becomes air.
    """
    scan = as_acquired(scan)
    if not scan.geometry.is_regular:
        scan = EvenStack(scan.geometry).resample(scan)
    steps = scan.geometry.affine[2::-1, :3]
    lengths_mm = np.linalg.norm(steps, axis=0)
    orders = [order for order in product(range(3), repeat=3) if len(set(order)) == 3]
    order = max(orders, key=lambda order: np.abs(steps / lengths_mm)[range(3), order].sum())
    wanted_mm = np.array(voxel_mm)[np.argsort(order)]
    shape = np.maximum(np.rint(scan.geometry.shape * lengths_mm / wanted_mm), 1).astype(int)
    if shape.prod(dtype=float) > _MOST_VOXELS:
        sides = " x ".join(f"{mm:,.0f}" for mm in scan.geometry.shape * lengths_mm)
        raise TomolensError(
            f"The scan measures {sides} mm, which is more than a whole body. Check its spacing."
        )
    resized = _resize(scan, *shape.tolist())

    hu, affine = resized.hu.transpose(order), resized.geometry.affine[:, [*order, 3]].copy()
    for axis in np.flatnonzero(steps[range(3), order] < 0).tolist():
        hu = np.flip(hu, axis)
        affine[:, 3] += affine[:, axis] * (hu.shape[axis] - 1)
        affine[:, axis] *= -1
    return Scan(Geometry.from_affine(hu.shape, affine, scan.geometry.thickness_mm, space="LPS"), hu)


def _resize(scan: Scan, slices: int, rows: int, columns: int) -> Scan:
    """Linear interpolation, widened where it shrinks an axis so that no voxel is skipped."""

    @remember
    def plane(index: int) -> Hu:
        return np.asarray(
            Image.fromarray(_padding_to_air(scan.slice(index))).resize(
                (columns, rows), Image.Resampling.BILINEAR
            )
        )

    def blend(index: int) -> Hu:
        step = len(scan) / slices
        weights = 1 - np.abs(np.arange(len(scan)) + 0.5 - (index + 0.5) * step) / max(step, 1)
        near = np.flatnonzero(weights > 1e-6).tolist()
        return sum(plane(k) * np.float32(weights[k] / weights[near].sum()) for k in near)  # type: ignore[return-value]

    return Scan(with_slices(with_pixels(scan.geometry, (rows, columns)), slices), blend)


def _padding_to_air(hu: Hu) -> Hu:
    return np.where(hu < PADDING_BELOW_HU, np.float32(AIR_HU), hu)


def block_around(scan: Scan, centre_mm: ArrayLike, shape: tuple[int, ...], voxel_mm: ArrayLike) -> Scan:
    """A small axial block about an LPS point, interpolated linearly. Beyond the scan its edge is repeated."""
    half_mm = (np.array(shape) - 1) / 2 * voxel_mm
    grid = Geometry.axial(shape, voxel_mm, np.asarray(centre_mm) - half_mm[::-1])
    places = _places(np.zeros(3, int), shape, grid, scan.geometry)
    first, last = np.clip([np.floor(places[0].min()), np.ceil(places[0].max())], 0, len(scan) - 1).astype(int)
    near = np.stack([scan.slice(index) for index in range(first, last + 1)])
    places[0] -= first
    return Scan(grid, np.maximum(ndimage.map_coordinates(near, places, order=1, mode="nearest"), AIR_HU - 24))


def carry_region(
    values: Array, corner: ArrayLike, source: Geometry, target: Geometry, level: float = 0.5
) -> Region | None:
    """The voxels of `target` where `values`, a block of `source` from `corner`, exceed `level`.

    The voxel nearest the block's peak is always among them, so that thick slices lose no small lesion.
    None if nothing exceeds the level, or all of that lies outside `target`.
    """
    values = np.asarray(values, np.float32)
    if not values.max() > level:
        return None
    above = Region.around(values > level, np.asarray(corner))
    ends = list(product(*((part.start - 1, part.stop) for part in above.box)))
    reach = target.to_index(source.to_patient(ends))
    start = np.maximum(np.floor(reach.min(0)), 0).astype(int)
    shape = np.minimum(np.ceil(reach.max(0)) + 1, target.shape).astype(int) - start
    if (shape < 1).any():
        return None
    places = _places(start, tuple(shape), target, source) - np.reshape(corner, (3, 1, 1, 1))
    outside = min(float(values.min()), 2 * level - float(values.max()))
    inside = ndimage.map_coordinates(values, places, order=1, mode="grid-constant", cval=outside) > level
    if not inside.any():
        peak = np.add(np.unravel_index(values.argmax(), values.shape), corner)
        nearest = np.rint(target.to_index(source.to_patient(peak))).astype(int) - start
        if ((nearest < 0) | (nearest >= shape)).any():
            return None
        inside[tuple(nearest)] = True
    return Region.around(inside, start)


def _places(corner: Array, shape: tuple[int, ...], grid: Geometry, other: Geometry) -> Array:
    """(3, *shape): where each voxel of a block of `grid` lies among the indices of `other`."""
    indices = np.indices(shape, np.float64) + corner.reshape(3, 1, 1, 1)
    if grid.is_regular and other.is_regular:
        matrix = np.linalg.solve(other.affine, grid.affine)
        return np.tensordot(matrix[:3, :3], indices, 1) + matrix[:3, 3].reshape(3, 1, 1, 1)
    return np.moveaxis(other.to_index(grid.to_patient(np.moveaxis(indices, 0, -1))), -1, 0)


def upright(scan: Scan) -> Scan:
    """As `on_grid`, at the scan's own spacing."""
    nearest = np.abs(scan.geometry.affine[2::-1, :3] / scan.geometry.spacing_mm).argmax(1)
    along, down, across = np.array(scan.geometry.spacing_mm)[nearest].tolist()
    return on_grid(scan, (along, down, across))
