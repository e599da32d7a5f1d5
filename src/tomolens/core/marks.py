"""Lesions as places on a scan: a few voxels of it, or a mark that a reader or a simulator made."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomolens.core.arrays import Array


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

    def overlap(self, other: "Region") -> float:
        """The share of the smaller one's voxels that the two have in common."""
        offset = np.subtract(other.corner, self.corner)
        low, high = np.maximum(offset, 0), np.minimum(offset + other.inside.shape, self.inside.shape)
        if (low >= high).any():
            return 0.0
        shared = (
            self.inside[tuple(map(slice, low, high))]
            & other.inside[tuple(map(slice, low - offset, high - offset))]
        )
        return float(shared.sum() / min(self.inside.sum(), other.inside.sum()))


@dataclass(frozen=True, eq=False)
class Mark:
    """A known lesion.

    Attributes:
        position_mm: Its centre, LPS.
        counts: False for a doubtful one, which is no hit when found, no miss when not, and never taught.
        region: Its outline on its scan's own grid, if it has one.
    """

    position_mm: tuple[float, float, float]
    diameter_mm: float
    counts: bool = True
    region: Region | None = None
