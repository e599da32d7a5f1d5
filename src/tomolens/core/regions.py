"""Sets of voxels: regions, annotated lesions, and morphology with box-shaped elements."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry

# How wide LUNA16 takes a mark with no size to be.
UNSIZED_MM = 10.0


@dataclass(frozen=True, eq=False)
class Region:
    """Some voxels of a grid: a boolean (slice, row, column) block, and the index of its first voxel."""

    corner: tuple[int, int, int]
    inside: Array

    @classmethod
    def around(cls, inside: Array, corner: Array | tuple[int, ...] = (0, 0, 0)) -> Self:
        """The smallest block that holds the true voxels of `inside`, of which there must be some."""
        spans = [np.flatnonzero(inside.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
        first, second, third = (int(start + span[0]) for start, span in zip(corner, spans, strict=True))
        return cls((first, second, third), inside[tuple(slice(span[0], span[-1] + 1) for span in spans)])

    @property
    def box(self) -> tuple[slice, ...]:
        """Indexes the block within the whole grid."""
        return tuple(slice(a, a + size) for a, size in zip(self.corner, self.inside.shape, strict=True))

    @property
    def indices(self) -> Array:
        """(voxels, 3) in the whole grid."""
        return np.argwhere(self.inside) + self.corner

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.inside))

    def overlap(self, other: "Region") -> float:
        """The share of the smaller one's voxels that the two have in common."""
        return np.count_nonzero(self.shared_with(other)) / min(self.size, other.size)

    def dice(self, other: "Region") -> float:
        return 2 * np.count_nonzero(self.shared_with(other)) / (self.size + other.size)

    def shared_with(self, other: "Region") -> Array:
        """Like `inside`, but true only for the voxels that `other` has too."""
        shared, offset = np.zeros(self.inside.shape, bool), np.subtract(other.corner, self.corner)
        low, high = np.maximum(offset, 0), np.minimum(offset + other.inside.shape, self.inside.shape)
        if (low < high).all():
            own, theirs = tuple(map(slice, low, high)), tuple(map(slice, low - offset, high - offset))
            shared[own] = np.logical_and(self.inside[own], other.inside[theirs])
        return shared

    def centre_mm(self, geometry: Geometry) -> tuple[float, float, float]:
        """The mean of its voxels' LPS positions."""
        x, y, z = geometry.to_patient(self.indices).mean(0).tolist()
        return x, y, z


@dataclass(frozen=True, eq=False)
class Annotation:
    """A known lesion.

    Attributes:
        position_mm: Its centre, LPS.
        counts: False for a doubtful one, which both scoring and training ignore.
        region: Its outline on its scan's own grid, if it has one.
    """

    position_mm: tuple[float, float, float]
    diameter_mm: float
    counts: bool = True
    region: Region | None = None


def pieces(mask: Array, corner: Array | tuple[int, ...] = (0, 0, 0)) -> list[Region]:
    """The parts of a boolean block that do not touch, even at a corner. `corner` is the block's own."""
    from scipy import ndimage  # slow to import

    labels, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return [
        Region.around(labels[box] == number, np.add(corner, [part.start for part in box]))
        for number, box in enumerate(ndimage.find_objects(labels), 1)
    ]


def ball_diameter_mm(region: Region, geometry: Geometry) -> float:
    """The diameter of the ball with the region's volume."""
    return float(np.cbrt(6 / np.pi * region.size * np.prod(geometry.spacing_mm)))


def reach(mm: ArrayLike, voxel_mm: ArrayLike) -> Array:
    """A distance, or one for each axis, in whole voxels."""
    return np.rint(np.divide(mm, voxel_mm)).astype(int)


def dilate(values: Array, radii: Array) -> Array:
    """The largest value within `radii` voxels along each axis."""
    return _extreme(np.maximum, values, radii)


def erode(values: Array, radii: Array) -> Array:
    """The least value within `radii` voxels along each axis. The array's edge erodes nothing."""
    return _extreme(np.minimum, values, radii)


def box_opening(values: Array, radii: Array) -> Array:
    """Without the peaks that the box does not fit under."""
    return dilate(erode(values, radii), radii)


def box_closing(mask: Array, radii: Array) -> Array:
    """With the gaps filled that the box does not fit into. The array's edge closes nothing."""
    padded = np.pad(mask, np.column_stack([radii, radii]))
    return erode(dilate(padded, radii), radii)[tuple(map(slice, radii, radii + mask.shape))]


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
