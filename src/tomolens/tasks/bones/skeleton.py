"""A scan on the bone detector's grid, with its skeleton and the region that is searched."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.regions import dilate, erode, reach
from tomolens.core.scan import Scan
from tomolens.core.volumes import block_around, on_grid
from tomolens.tasks.anatomy.inference import AnatomyChoice, anatomy_of
from tomolens.tasks.anatomy.metal import hidden_by_metal

Voxel = tuple[float, float, float]

GRID_MM = (2.0, 1.2, 1.2)
# A lesion can replace the cortex and bulge beyond it.
_AROUND_MM = 8


@dataclass(frozen=True)
class Skeleton:
    """Boolean masks of `grid`.

    Attributes:
        bone: The bones, with their marrow and lesions.
        hidden: Metal, and what its streaks hide.
        region: Where lesions are sought: in and around bone, but for what is hidden.
    """

    grid: Scan
    voxel_mm: Voxel
    bone: Array
    hidden: Array
    region: Array

    @classmethod
    def of(cls, scan: Scan, voxel_mm: Voxel | None = None, anatomy: AnatomyChoice = None) -> Self:
        voxel_mm = voxel_mm or GRID_MM
        grid = on_grid(scan, voxel_mm)
        bone, hidden = anatomy_of(scan, anatomy).skeleton(grid.geometry), hidden_by_metal(grid.hu, voxel_mm)
        around = reach(_AROUND_MM, voxel_mm)
        # Closed, so that a mass between the fragments of a destroyed bone is searched whole.
        region = erode(dilate(bone, 2 * around), around)
        return cls(grid, voxel_mm, bone, hidden, region & ~hidden)

    @classmethod
    def about(
        cls, scan: Scan, centre_mm: ArrayLike, width_mm: float, voxel_mm: Voxel | None, anatomy: AnatomyChoice
    ) -> Self:
        """A cube about an LPS point, all of which is searched."""
        voxel_mm = voxel_mm or GRID_MM
        grid = block_around(scan, centre_mm, tuple(reach(width_mm, voxel_mm) + 1), voxel_mm)
        bone = anatomy_of(scan, anatomy).skeleton(grid.geometry)
        return cls(grid, voxel_mm, bone, np.zeros_like(bone), np.ones_like(bone))
