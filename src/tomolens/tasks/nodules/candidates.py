"""Places in the lungs that may be nodules, each with two networks' opinions."""

from dataclasses import dataclass

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid
from tomolens.models.runtime import Model
from tomolens.models.tiling import peaks, search
from tomolens.tasks.anatomy.anatomy import Anatomy
from tomolens.tasks.anatomy.inference import AnatomyChoice, anatomy_of
from tomolens.tasks.nodules.classifier import patch_logits

THICKEST_MM = 3.5
_LEAST_LOGIT, _APART_MM, MOST = -3.0, 6.0, 150
# How far beyond the lungs the detector looks.
_PLEURA_MM = 3.0


@dataclass(frozen=True)
class Chest:
    """A scan with its anatomy, the same on a detector's grid, and the voxels of that grid to search."""

    scan: Scan
    anatomy: Anatomy
    grid: Scan
    region: Array

    @classmethod
    def of(cls, scan: Scan, voxel_mm: tuple[float, float, float], anatomy: AnatomyChoice = None) -> "Chest":
        labelled, grid = anatomy_of(scan, anatomy), on_grid(scan, voxel_mm)
        return cls(scan, labelled, grid, labelled.lungs(grid.geometry, _PLEURA_MM))


def propose(detector: Model, grid: Scan, region: Array, most: int = MOST) -> tuple[Array, Array]:
    """The 3D network's candidates, the best first: (n, 3) LPS positions and (n,) logits."""
    steps = detector.preprocessing
    logits = search(detector.function, grid.hu, region, steps.multiple, steps.halo or 0)
    places = peaks(logits, grid.geometry.spacing_mm, _LEAST_LOGIT, _APART_MM, most)
    centres = np.array([_centre(logits, place) for place in places]).reshape(-1, 3)
    return grid.geometry.to_patient(centres), logits[tuple(places.T)]


def candidates(detector: Model, classifier: Model, chest: Chest) -> tuple[Array, Array]:
    """(n, 3) LPS positions, and (n, 2) logits: the 3D detector's and the 2D classifier's."""
    positions_mm, logits = propose(detector, chest.grid, chest.region)
    second = patch_logits(classifier, chest.scan, positions_mm) if len(logits) else logits
    return positions_mm, np.column_stack([logits, second])


def _centre(logits: Array, peak: Array) -> Array:
    """A peak is flat, so its middle is steadier than its highest voxel."""
    start = np.maximum(peak - 3, 0)
    weights = np.maximum(logits[tuple(map(slice, start, peak + 4))] - logits[tuple(peak)] + 2, 0)
    return start + np.tensordot(np.indices(weights.shape), weights, 3) / weights.sum()
