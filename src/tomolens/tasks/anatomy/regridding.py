"""Reading a whole volume off at the voxels of another grid, a slice at a time."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.core.findings import Mask
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import ordered_map
from tomolens.core.resample import EvenStack

# Axes count as parallel if they part by less than this many voxels over a whole slice.
_PARALLEL_VOXELS = 0.05


class Regridding:
    """From the regular grid `source` to any `target`. What lies beyond the source is 0."""

    def __init__(self, source: Geometry, target: Geometry) -> None:
        inverse = np.linalg.inv(source.affine)[:3]
        self.target = target
        self.origins = target.positions_mm @ inverse[:, :3].T + inverse[:, 3]
        self.steps = np.stack([target.row_step_mm, target.column_step_mm]) @ inverse[:, :3].T
        moves = np.abs(self.steps) * np.reshape(target.size, (2, 1)) > _PARALLEL_VOXELS
        # Parallel axes, which nearly all scans have, are interpolated one by one and many times faster.
        self.order: list[int] | None = None
        if (moves.sum(1) == 1).all():
            rows, columns = moves.argmax(1).tolist()
            self.order = [3 - rows - columns, rows, columns]

    def volume(self, plane: Callable[[int], Array], dtype: type) -> Array:
        """All of the target's slices, each from `plane`."""
        result: Array = np.empty(self.target.shape, dtype)
        for index, values in enumerate(ordered_map(plane, range(len(result)))):
            result[index] = values
        return result

    def nearest(self, values: Array, index: int) -> Array:
        """One slice of the target, from the nearest voxels."""
        return self._slice(values, index, linear=False)

    def linear(self, values: Array, index: int) -> Array:
        """One slice of the target, interpolated, as float32."""
        return self._slice(values, index, linear=True)

    def _slice(self, values: Array, index: int, linear: bool) -> Array:
        dtype = np.dtype(np.float32) if linear else values.dtype
        lines = [np.arange(count) for count in self.target.size]
        if self.order is None:
            down, across = (np.outer(step, line) for step, line in zip(self.steps, lines, strict=True))
            places = self.origins[index][:, None, None] + down[:, :, None] + across[:, None]
            middle = (np.reshape(values.shape, (3, 1, 1)) - 1) / 2
            within = (np.abs(places - middle) <= middle + 0.5).all(0)
            return ndimage.map_coordinates(values, places, dtype, int(linear), "nearest") * within
        origin, steps = self.origins[index, self.order], self.steps[:, self.order]
        plane = _along_rows(values.transpose(self.order), origin[:1], linear)[0]
        # Whole rows are the quickest to copy, so the columns are done first, while there are few rows.
        plane = _along_rows(np.ascontiguousarray(plane.T), origin[2] + steps[1, 2] * lines[1], linear)
        return _along_rows(np.ascontiguousarray(plane.T), origin[1] + steps[0, 1] * lines[0], linear)


def _along_rows(values: Array, places: Array, linear: bool) -> Array:
    """`values` at fractional indices of its first axis."""
    last = len(values) - 1
    beyond, places = np.abs(places - last / 2) > last / 2 + 0.501, places.clip(0, last)
    if linear:
        below = places.astype(int)
        share = (places - below).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
        result = values[below] * (1 - share)
        result += values[np.minimum(below + 1, last)] * share
    else:
        result = values[np.rint(places).astype(int)]
    result[beyond] = 0
    return result


def nearest_on(target: Geometry, values: Array, source: Geometry) -> Array:
    """A volume of labels or flags on the regular grid `source`, at the voxels of `target`."""
    regridding = Regridding(source, target)
    return regridding.volume(lambda index: regridding.nearest(values, index), values.dtype.type)


def labels_on(target: Geometry, mask: Mask) -> Array:
    """`nearest_on` for a mask whose slices may be unevenly spaced."""
    if mask.geometry.is_regular:
        return nearest_on(target, mask.labels, mask.geometry)
    even = EvenStack(mask.geometry)
    labels = np.stack([even.labels(mask.labels, index) for index in range(even.geometry.shape[0])])
    return nearest_on(target, labels, even.geometry)
