"""Views across the slices, stacked from a few rows and columns kept of each one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.geometry import Geometry
from tomolens.core.padding import AIR_HU
from tomolens.report.planes import MAX_SIDE, packed_plane, unit, whole_hu

_HOLE_GAPS = 1.5


@dataclass(frozen=True, eq=False)
class Cut:
    """The same row (`axis` 0) or column (`axis` 1) of every slice, at a fractional index."""

    geometry: Geometry
    axis: int
    index: float

    def line(self, hu: Hu) -> Array:
        """This cut's part of one slice, in whole HU."""
        lines = hu.T if self.axis else hu
        below = int(self.index)
        if (weight := self.index - below) == 0:
            return whole_hu(lines[below])
        return whole_hu(lines[below] * (1 - weight) + lines[below + 1] * weight)

    def on(self, geometry: Geometry) -> "Cut":
        """The same plane, on another grid whose rows and columns run the same way."""
        middle = (np.array(self.geometry.shape) - 1) / 2
        middle[self.axis + 1] = self.index
        index = geometry.to_index(self.geometry.to_patient(middle))[self.axis + 1]
        return Cut(geometry, self.axis, float(np.clip(round(index, 3), 0, geometry.size[self.axis] - 1)))

    @property
    def step_mm(self) -> Array:
        """The LPS vector from one pixel of a line to the next."""
        return self.geometry.row_step_mm if self.axis else self.geometry.column_step_mm

    @property
    def starts_mm(self) -> Array:
        """(slices, 3), the first pixel of each line."""
        across_mm = self.geometry.column_step_mm if self.axis else self.geometry.row_step_mm
        return self.geometry.positions_mm + self.index * across_mm

    @property
    def length(self) -> int:
        return self.geometry.size[1 - self.axis]

    @property
    def stack_direction(self) -> Array:
        """The unit vector in the plane that is square to the lines, towards later slices."""
        along, step_mm = unit(self.step_mm), self.geometry.slice_step_mm
        return unit(step_mm - (step_mm @ along) * along)


def packed_reformat(cut: Cut, lines: Sequence[Array], grid: Cut) -> dict[str, Any]:
    """The lines of `cut`, each at its true place, interpolated to a square grid as fine as `grid`.

    So a tilted stack is not drawn sheared, and missing slices show as a black band.
    """
    along, across = unit(grid.step_mm), grid.stack_direction
    pitch_mm, offsets_mm = float(np.linalg.norm(grid.step_mm)), grid.starts_mm @ along
    end_mm = offsets_mm.max() + (grid.length - 1) * pitch_mm
    columns_mm = _spaced(offsets_mm.min(), end_mm, pitch_mm)
    depths_mm = grid.starts_mm @ across
    gap_mm = _usual_gap_mm(grid.geometry, across)
    rows_mm = _spaced(depths_mm[0], depths_mm[-1], gap_mm)

    # Each end pixel reaches half a step further; past that, under tilt, nothing was scanned.
    places_mm = np.r_[-0.5, : cut.length, cut.length - 0.5] * np.linalg.norm(cut.step_mm)
    padded = np.pad(lines, ((0, 0), (1, 1)), "edge")
    stack = np.empty((len(lines), len(columns_mm)), np.float32)
    for row, line, offset_mm in zip(stack, padded, cut.starts_mm @ along, strict=True):
        row[:] = np.interp(columns_mm - offset_mm, places_mm, line, AIR_HU, AIR_HU)
    depths_mm = cut.starts_mm @ across
    values = _between_lines(cut.geometry, across, stack, depths_mm, rows_mm)

    first_mm = grid.starts_mm[0]
    origin_mm = first_mm + (columns_mm[0] - first_mm @ along) * along
    steps_mm = (across * _pitch(rows_mm, gap_mm), along * _pitch(columns_mm, pitch_mm))
    return packed_plane(values, origin_mm, steps_mm)


def _usual_gap_mm(geometry: Geometry, across: Array) -> float:
    return geometry.spacing_mm[0] / abs(float(across @ geometry.normal))


def _spaced(first: float, last: float, pitch: float) -> Array:
    return np.linspace(first, last, min(round((last - first) / pitch) + 1, MAX_SIDE))


def _pitch(places_mm: Array, lone_mm: float) -> float:
    return float(places_mm[1] - places_mm[0]) if len(places_mm) > 1 else lone_mm


def _between_lines(
    source: Geometry, across: Array, stack: Array, depths_mm: Array, wanted_mm: Array
) -> Array:
    gap_mm, order = _usual_gap_mm(source, across), np.argsort(depths_mm)
    stack, depths_mm = stack[order], depths_mm[order]
    half_mm = np.maximum(gap_mm, source.thicknesses_mm[order] / abs(across @ source.normal)) / 2
    index = np.interp(wanted_mm, depths_mm, np.arange(len(stack)))
    below, above = np.floor(index).astype(int), np.ceil(index).astype(int)
    weight = (index - below).astype(np.float32)[:, None]
    values = stack[below] * (1 - weight) + stack[above] * weight
    to_below, to_above = wanted_mm - depths_mm[below], depths_mm[above] - wanted_mm
    is_hole = to_below + to_above > _HOLE_GAPS * gap_mm
    values[is_hole & (to_below > half_mm[below]) & (to_above > half_mm[above])] = AIR_HU
    return values
