"""Chest scans prepared for training the nodule detector: their lungs, and the places worth showing."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.core.regions import Annotation, Region
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.tasks.detection.patches import cached_hu, some_voxels
from tomolens.tasks.nodules.candidates import Chest
from tomolens.tasks.nodules.crops import Crop
from tomolens.tasks.nodules.insertion import SourceNodule, insert_nodule

_MARGIN_MM = 24.0
_SEEDED = 45


def background_arrays(grid: Scan, region: Array) -> dict[str, Array]:
    """The part of a scan around its lungs.

    Returns:
        `hu`, `region` and their `affine`; and samples of (n, 3) indices: `anywhere` in the region, and
        `bright` spots that stand out from the lung around them, as a nodule does.
    """
    lungs = Region.around(region) if region.any() else Region((0, 0, 0), region[:1, :1, :1])
    margin = round(_MARGIN_MM / grid.geometry.pixel_mm[0])
    box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in lungs.box)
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


def annotation_rows(annotations: Sequence[Annotation], affine: Array) -> Array:
    """(n, 5): each annotation's index along three axes, its diameter in mm, and 1 if it counts."""
    inverse = np.linalg.inv(affine)
    rows = [
        [*(inverse @ [*annotation.position_mm, 1])[:3], annotation.diameter_mm, annotation.counts]
        for annotation in annotations
    ]
    return np.array(rows, float).reshape(-1, 5)


def source_of(crop: Crop, grid_mm: Array) -> SourceNodule:
    return SourceNodule.from_crop(crop.hu, crop.mask, crop.voxel_mm, grid_mm)


def insert_nodules(
    scan: Scan,
    slice_mm: float,
    annotations: Sequence[Annotation],
    crops: Sequence[Crop],
    rng: np.random.Generator,
    control: bool = False,
) -> tuple[Scan, list[Annotation]]:
    """The scan in slices of `slice_mm`, with some of `crops` blended into its lungs, and their annotations.

    With `control`, the annotations are of blends that hold no nodule.
    """
    chest = Chest.of(scan, (slice_mm, *as_acquired(scan).geometry.pixel_mm))
    hu, geometry, places = chest.grid.hu.copy(), chest.grid.geometry, np.argwhere(chest.region)
    voxel_mm, taken = np.array(geometry.spacing_mm), annotation_rows(annotations, geometry.affine)[:, :4]
    added = []
    for number in rng.permutation(len(crops))[:_SEEDED]:
        source = source_of(crops[number], voxel_mm)
        row = insert_nodule(hu, voxel_mm, slice_mm, source, places, taken, rng, vary=False, control=control)
        if row is not None:
            taken = np.vstack([taken, row])
            added.append(Annotation(tuple(geometry.to_patient(row[:3]).tolist()), float(row[3])))
    return Scan(geometry, hu), added
