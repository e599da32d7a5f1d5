"""A finding in the patient's three planes, whatever way the scan's own axes run."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage.measure import find_contours

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry
from tomolens.core.padding import PADDING_HU
from tomolens.core.regions import Region
from tomolens.core.resample import runs
from tomolens.core.scan import Scan

_LEAST_FIELD_MM, _MOST_PIXELS = 120.0, 255
# So that the middle of a view, which is what a picture shows, holds the finding with a margin.
_FIELD_REACHES = 5.0


class Hanging(NamedTuple):
    """A plane on the screen: its LPS directions, and the patient's at the top, right, bottom and left."""

    name: str
    right: Array
    down: Array
    letters: str


_X, _Y, _Z = np.eye(3)
PATIENT_PLANES = (
    Hanging("Axial", _X, _Y, "ALPR"),
    Hanging("Coronal", _X, -_Z, "SLIR"),
    Hanging("Sagittal", _Y, -_Z, "SPIA"),
)


@dataclass(frozen=True, eq=False)
class View:
    """A square of the patient, as it lies on the screen.

    Attributes:
        hu: (row, column); padding where nothing was scanned.
        outlines: Closed (n, 2) paths of (x, y), in pixels from the top left corner.
    """

    hanging: Hanging
    centre_mm: Array
    pitch_mm: float
    hu: Array
    outlines: list[Array]

    @property
    def field_mm(self) -> float:
        return len(self.hu) * self.pitch_mm


def inner_point(geometry: Geometry, region: Region, position_mm: ArrayLike) -> tuple[Array, float]:
    """The LPS centre of the region's voxel that is nearest a position, and how far the region reaches.

    Planes through it each show a part of even a curved finding.
    """
    voxels_mm = geometry.to_patient(region.indices)
    middle_mm = geometry.to_patient(np.rint(geometry.to_index(position_mm)))
    centre_mm = voxels_mm[np.linalg.norm(voxels_mm - middle_mm, axis=1).argmin()]
    return centre_mm, float(np.abs(voxels_mm - centre_mm).max() + max(geometry.spacing_mm) / 2)


def three_views(scan: Scan, position_mm: ArrayLike, region: Region | None) -> list[View]:
    """Axial, coronal and sagittal, through `inner_point`. An axial scan's values are not interpolated."""
    geometry = scan.geometry
    centre_mm, reach_mm = inner_point(geometry, region, position_mm) if region else (np.array(position_mm), 0)
    field_mm = max(_LEAST_FIELD_MM, _FIELD_REACHES * reach_mm)
    pitch_mm = max(min(geometry.spacing_mm), field_mm / _MOST_PIXELS)
    side = round(field_mm / pitch_mm) | 1
    views = []
    for hanging in PATIENT_PLANES:
        places, scanned = _places(geometry, hanging, centre_mm, side, pitch_mm)
        outlines = _outlines(region, places, scanned) if region else []
        views.append(View(hanging, centre_mm, pitch_mm, _values(scan, places, scanned), outlines))
    return views


def _places(
    geometry: Geometry, hanging: Hanging, centre_mm: Array, side: int, pitch_mm: float
) -> tuple[Array, Array]:
    """(3, side, side) indices into the scan, and whether each lies in it. A hole in the stack does not."""
    offsets_mm = (np.arange(side) - side // 2)[:, None] * pitch_mm
    points_mm = (centre_mm + offsets_mm * hanging.down)[:, None] + offsets_mm * hanging.right
    places = np.moveaxis(geometry.to_index(points_mm), -1, 0)
    scanned = np.ones((side, side), bool)
    for indices, count in zip(places, geometry.shape, strict=True):
        scanned &= (indices >= -0.5) & (indices <= count - 0.5)
    for last in (run.stop - 1 for run in runs(geometry)[:-1]):
        in_hole, nearest = np.floor(places[0]) == last, np.rint(places[0])
        half_mm = geometry.thicknesses_mm[last] / 2
        scanned &= ~in_hole | (np.abs(places[0] - nearest) * geometry.gaps_mm[last] <= half_mm)
        places[0] = np.where(in_hole, nearest, places[0])
    return places, scanned


def _values(scan: Scan, places: Array, scanned: Array) -> Array:
    return np.where(scanned, ndimage.map_coordinates(scan.hu, places, order=1, mode="nearest"), PADDING_HU)


def _outlines(region: Region, places: Array, scanned: Array) -> list[Array]:
    block = np.pad(region.inside, 1).astype(np.float32)
    inside = ndimage.map_coordinates(block, places - np.reshape(region.corner, (3, 1, 1)) + 1, order=1)
    return [path[:, ::-1] - 0.5 for path in find_contours(np.pad(inside * scanned, 1), 0.5)]
