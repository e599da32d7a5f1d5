"""The skeleton, found from its cortex: a thin, dense shell, which a vessel full of contrast lacks.

Volumes are (slice, row, column) with axial slices, at about 1 to 2 mm. They may be any part of a scan.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.regions import Region, closed, dilate, erode, opened, reach
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid
from tomolens.tasks.anatomy.metal import hidden_by_metal

Voxel = tuple[float, float, float]

GRID_MM = (2.0, 1.2, 1.2)
# A lesion can replace the cortex and bulge beyond it.
_AROUND_MM = 8
_CORTEX_HU, _RIDGE_HU, _DENSE_HU, _MARROW_HU = 150, 70, 350, 75
# Less cortex than this is a plaque or a stone.
_LEAST_MM3 = 800
_LEAST_DENSE_SHARE = 0.08
# Of the largest piece, which is the spine. The pelvis is larger than this, and a loop of bowel smaller.
_CERTAIN_SHARE = 0.25
_DISC_DEPTH_HU = 50
_JOINT_MM, _SHORTEST_BONE_MM = 7, 70
# A hollow that runs further than this towards the head is the spinal canal.
_LONGEST_HOLE_MM = 50


@dataclass(frozen=True)
class Bones:
    """A scan on a detector's grid, and boolean masks of that grid.

    Attributes:
        hidden: Metal, and what its streaks hide.
        region: Where lesions are sought: in and around the skeleton, but for what is hidden.
    """

    grid: Scan
    voxel_mm: Voxel
    skeleton: Array
    hidden: Array
    region: Array

    @classmethod
    def of(cls, scan: Scan, voxel_mm: Voxel | None = None) -> Self:
        voxel_mm = voxel_mm or GRID_MM
        grid = on_grid(scan, voxel_mm)
        skeleton, hidden = find_skeleton(grid.hu, voxel_mm), hidden_by_metal(grid.hu, voxel_mm)
        skeleton = _without_islands(skeleton, voxel_mm)
        around = reach(_AROUND_MM, voxel_mm)
        # Closed, so that a mass between the fragments of a destroyed bone is searched whole.
        region = erode(dilate(skeleton, 2 * np.array(around)), around)
        return cls(grid, voxel_mm, skeleton, hidden, region & ~hidden)


def find_skeleton(hu: Hu, voxel_mm: Voxel, certain: bool = False) -> Array:
    """Where there is bone, with its marrow and the holes in it, and without discs or the spinal canal.

    By default it errs towards too much: patchy contrast and heavy calcification can pass for bone. With
    `certain` it keeps only the spine, the pelvis and what touches them, and may lose a loose rib.
    """
    smooth = _smoothed(np.clip(hu, -1000, 2000).astype(np.int16))
    skeleton = _cortex(smooth, voxel_mm, certain)
    if skeleton.any():
        box = Region.around(dilate(skeleton, reach(4, voxel_mm))).box
        skeleton[box] = _filled(skeleton[box], smooth[box], voxel_mm)
    return skeleton


def _without_islands(skeleton: Array, voxel_mm: Voxel) -> Array:
    """Calcified nodes, plaques and stones are short, and touch neither a bone nor the volume's edge."""
    labels, _ = ndimage.label(dilate(skeleton, reach(_JOINT_MM / 2, voxel_mm)))
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        starts, stops = np.transpose([(part.start, part.stop) for part in box])
        if (
            starts.all()
            and (stops < labels.shape).all()
            and max((stops - starts) * voxel_mm) < _SHORTEST_BONE_MM
        ):
            skeleton[box] &= labels[box] != number
    return skeleton


def _filled(cortex: Array, smooth: Array, voxel_mm: Voxel) -> Array:
    within = partial(reach, voxel_mm=voxel_mm)
    one, two = within((0, 1, 1)), within((0, 2, 2))
    wall = dilate(cortex, two) & (smooth > _CORTEX_HU - 20)
    # The cortex of a vertebral body has gaps, so it is bridged along rows and columns, not flooded.
    thick = dilate(wall, within(2))
    between = erode(closed(thick, within((0, 24, 0))) & closed(thick, within((0, 0, 28))), two)
    broad = _smoothed(_smoothed(smooth))
    solid = closed(wall | (between & (broad > _MARROW_HU)), one)
    hollow = between & ~solid
    canal = dilate(_long(erode(hollow, two) & (smooth > -40), voxel_mm), within(4))
    holes = hollow & closed(solid, within((20, 0, 0))) & ~canal
    # A disc lies close between its end plates, and has no wall as close in its own plane.
    along, across = (-opened(-broad, within(mm)) - broad for mm in ((6, 0, 0), (0, 7, 7)))
    return (solid | holes) & ~((along > _DISC_DEPTH_HU) & (along > 2 * across) & (broad < _CORTEX_HU))


def _smoothed(values: Array) -> Array:
    """Whole numbers under a 3x3 binomial filter in each slice."""
    values = values.copy()
    values[:, 1:-1] = (values[:, :-2] + 2 * values[:, 1:-1] + values[:, 2:]) >> 2
    values[..., 1:-1] = (values[..., :-2] + 2 * values[..., 1:-1] + values[..., 2:]) >> 2
    return values


def _cortex(smooth: Array, voxel_mm: Voxel, certain: bool) -> Array:
    across = reach((0, 4, 4), voxel_mm)
    tissue = np.maximum(smooth, 0)
    # The table's shell is a ridge too, but has no flesh around it.
    ridges = opened(smooth > -400, across) & (smooth > _CORTEX_HU)
    ridges &= tissue - opened(tissue, across) > _RIDGE_HU
    labels, count = ndimage.label(ridges)
    own = labels[ridges]
    sizes = np.bincount(own, minlength=count + 1)
    dense = np.bincount(own, smooth[ridges] > _DENSE_HU, count + 1)
    sizes[(sizes * np.prod(voxel_mm) < _LEAST_MM3) | (dense < _LEAST_DENSE_SHARE * sizes)] = 0
    ridges[ridges] = (sizes > (_CERTAIN_SHARE * sizes.max() if certain else 0))[own]
    return ridges


def _long(mask: Array, voxel_mm: Voxel) -> Array:
    """The connected parts that span too many slices for a hole in one bone."""
    labels, _ = ndimage.label(mask)
    spans_mm = [(box[0].stop - box[0].start) * voxel_mm[0] for box in ndimage.find_objects(labels)]
    mask[mask] = (np.array([0, *spans_mm]) > _LONGEST_HOLE_MM)[labels[mask]]
    return mask
