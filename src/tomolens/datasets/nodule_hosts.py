"""Chest scans prepared for training the nodule finder: their lungs, and the places worth showing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from tomolens.anatomy.lungs import find_lungs
from tomolens.core.arrays import Array
from tomolens.core.marks import Mark, Region
from tomolens.core.planes import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid
from tomolens.datasets.nodule_crops import Crop
from tomolens.datasets.volume_patches import Cached, cached_hu, some_voxels
from tomolens.simulate.nodule_placing import Donor, insert_nodule

_MARGIN = 24
_SEEDED = 45


@dataclass(frozen=True)
class Host:
    """`arrays` are those of `host_arrays`. `mistakes` are (n, 3) indices, the worst first."""

    arrays: Cached
    thickness_mm: float
    marks: Array
    mistakes: Array


def host_arrays(grid: Scan, region: Array) -> dict[str, Array]:
    """The part of a scan around its lungs.

    Returns:
        `hu`, `region` and their `affine`; and samples of (n, 3) indices: `anywhere` in the region, and
        `bright` spots that stand out from the lung around them, as a nodule does.
    """
    lungs = Region.around(region) if region.any() else Region((0, 0, 0), region[:1, :1, :1])
    box = tuple(slice(max(side.start - _MARGIN, 0), side.stop + _MARGIN) for side in lungs.box)
    hu, region = grid.hu[box], region[box]
    affine = grid.geometry.affine.copy()
    affine[:3, 3] = grid.geometry.to_patient([side.start for side in box])
    contrast = ndimage.uniform_filter(hu, (2, 3, 3)) - ndimage.uniform_filter(hu, (9, 13, 13))
    rng = np.random.default_rng(0)
    return {
        "hu": cached_hu(hu),
        "region": region.view(np.uint8),
        "affine": affine,
        "anywhere": some_voxels(region, rng),
        "bright": some_voxels(region & (contrast > 250), rng),
    }


def mark_rows(marks: Sequence[Mark], affine: Array) -> Array:
    """(n, 5): each mark's index along three axes, its diameter in mm, and 1 if it counts."""
    inverse = np.linalg.inv(affine)
    rows = [[*(inverse @ [*mark.position_mm, 1])[:3], mark.diameter_mm, mark.counts] for mark in marks]
    return np.array(rows, float).reshape(-1, 5)


def donor_of(crop: Crop, grid_mm: Array) -> Donor:
    return Donor.from_crop(crop.hu, crop.mask, crop.voxel_mm, grid_mm)


def seeded(
    scan: Scan,
    slice_mm: float,
    marks: Sequence[Mark],
    crops: Sequence[Crop],
    rng: np.random.Generator,
    sham: bool = False,
) -> tuple[Scan, list[Mark]]:
    """The scan in slices of `slice_mm`, with some of `crops` blended into its lungs, and their marks.

    With `sham`, the marks are of blends that hold no nodule.
    """
    grid = on_grid(scan, (slice_mm, *as_acquired(scan).geometry.pixel_mm))
    hu, geometry, places = grid.hu.copy(), grid.geometry, np.argwhere(find_lungs(grid).region)
    voxel_mm, taken = np.array(geometry.spacing_mm), mark_rows(marks, geometry.affine)[:, :4]
    added = []
    for number in rng.permutation(len(crops))[:_SEEDED]:
        donor = donor_of(crops[number], voxel_mm)
        row = insert_nodule(hu, voxel_mm, slice_mm, donor, places, taken, rng, vary=False, sham=sham)
        if row is not None:
            taken = np.vstack([taken, row])
            added.append(Mark(tuple(geometry.to_patient(row[:3]).tolist()), float(row[3])))
    return Scan(geometry, hu), added
