"""What the detectors know about a scan's lungs and skeleton."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.findings import Mask
from tomolens.core.geometry import Geometry
from tomolens.core.regions import dilate, reach
from tomolens.core.scan import Scan
from tomolens.models.runtime import Model
from tomolens.tasks.anatomy.locations import Location
from tomolens.tasks.anatomy.regridding import Regridding, nearest_on
from tomolens.tasks.anatomy.structures import LOBES, is_bone, is_lung, side_of

Tissue = Literal["lung", "bone"]
TISSUES: tuple[Tissue, ...] = ("lung", "bone")

# A finding further than this from its tissue gets no location.
_FURTHEST_MM = 20.0
# How far the border between two lobes may lie from the fissure, in the network's labels and in a user's.
_NETWORK_DOUBT_MM, _GIVEN_DOUBT_MM = 10.0, 3.0
_MOST_POINTS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Anatomy:
    """Lobes and bones on a coarse grid, to be read off on any other. `inference.anatomy_of` makes one.

    Attributes:
        grid: The scan as `core.volumes.on_grid` gives it, without any blank slices at its ends.
        labels: On that grid. Each is a lobe or a bone, and 0 is neither.
        names: Of the labels, in TotalSegmentator's style.
        logits: Positive just where there is a label. They place its edge between the grid's voxels.
        model: The network that gave the labels. None if they are a user's.
    """

    grid: Scan
    labels: Array
    names: Mapping[int, str]
    logits: Array | None = None
    model: Model | None = None

    def lungs(self, geometry: Geometry, margin_mm: float = 0.0) -> Array:
        """Boolean, on `geometry`: the lungs with their vessels and lesions, grown by a margin."""
        return self._tissue_on(geometry, "lung", margin_mm)

    def skeleton(self, geometry: Geometry, margin_mm: float = 0.0) -> Array:
        """Boolean, on `geometry`: the bones with their marrow and lesions, grown by a margin."""
        return self._tissue_on(geometry, "bone", margin_mm)

    def mask(self, geometry: Geometry, tissue: Tissue | None = None) -> Mask:
        """The labels on `geometry`, with smooth edges: all of them, or those of one tissue."""
        regridding, kept = Regridding(self.grid.geometry, geometry), self.names_of(tissue)
        logits = np.where(self.labels > 0, np.int8(1), np.int8(-1)) if self.logits is None else self.logits
        # An edge may fall outside the labelled voxels, and the name there is the neighbour's.
        near = np.where(self.labels > 0, self.labels, dilate(self.labels, np.ones(3, int)))
        if tissue:
            near *= self.table(kept.__contains__).take(near)

        def plane(index: int) -> Array:
            return regridding.nearest(near, index) * (regridding.linear(logits, index) > 0)

        return Mask(regridding.volume(plane, self.labels.dtype.type), geometry, kept)

    def names_of(self, tissue: Tissue | None) -> dict[int, str]:
        """The labels of one tissue, or all."""
        belongs = {"lung": is_lung, "bone": is_bone, None: bool}[tissue]
        return {label: name for label, name in self.names.items() if belongs(name)}

    def table(self, chosen: Callable[[int], bool]) -> Array:
        """For each label from 0, whether it is chosen."""
        return np.array([chosen(label) for label in range(max(self.names, default=0) + 1)])

    def inside(self, tissue: Tissue) -> Array:
        """Boolean, on the anatomy's own grid."""
        return self.table(self.names_of(tissue).__contains__).take(self.labels)

    def volumes_ml(self, tissue: Tissue) -> dict[str, float]:
        """The volume within the scan of each lobe, or each bone, that it shows."""
        counts = self._counts
        names = self.names_of(tissue).items()
        return {name: float(counts[label] * self.voxel_ml) for label, name in names if counts[label]}

    def volume_ml(self, tissue: Tissue) -> float:
        """Of the lungs or the skeleton, within the scan."""
        return sum(self.volumes_ml(tissue).values())

    @property
    def voxel_ml(self) -> float:
        return float(np.prod(self.grid.geometry.spacing_mm)) / 1000

    def locate(self, points_mm: ArrayLike, tissue: Tissue) -> Location | None:
        """The lobe or the bone that holds most of a finding, or else the nearest. None if none is near.

        Args:
            points_mm: One LPS point, or (n, 3) of them, such as `geometry.to_patient(region.indices)`.
        """
        points = np.reshape(points_mm, (-1, 3))
        places = self.grid.geometry.to_index(points[:: len(points) // _MOST_POINTS + 1])
        distances_mm = self._distances_mm(places, tissue)
        if not distances_mm:
            return None

        def claim(label: int) -> tuple[float, float]:
            return (distances_mm[label] == 0).sum(), -distances_mm[label].min()

        label = max(distances_mm, key=claim)
        name, middle = self.names[label], np.median(places, axis=0, keepdims=True)
        if name not in LOBES:
            return Location(name)
        # A lobe is judged by the finding's middle, since a large one may well reach a fissure.
        around = {self.names[one]: mm[0] for one, mm in self._distances_mm(middle, tissue).items()}
        others = [mm for other, mm in around.items() if other != name and side_of(other) == side_of(name)]
        doubt_mm = _NETWORK_DOUBT_MM if self.model else _GIVEN_DOUBT_MM
        return Location(name, bool(min(others, default=np.inf) <= around.get(name, 0) + doubt_mm))

    def _distances_mm(self, places: Array, tissue: Tissue) -> dict[int, Array]:
        """From the voxel at each place to the nearest of each label, for the labels that are near any."""
        from scipy.spatial import KDTree

        voxel_mm, voxels = np.array(self.grid.geometry.spacing_mm), np.rint(places).astype(int)
        margin = reach(_FURTHEST_MM, voxel_mm)
        start, stop = np.maximum(voxels.min(0) - margin, 0), np.maximum(voxels.max(0) + margin + 1, 0)
        block, distances = self.labels[tuple(map(slice, start, stop))], {}
        for label in self.names_of(tissue).keys() & set(np.unique(block).tolist()):
            tree = KDTree(np.argwhere(block == label) * voxel_mm, balanced_tree=False)
            distances[label] = tree.query((voxels - start) * voxel_mm)[0].round(3)
        return {label: mm for label, mm in distances.items() if mm.min() <= _FURTHEST_MM}

    @cached_property
    def _counts(self) -> Array:
        return np.bincount(self.labels[self.labels > 0], minlength=max(self.names, default=0) + 1)

    def _tissue_on(self, geometry: Geometry, tissue: Tissue, margin_mm: float) -> Array:
        if not margin_mm:
            return self.mask(geometry, tissue).labels > 0
        own = self.grid.geometry
        return nearest_on(geometry, dilate(self.inside(tissue), reach(margin_mm, own.spacing_mm)), own)
