"""Morphology with box-shaped elements, by shifted slices: far quicker than SciPy's on a whole scan."""

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array


def reach(mm: ArrayLike, voxel_mm: ArrayLike) -> Array:
    """A distance, or one for each axis, in whole voxels."""
    return np.rint(np.divide(mm, voxel_mm)).astype(int)


def dilated(values: Array, radii: Array) -> Array:
    """The largest value within `radii` voxels along each axis."""
    return _extreme(np.maximum, values, radii)


def eroded(values: Array, radii: Array) -> Array:
    """The least value within `radii` voxels along each axis. The array's edge erodes nothing."""
    return _extreme(np.minimum, values, radii)


def opened(values: Array, radii: Array) -> Array:
    """Without the peaks that the box does not fit under."""
    return dilated(eroded(values, radii), radii)


def closed(mask: Array, radii: Array) -> Array:
    """With the gaps filled that the box does not fit into. The array's edge closes nothing."""
    padded = np.pad(mask, np.column_stack([radii, radii]))
    return eroded(dilated(padded, radii), radii)[tuple(map(slice, radii, radii + mask.shape))]


def _extreme(pick: np.ufunc, values: Array, radii: Array) -> Array:
    for axis, radius in enumerate(radii):
        done = 0
        while done < radius:
            step = min(done + 1, radius - done)
            early, late = ((slice(None),) * axis + (part,) for part in (slice(-step), slice(step, None)))
            result = values.copy()
            pick(result[early], values[late], out=result[early])
            pick(result[late], values[early], out=result[late])
            values, done = result, done + step
    return values
