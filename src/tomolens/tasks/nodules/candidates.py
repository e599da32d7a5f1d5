"""Places in the lungs that may be nodules, or masses, with the networks' logits."""

from dataclasses import dataclass

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.parallel import ordered_map
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid
from tomolens.models.runtime import Model
from tomolens.models.tiling import peaks, search
from tomolens.tasks.anatomy.anatomy import Anatomy
from tomolens.tasks.anatomy.inference import AnatomyChoice, anatomy_of
from tomolens.tasks.nodules.classifier import patch_logits

THICKEST_MM = 3.5
_LEAST_LOGIT, _APART_PIXELS, MOST = -3.0, 6.0, 150
_MOST_MASSES = 12
# A candidate centred in the wall needs this much more evidence, as most faint ones there are false.
_WALL_LOGIT = 2.5
# Where the two networks' logits add up to neither a clear yes nor a clear no, the detector looks again at
# mirror images, in which its mistakes seldom repeat.
_DOUBTFUL_LOGITS, _MOST_MIRRORED = (-0.5, 7.0), 40
_MIRRORS, _NEAR = ((0, 1, 2), (1,), (0, 2)), (1, 2, 2)
_BLOCK, _MASS_BLOCK = (16, 32, 32), (32, 48, 48)
# How far beyond the lungs each detector looks: masses also grow in the hilum and the mediastinum.
_PLEURA_MM, _BEYOND_MM = 3.0, 20.0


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
    places = peaks(
        logits, grid.geometry.spacing_mm, _LEAST_LOGIT, _APART_PIXELS * grid.geometry.pixel_mm[0], most
    )
    centres = np.array([_centre(logits, place) for place in places]).reshape(-1, 3)
    return grid.geometry.to_patient(centres), logits[tuple(places.T)]


def candidates(detector: Model, classifier: Model, chest: Chest) -> tuple[Array, Array]:
    """(n, 3) LPS positions, and (n, 2) logits: the 3D detector's and the 2D classifier's."""
    positions_mm, logits = propose(detector, chest.grid, chest.region)
    second = patch_logits(classifier, chest.scan, positions_mm) if len(logits) else logits
    least, most = _DOUBTFUL_LOGITS
    both = logits + second
    doubtful = [at for at in np.argsort(-both) if least < both[at] < most][:_MOST_MIRRORED]
    logits[doubtful] = _look_again(detector, chest.grid, positions_mm[doubtful], logits[doubtful], _BLOCK)
    indices = np.rint(chest.grid.geometry.to_index(positions_mm)).astype(int)
    in_lung = chest.anatomy.lungs(chest.grid.geometry)[tuple(indices.T)]
    return positions_mm, np.column_stack([logits - _WALL_LOGIT * ~in_lung, second])


def mass_search_space(chest: Chest, voxel_mm: tuple[float, float, float]) -> tuple[Scan, Array]:
    """The chest on a mass detector's coarse grid, and the voxels of that in and beside the lungs."""
    grid = on_grid(chest.grid, voxel_mm)
    return grid, chest.anatomy.lungs(grid.geometry, _BEYOND_MM)


def mass_candidates(detector: Model, grid: Scan, region: Array) -> tuple[Array, Array]:
    """(n, 3) LPS positions, and (n, 1) logits."""
    positions_mm, logits = propose(detector, grid, region, _MOST_MASSES)
    likely = logits > 0
    logits[likely] = _look_again(detector, grid, positions_mm[likely], logits[likely], _MASS_BLOCK)
    return positions_mm, logits[:, None]


def _look_again(
    detector: Model, grid: Scan, positions_mm: Array, logits: Array, shape: tuple[int, ...]
) -> Array:
    """The mean of each logit and of the detector's highest there in mirror images of a block about it."""
    half = np.array(shape) // 2
    middle = tuple(map(slice, half - _NEAR, half + _NEAR + 1))

    def total(index: Array) -> float:
        spans = zip(index - half, index + half, grid.hu.shape, strict=True)
        block = grid.hu[np.ix_(*(np.arange(start, stop).clip(0, size - 1) for start, stop, size in spans))]
        return sum(
            np.flip(detector.function(np.flip(block, axes)[None])[0], axes)[middle].max() for axes in _MIRRORS
        )

    indices = np.rint(grid.geometry.to_index(positions_mm)).astype(int)
    return (logits + np.fromiter(ordered_map(total, indices), float)) / (1 + len(_MIRRORS))


def _centre(logits: Array, peak: Array) -> Array:
    """A peak is flat, so its middle is steadier than its highest voxel."""
    start = np.maximum(peak - 3, 0)
    weights = np.maximum(logits[tuple(map(slice, start, peak + 4))] - logits[tuple(peak)] + 2, 0)
    return start + np.tensordot(np.indices(weights.shape), weights, 3) / weights.sum()
