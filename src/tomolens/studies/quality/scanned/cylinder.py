"""A cylindrical phantom in a scan: its outline in each slice, and its uniform section."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu, block_means
from tomolens.core.padding import without_padding
from tomolens.core.parallel import ordered_map
from tomolens.core.scan import Scan
from tomolens.studies.quality.scanned.regions import FEWEST_SQUARE_PIXELS, MOST_SLICES, Corner, NoiseSquares

SMALLEST_DIAMETER_MM = 80.0
_CELL_MM = 2.0
_SLAB_MM = 6.0
_SOLID_ABOVE_HU = -500.0
# An outline is round if this share of a ring just outside it is air. A table or a stand takes the rest.
_ROUND_SHARE = 0.7
_RING_GAP_MM = 3.0
# As shares of the radius. Further out lie housings, such as a Catphan's; on the axis, ring artefacts.
_OUTER_SHARE, _AXIS_SHARE = 0.72, 0.2
_SHADING_MM = 10.0
_STRUCTURE_SIGMAS, _STRUCTURE_HU = 5.5, 6.0
_SAME_LEVEL_HU, _SAME_RADIUS_MM = 6.0, 2.5
_SQUARE_SIDES_MM = (32.0, 24.0, 16.0)
_ENOUGH_SQUARES = 4
_MAD_TO_SIGMA = 1.4826


class Circle(NamedTuple):
    """In cells."""

    row: float
    column: float
    radius: float


@dataclass(frozen=True)
class Cylinder:
    """A scan in cells of about 2 mm, which is fine enough to search and quick.

    Attributes:
        cells: (slice, row, column) means of `factor` x `factor` pixels.
        outlines: By slice, for those that show a round object.
        slab_slices: How many slices to average when looking for something faint.
    """

    cells: Hu
    factor: int
    pixel_mm: float
    outlines: dict[int, Circle]
    slab_slices: int

    @classmethod
    def find(cls, scan: Scan, pixel_mm: float) -> Self:
        factor = int(np.clip(round(_CELL_MM / pixel_mm), 1, min(scan.geometry.size)))
        rows, columns = (size // factor * factor for size in scan.geometry.size)

        def search(index: int) -> tuple[Hu, Circle | None]:
            cells = block_means(without_padding(scan.slice(index))[0][:rows, :columns], factor)
            return cells, _outline(cells, factor * pixel_mm)

        found = list(ordered_map(search, range(len(scan))))
        outlines = {index: circle for index, (_, circle) in enumerate(found) if circle}
        slab_slices = max(1, round(_SLAB_MM / scan.geometry.spacing_mm[0]))
        return cls(np.stack([cells for cells, _ in found]), factor, pixel_mm, outlines, slab_slices)

    @property
    def cell_mm(self) -> float:
        return self.factor * self.pixel_mm

    def slab(self, index: int) -> Hu:
        """The mean of the slices around one."""
        start = index - self.slab_slices // 2
        return self.cells[max(0, start) : start + self.slab_slices].mean(axis=0)

    def radial_share(self, index: int) -> Array:
        """Each cell's distance from the axis, as a share of the radius."""
        row, column, radius = self.outlines[index]
        rows, columns = np.ogrid[: self.cells.shape[1], : self.cells.shape[2]]
        return np.hypot(rows - row, columns - column) / radius

    def uniform_section(self, like: int | None = None) -> Sequence[int]:
        """The consecutive slices whose mean shows least structure, or none.

        Args:
            like: A slice whose diameter is preferred, since noise depends on it.
        """
        levels_hu = {}
        for index in self.outlines:
            slab, within = self.slab(index), self._annulus(index)
            if not self._structure(slab, within).any():
                levels_hu[index] = float(slab[within].mean())

        def continues(first: int, index: int) -> bool:
            return abs(levels_hu[index] - levels_hu[index - 1]) < _SAME_LEVEL_HU and self._alike(first, index)

        sections = [central(run) for run in runs(list(levels_hu), continues)]
        matching = [run for run in sections if like is not None and self._alike(like, run[0])]
        # Averaging lowers the noise of a long section, and brings out the faint targets of another.
        return min(matching or sections, key=self._unevenness, default=())

    def noise_squares(self, section: Sequence[int]) -> NoiseSquares | None:
        """The squares of a grid about the axis that are free of structure, as large as will give a few."""
        middle, mean = section[len(section) // 2], self.cells[list(section)].mean(axis=0)
        within = self.radial_share(middle) <= _OUTER_SHARE
        free = within & ~self._structure(mean, within)
        axis = (np.array(self.outlines[middle][:2]) + 0.5) * self.factor
        best = None
        for side_mm in _SQUARE_SIDES_MM:
            size = round(side_mm / self.pixel_mm)
            squares = []
            for row, column in (np.array(list(product(range(-3, 3), repeat=2))) * size + axis).astype(int):
                rows, columns = (
                    slice(max(0, first // self.factor), max(0, (first + size) // self.factor))
                    for first in (row, column)
                )
                if min(row, column) >= 0 and free[rows, columns].size and free[rows, columns].all():
                    squares.append(Corner(row=row, column=column))
            if size >= FEWEST_SQUARE_PIXELS and len(squares) > (len(best.squares) if best else 0):
                first, last = section[0] + 1, section[-1] + 1
                best = NoiseSquares(first_slice=first, last_slice=last, size=size, squares=squares)
                if len(squares) >= _ENOUGH_SQUARES:
                    break
        return best

    def _annulus(self, index: int) -> Array:
        share = self.radial_share(index)
        return (share >= _AXIS_SHARE) & (share <= _OUTER_SHARE)

    def _alike(self, first: int, second: int) -> bool:
        return (
            abs(self.outlines[first].radius - self.outlines[second].radius) * self.cell_mm < _SAME_RADIUS_MM
        )

    def _unevenness(self, section: Sequence[int]) -> float:
        within = self._annulus(section[len(section) // 2])
        return float(self._detail(self.cells[list(section)].mean(axis=0), within)[within].std())

    def _detail(self, cells: Hu, within: Array) -> Array:
        """The image less its shading, smoothed a little."""
        # Clipped, or a dense insert would cast a wide halo.
        tame = np.clip(cells, *np.percentile(cells[within], [15, 85]))
        sums, weights = ndimage.gaussian_filter(
            np.stack([tame * within, within]), _SHADING_MM / self.cell_mm, axes=(1, 2), truncate=3
        )
        return ndimage.gaussian_filter((cells - sums / np.maximum(weights, 1e-3)) * within, 0.7)

    def _structure(self, cells: Hu, within: Array) -> Array:
        """Where something stands out of the noise."""
        size_hu = np.abs(self._detail(cells, within))
        sigma_hu = _MAD_TO_SIGMA * float(np.median(size_hu[within]))
        return within & (size_hu > max(_STRUCTURE_HU, _STRUCTURE_SIGMAS * sigma_hu))


def runs(indices: Sequence[int], continues: Callable[[int, int], bool] = lambda *_: True) -> list[list[int]]:
    """Rising indices, split at each gap and wherever `continues(a run's first, the next)` is false."""
    found: list[list[int]] = []
    for index in indices:
        if found and found[-1][-1] == index - 1 and continues(found[-1][0], index):
            found[-1].append(index)
        else:
            found.append([index])
    return found


def central(run: Sequence[int]) -> Sequence[int]:
    """The middle of a section, without end slices that may share in what lies beyond, if it has enough."""
    spare = max(int(len(run) >= 5), (len(run) - MOST_SLICES + 1) // 2)
    return run[spare : len(run) - spare]


def _outline(cells: Hu, cell_mm: float) -> Circle | None:
    """The largest circle within the object, which a table does not disturb, if the object is that round."""
    rows, columns = np.ogrid[: cells.shape[0], : cells.shape[1]]
    # A phantom wider than the field of view is taken to end where the field does.
    field = np.hypot((rows + 0.5) / cells.shape[0] - 0.5, (columns + 0.5) / cells.shape[1] - 0.5) < 0.5
    solid = ndimage.binary_fill_holes(np.pad((cells > _SOLID_ABOVE_HU) & field, 1))
    depth = ndimage.distance_transform_edt(solid)
    if 2 * depth.max() * cell_mm < SMALLEST_DIAMETER_MM:
        return None
    row, column = ndimage.center_of_mass(np.maximum(depth - depth.max() + 3, 0))
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    beyond = depth.max() + _RING_GAP_MM / cell_mm
    ring = [row + beyond * np.sin(angles), column + beyond * np.cos(angles)]
    if 1 - ndimage.map_coordinates(solid, ring, order=0).mean() < _ROUND_SHARE:
        return None
    return Circle(row - 1, column - 1, float(depth.max()))
