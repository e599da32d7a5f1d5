"""Changes of grid that keep every voxel's place in the patient, and the plane in which a scan was made."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import ROUNDING_MM, Geometry
from tomolens.core.padding import PADDING_BELOW_HU, PADDING_HU
from tomolens.core.parallel import remember
from tomolens.core.scan import Scan

# One or two missing slices can be bridged; across more, anatomy would be invented.
_HOLE_GAPS = 3.5
_ALWAYS_A_HOLE_MM = 20.5
_MAX_TRIED = 20_000


def runs(geometry: Geometry) -> list[range]:
    """The stretches of slices with no large hole between them, in order."""
    slices = geometry.shape[0]
    if slices == 1:
        return [range(1)]
    # Scattered slices have no usual gap, so their thickness says what neighbours would be.
    usual_mm = geometry.spacing_mm[0]
    if geometry.thickness_mm and not (geometry.is_regular and slices > 2):
        even = slices > 4 and np.mean(np.abs(geometry.gaps_mm - usual_mm) < ROUNDING_MM) > 0.7
        usual_mm = usual_mm if even else min(usual_mm, geometry.thickness_mm)
    expected_mm = np.full(slices - 1, usual_mm)
    if (mixed_mm := geometry.mixed_thickness_mm) is not None:
        expected_mm = np.maximum(usual_mm, np.minimum(mixed_mm[:-1], mixed_mm[1:]))
    holes = geometry.gaps_mm > np.minimum(_HOLE_GAPS * expected_mm, _ALWAYS_A_HOLE_MM)
    if geometry.thickness_mm:
        holes &= geometry.unscanned_mm > 0
    edges = [0, *(np.flatnonzero(holes) + 1).tolist(), slices]
    return [range(start, stop) for start, stop in pairwise(edges)]


def voxel_mm3(geometry: Geometry) -> Array:
    """(slices,) volumes. Neighbours share the gap between them by their thickness, but none a hole."""
    thick_mm = geometry.thicknesses_mm
    lone_mm = np.full(len(thick_mm), geometry.spacing_mm[0]) if geometry.is_regular else thick_mm
    upward_mm = geometry.gaps_mm * thick_mm[:-1] / (thick_mm[:-1] + thick_mm[1:])
    downward_mm = geometry.gaps_mm - upward_mm
    slabs_mm = []
    for run in runs(geometry):
        above, below = upward_mm[run.start : run.stop - 1], downward_mm[run.start : run.stop - 1]
        # An end slice reaches as far outwards as inwards.
        slabs_mm.append(np.r_[above[0], below] + np.r_[above, below[-1]] if len(run) > 1 else lone_mm[run])
    return np.concatenate(slabs_mm) * np.linalg.norm(np.cross(geometry.row_step_mm, geometry.column_step_mm))


def transpose(scan: Scan, order: Sequence[int]) -> Scan:
    """The scan with its axes in `order`, as in `numpy.transpose`. Loads it; no voxel moves in the patient."""
    order = tuple(order)
    if order == (0, 1, 2):
        return scan
    old = scan.geometry
    if order == (0, 2, 1):
        geometry = replace(
            old,
            size=old.size[::-1],
            row_step_mm=old.column_step_mm,
            column_step_mm=old.row_step_mm,
            lone_step_mm=old.slice_step_mm if len(scan) == 1 else None,
        )
    elif old.is_regular:
        geometry = Geometry.from_affine(
            tuple(old.shape[axis] for axis in order), old.affine[:, [*order, 3]], space="LPS"
        )
    else:
        raise TomolensError("The slices are unevenly spaced, so the scan cannot be cut along another axis.")
    values = np.ascontiguousarray(scan.hu.transpose(order))
    return replace(scan, geometry=geometry, voxels=values, history=scan.steps)


class EvenStack:
    """An evenly spaced, straight stack that covers an uneven one, for formats that hold one affine.

    Where some spacing puts every slice on the new grid, it is used, and those slices are copied exactly.
    Small gaps are interpolated linearly; holes are left as padding.

    Attributes:
        geometry: The new grid.
        places: For each new slice, its fractional index among the old; NaN in a hole.
    """

    def __init__(self, uneven: Geometry) -> None:
        self._uneven = uneven
        depths = np.concatenate([[0.0], np.cumsum(uneven.gaps_mm)])
        stretches = runs(uneven)
        count = _interval_count(uneven, depths, stretches)
        step_mm = depths[-1] / count
        fractions = np.linspace(0, 1, count + 1)
        positions = uneven.positions_mm[0] + fractions[:, None] * np.diff(
            uneven.positions_mm[[0, -1]], axis=0
        )
        self.geometry = replace(uneven, positions_mm=positions, mixed_thickness_mm=None)
        wanted = fractions * depths[-1]
        places = np.interp(wanted, depths, np.arange(len(depths)))
        nearest = np.rint(places).astype(int)
        distance = np.abs(depths[nearest] - wanted)
        in_hole = np.isin(np.floor(places), [run.stop - 1 for run in stretches[:-1]])
        copied = distance <= np.where(in_hole, step_mm / 2, min(ROUNDING_MM, step_mm / 5))
        self.places = np.where(copied, nearest, np.where(in_hole, np.nan, places))
        self._moved_mm = float(distance[copied].max())
        on_line = positions[0] + (depths / depths[-1])[:, None] * (positions[-1] - positions[0])
        sideways = uneven.positions_mm - on_line
        sideways[np.linalg.norm(sideways, axis=1) <= 1.5 * ROUNDING_MM] = 0
        self._shifts = sideways @ np.linalg.pinv(np.stack([uneven.row_step_mm, uneven.column_step_mm]))

    def summary(self) -> str:
        empty = int(np.isnan(self.places).sum())
        copied = int((self.places == np.rint(self.places)).sum())
        parts = [
            f"{len(self.places)} slices {self.geometry.spacing_mm[0]:.4g} mm apart, of which {copied} copied"
            + (f" (moved by up to {self._moved_mm:.2g} mm)" if self._moved_mm > ROUNDING_MM else ""),
            (count := len(self.places) - empty - copied) and f"{count} interpolated",
            empty and f"{empty} in holes left as padding",
            self._shifts.any() and "with slices shifted sideways into line",
        ]
        return ", ".join(str(part) for part in parts if part)

    def resample(self, scan: Scan) -> Scan:
        """The scan on this grid, lazily. Read in order, it asks for each old slice once."""
        old = remember(lambda index: self._in_line(scan.slice(index), index))

        def plane(index: int) -> Hu:
            place = self.places[index]
            if np.isnan(place):
                return np.full(self.geometry.size, PADDING_HU, np.float32)
            below, weight = int(place), np.float32(place % 1)
            if not weight:
                return old(below)
            one, other = old(below), old(below + 1)
            padded = np.minimum(one, other) < PADDING_BELOW_HU
            return np.where(padded, other if weight > 0.5 else one, one + weight * (other - one))

        return replace(scan, geometry=self.geometry, voxels=plane)

    def labels(self, labels: Array, index: int) -> Array:
        """One new slice of a label volume, from the nearest old one."""
        if np.isnan(self.places[index]):
            return np.zeros_like(labels[0])
        nearest = round(self.places[index])
        return _shift_plane(labels[nearest], self._shifts[nearest], 0, 0)

    def restore_labels(self, labels: Array) -> Array:
        """A label volume on this grid, back on the uneven one."""
        nearest = np.rint(self.geometry.to_index(self._uneven.positions_mm)[:, 0]).astype(int)
        return np.stack(
            [_shift_plane(labels[k], -shift, 0, 0) for k, shift in zip(nearest, self._shifts, strict=True)]
        )

    def _in_line(self, plane: Hu, index: int) -> Hu:
        shift = self._shifts[index]
        if not shift.any():
            return plane
        touches_padding = _shift_plane((plane < PADDING_BELOW_HU).astype(np.float32), shift, 1, 1) > 0
        return np.where(
            touches_padding, _shift_plane(plane, shift, 0, PADDING_HU), _shift_plane(plane, shift, 1, 0)
        )


def _shift_plane(plane: Array, shift: Array, order: int, fill: float) -> Array:
    if not shift.any():
        return plane
    from scipy import ndimage

    return ndimage.shift(plane, shift, order=order, mode="grid-constant", cval=fill)


def _interval_count(geometry: Geometry, depths: Array, stretches: list[range]) -> int:
    """How many equal gaps to cut the stack into: a number that puts a slice at each old one, if any does."""
    within = np.delete(geometry.gaps_mm, [run.stop - 1 for run in stretches[:-1]])
    usual_mm = np.quantile(within, 0.5, method="lower") if within.size else geometry.thickness_mm or 1.0
    # As fine as the finest slices, unless one stray pair would multiply the file's size.
    step_mm = max(within.min(initial=usual_mm), usual_mm / 8)
    plain = max(round(depths[-1] / step_mm), 1)
    coarsest = max(int(depths[-1] / (step_mm + 2 * ROUNDING_MM)), plain // 2, 1)
    fits = []
    for count in range(coarsest, min(int((3.1 if len(stretches) > 1 else 1.1) * plain), _MAX_TRIED) + 2):
        gap_mm = depths[-1] / count
        steps = np.rint(depths / gap_mm)
        error_mm = np.abs(depths - steps * gap_mm).max()
        if error_mm <= min(ROUNDING_MM, gap_mm / 5) and np.diff(steps).all():
            fits.append((error_mm > 0.005, abs(count - plain), count))
    return min(fits)[2] if fits else plain


# The axis order that brings each axis to the front, and that undoes itself.
_SWAPS = ((0, 1, 2), (1, 0, 2), (2, 1, 0))
_FEWEST_TO_CUT = 16


def in_acquired_plane(scan: Scan, process: Callable[[Scan], Scan]) -> Scan:
    """Run `process` on the scan's reconstructed slices, and return the result in the scan's axis order."""
    swap = _SWAPS[slice_axis(scan.geometry)]
    result = transpose(process(transpose(scan, swap)), swap)
    # Transposing keeps one affine, and would lose each slice's own rounded position and its thickness.
    return replace(result, geometry=scan.geometry) if result.geometry.shape == scan.geometry.shape else result


def as_acquired(scan: Scan) -> Scan:
    """The scan with its reconstructed slices along the first axis."""
    return transpose(scan, _SWAPS[slice_axis(scan.geometry)])


def slice_axis(geometry: Geometry) -> int:
    """The array axis along which the scanner stacked its slices."""
    shape, spacing = np.array(geometry.shape), np.array(geometry.spacing_mm)
    if shape.min() == 1:
        return int(shape.argmin())
    if shape[0] < _FEWEST_TO_CUT or not geometry.is_regular or geometry.tilt_deg > 0.1:
        return 0
    # CT pixels are square, so the slice axis is one whose two companions have equal spacing.
    candidates = [axis for axis in range(3) if np.ptp(np.delete(spacing, axis)) < 1e-3]
    along_patient = np.abs(geometry.affine[2, :3]) / spacing
    return max(candidates, key=lambda axis: along_patient[axis], default=0)


def axial_axis(geometry: Geometry) -> int:
    """The array axis whose planes lie nearest to the patient's axial plane."""
    # Each row of the inverse is normal to the planes of one axis, under tilt too.
    normals = np.linalg.inv(geometry.affine[:3, :3])
    return int((np.abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)).argmax())
