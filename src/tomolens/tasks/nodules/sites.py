"""Places in a lung where a simulated lesion can go: free, on a vessel, or on the wall."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.core.regions import Annotation
from tomolens.core.scan import Scan
from tomolens.tasks.detection.patches import some_voxels
from tomolens.tasks.nodules.candidates import Chest

FREE, VESSEL, WALL = "free", "vessel", "wall"
_GRID_MM = (1.5, 1.5, 1.5)

_TISSUE_ABOVE_HU, _AERATED_BELOW_HU = -400, -650
# Tissue that holds a cube of this many voxels is the chest wall, the mediastinum or the hilum.
_WALL_VOXELS = 5
_CLEAR_MM = 12.0
# The distance from a lesion's centre to what it touches, in its radii.
_GAPS = {WALL: (0.15, 1.05), VESSEL: (0.0, 0.95)}


def find_sites(scan: Scan, annotations: Sequence[Annotation] = ()) -> Array:
    """(n, 5): LPS points in aerated lung, and each one's distance in mm to the wall and to a vessel.

    They keep clear of the scan's own lesions.
    """
    chest = Chest.of(scan, _GRID_MM)
    grid, lungs = chest.grid, chest.region
    hu, spacing_mm = grid.hu, grid.geometry.spacing_mm
    tissue = hu > _TISSUE_ABOVE_HU
    wall = ndimage.grey_opening(tissue, _WALL_VOXELS)
    wall = ndimage.maximum_filter(wall, 3) & tissue
    indices = some_voxels(lungs & (hu < _AERATED_BELOW_HU), np.random.default_rng(0))
    if not len(indices):
        return np.empty((0, 5))
    box = tuple(map(slice, np.maximum(indices.min(0) - 4, 0), indices.max(0) + 5))
    at = tuple((indices - [side.start for side in box]).T)
    # The scan's ends count as wall, so that a free lesion is whole.
    wall[[0, -1]] = True
    distances_mm = [
        ndimage.distance_transform_edt(~mask[box], spacing_mm)[at] - spacing_mm[0] / 2
        for mask in (wall, tissue & ~wall)
    ]
    sites = np.column_stack([grid.geometry.to_patient(indices), *distances_mm])
    for own in (one for one in annotations if one.counts or one.region):
        sites = sites[
            np.linalg.norm(sites[:, :3] - own.position_mm, axis=1) > 1.2 * own.diameter_mm + _CLEAR_MM
        ]
    return sites


def choose_site(
    rng: np.random.Generator,
    sites: Array,
    radius_mm: float,
    contact: str,
    gaps: tuple[float, float] | None = None,
) -> Array:
    """The LPS point of one of `sites` where a lesion would have that `contact`, or else of the roomiest."""
    wall, vessel = sites[:, 3] / radius_mm, sites[:, 4] / radius_mm
    if contact == FREE:
        suitable = wall > 1.3
    else:
        least, most = gaps or _GAPS[contact]
        distance = wall if contact == WALL else np.where(wall > 1.1, vessel, np.inf)
        suitable = (least <= distance) & (distance <= most)
    numbers = np.flatnonzero(suitable) if suitable.any() else np.argsort(wall)[-50:]
    return sites[rng.choice(numbers), :3]
