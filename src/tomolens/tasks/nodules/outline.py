"""The share of each voxel that a lesion takes, from a point in or beside it."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import expit

from tomolens.core.arrays import Array, Hu
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.core.resample import axial_axis
from tomolens.core.scan import Scan
from tomolens.core.volumes import block_around
from tomolens.models.loading import load_model
from tomolens.models.runtime import Model
from tomolens.tasks.nodules.separable import centred_places

# The network always sees one block, whose voxels grow until the lesion spans this share of it.
BLOCK, FILLED = (16, 40, 40), 0.62
LARGEST_MM = 80.0
# A lesion's extent over the diameter of the ball with its volume.
USUAL_EXTENT = 1.2

_MOST_LOOKS, _GROWTH = 6, 1.6
# The first view is the nearest of these in which this share is about as dark as in any of the others.
_FIRST_ZOOMS, _GLANCE, _LUNG_IN_VIEW = (1.0, 1.6, 2.5, 3.6), (8, 20, 20), 0.2
_CLEAR_LUNG_HU, _HAZE_HU = -780, 110
# A view is settled when its zoom is this near the right one, and the lesion this near its middle.
_ZOOM_TOLERANCE, _CENTRE_TOLERANCE = 1.2, 0.12
# The network is not symmetric, so its errors in these mirror images partly cancel.
_MIRRORS = ((), (-3, -2, -1), (-3, -2), (-1,))
# A voxel's logit counts up to here in the choice of a lesion, less this much for each voxel of distance.
_SURE_LOGIT, _LOGIT_PER_VOXEL = 2.0, 0.6


@dataclass(frozen=True)
class Outline:
    """A lesion on a small axial block of its scan.

    Attributes:
        occupancy: The share of each voxel that lies in the lesion. Their sum gives its volume.
        solid, calcified: The share of each voxel that is the lesion's solid part, and its calcium.
    """

    block: Scan
    occupancy: Array
    solid: Array
    calcified: Array

    def volume_mm3(self, shares: Array) -> float:
        return float(shares.sum(dtype=np.float64) * np.prod(self.block.geometry.spacing_mm))


def outline(
    model: Model, scan: Scan, position_mm: ArrayLike, diameter_mm: float = 0.0, largest_mm: float = LARGEST_MM
) -> Outline | None:
    """The lesion at an LPS point. None only for a point outside the scan.

    Args:
        diameter_mm: A guess at its size, from which the search for the right zoom starts.
        largest_mm: The zoom stops at what would suit a lesion of this size.
    """
    voxel_mm, point_mm = np.array(model.preprocessing.voxel_mm), np.asarray(position_mm, float)
    most = fitting_zoom(voxel_mm, USUAL_EXTENT * max(largest_mm, diameter_mm))
    centre_mm, zoom = point_mm, fitting_zoom(voxel_mm, USUAL_EXTENT * diameter_mm)
    zoom = zoom if diameter_mm else min(_first_zoom(scan, point_mm, voxel_mm), most)
    for _ in range(_MOST_LOOKS):
        block, seen = _view(scan, centre_mm, voxel_mm * zoom)
        if not seen.any():
            return None
        occupancy = _lesion_at(_shares(model, block.hu, _MIRRORS[:1])[0] * seen, block.geometry, point_mm)
        box = Region.around(occupancy >= occupancy.max() / 2)
        wanted = fitting_zoom(voxel_mm, np.multiply(box.inside.shape, voxel_mm * zoom))
        if min(*box.corner, *(np.subtract(BLOCK, box.corner) - box.inside.shape)) == 0:  # it overflows
            wanted = max(wanted, zoom * _GROWTH)
        centre = np.array(ndimage.center_of_mass(occupancy))
        off_centre = np.abs((centre + 0.5) / BLOCK - 0.5).max()
        centre_mm, zoom, before = block.geometry.to_patient(centre), min(wanted, most), zoom
        if max(zoom / before, before / zoom) < _ZOOM_TOLERANCE and off_centre < _CENTRE_TOLERANCE:
            break
    block, seen = _view(scan, centre_mm, voxel_mm * zoom)
    shares = _shares(model, block.hu, _MIRRORS) * seen
    return _with_parts(block, _lesion_at(shares[0], block.geometry, point_mm), shares)


def outline_within(model: Model, scan: Scan, region: Region) -> Outline:
    """What the network sees of a lesion within an outline that was drawn on the scan's grid."""
    voxel_mm, points_mm = np.array(model.preprocessing.voxel_mm), scan.geometry.to_patient(region.indices)
    zoom = fitting_zoom(voxel_mm, np.ptp(points_mm, axis=0)[::-1] + voxel_mm)
    block, _ = _view(scan, (points_mm.min(0) + points_mm.max(0)) / 2, voxel_mm * zoom)
    indices = np.moveaxis(_indices_in(scan.geometry, block.geometry) - region.corner, -1, 0)
    drawn = ndimage.map_coordinates(region.inside.astype(np.float32), indices, order=1, mode="grid-constant")
    shares = _shares(model, block.hu, _MIRRORS)
    return _with_parts(block, np.minimum(shares[0], 2 * drawn), shares)


def fitting_zoom(voxel_mm: Array, extent_mm: ArrayLike) -> float:
    """How many times the network's voxels are enlarged for a lesion of this extent along each axis."""
    return max(float(np.divide(extent_mm, FILLED * voxel_mm * BLOCK).max()), 1.0)


def _first_zoom(scan: Scan, point_mm: Array, voxel_mm: Array) -> float:
    """The least zoom that shows some clear lung. From within a large lesion, its core looks like a nodule."""

    def darkest_hu(zoom: float) -> float:
        return float(
            np.quantile(block_around(scan, point_mm, _GLANCE, voxel_mm * zoom * 2).hu, _LUNG_IN_VIEW)
        )

    if (nearest_hu := darkest_hu(1.0)) < _CLEAR_LUNG_HU:
        return 1.0
    levels_hu = np.array([nearest_hu, *map(darkest_hu, _FIRST_ZOOMS[1:])])
    return _FIRST_ZOOMS[int(np.argmax(levels_hu < levels_hu.min() + _HAZE_HU))]


def _view(scan: Scan, centre_mm: Array, voxel_mm: Array) -> tuple[Scan, Array]:
    """A block about a point, and the share of each of its voxels that lies within the scan."""
    own_mm = np.array(scan.geometry.spacing_mm)
    axial_mm = np.array([own_mm[axial_axis(scan.geometry)], own_mm.min(), own_mm.min()])
    # A voxel much larger than the scan's is the mean of several samples, or it would keep all their noise.
    samples = np.where(voxel_mm > 1.5 * axial_mm, 2, 1)
    fine = block_around(scan, centre_mm, tuple(samples * BLOCK), voxel_mm / samples)
    hu = fine.hu.reshape(np.column_stack([BLOCK, samples]).ravel()).mean((1, 3, 5))
    grid = Geometry.axial(BLOCK, voxel_mm, fine.geometry.to_patient((samples - 1) / 2))

    def within(indices: Array) -> Array:
        depths_mm = (np.minimum(indices, np.subtract(scan.geometry.shape, 1) - indices) + 0.5) * own_mm
        return np.clip(0.5 + depths_mm.min(-1) / voxel_mm[0], 0, 1).astype(np.float32)

    corners = scan.geometry.to_index(grid.to_patient(list(product(*((0, size - 1) for size in BLOCK)))))
    is_whole = within(corners).min() == 1
    return Scan(grid, hu), np.ones(BLOCK, np.float32) if is_whole else within(
        _indices_in(scan.geometry, grid)
    )


def _indices_in(geometry: Geometry, block: Geometry) -> Array:
    """(*BLOCK, 3): where each voxel of the block lies among the indices of `geometry`."""
    return geometry.to_index(block.to_patient(np.moveaxis(np.indices(BLOCK), 0, -1)))


def _shares(model: Model, hu: Hu, mirrors: tuple[tuple[int, ...], ...]) -> Array:
    """(channels, *BLOCK), from 0 to 1."""
    logits = np.stack([np.flip(model.function(np.flip(hu[None], axes)), axes) for axes in mirrors])
    return expit(logits.clip(-30, 30)).mean(0)


def _lesion_at(occupancy: Array, grid: Geometry, point_mm: Array) -> Array:
    """`occupancy` of the one connected lesion at or beside a point, with its partly filled rim."""
    step_mm = np.array(grid.spacing_mm)
    at = grid.to_index(point_mm) - (np.array(BLOCK) - 1) / 2
    offsets = np.ix_(
        *((centred_places(n, 1) - a) * mm / step_mm[1] for n, a, mm in zip(BLOCK, at, step_mm, strict=True))
    )
    distance = np.sqrt(sum(np.square(offset) for offset in offsets))
    sureness = np.minimum(np.log(occupancy + 1e-20) - np.log1p(1e-6 - occupancy), _SURE_LOGIT)
    seed = np.unravel_index((sureness - _LOGIT_PER_VOXEL * distance).argmax(), BLOCK)
    # A finding always has an outline, however faint the network thinks it.
    if occupancy[seed] < 0.5:
        occupancy = np.minimum(occupancy * (0.5 / occupancy[seed]), 1)
    parts = ndimage.label(occupancy > 0.35)[0]
    own = parts == parts[seed]
    others = ndimage.maximum_filter((parts > 0) & ~own, 3) & ~own
    return occupancy * (ndimage.maximum_filter(own, (3, 5, 5)) & ~others)


def _with_parts(block: Scan, occupancy: Array, shares: Array) -> Outline:
    # An outliner trained by Tomolens 0.2 gives the outline alone.
    if len(shares) == 1:
        shares = _shares(load_model(None, "nodule-outline"), block.hu, _MIRRORS[:1])
    solid, calcified = occupancy * np.minimum(shares[1:] / (shares[0] + 1e-20), 1)
    return Outline(block, occupancy, solid, calcified)
