"""Where each voxel lies in the patient."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError

# It is its own inverse.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# Some scanners round positions to 0.1 mm.
ROUNDING_MM = 0.101


def _read_only(values: ArrayLike) -> Array:
    array = np.array(values, dtype=np.float64)
    array.setflags(write=False)
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Geometry:
    """Where each voxel of a scan lies, in DICOM's patient coordinates: mm to the left, back and head (LPS).

    It is a stack of parallel slices, each at its own position, so that tilt and uneven gaps are kept.
    Every scan and mask has one, as `geometry`.

    Attributes:
        size: Rows and columns of a slice.
        row_step_mm: LPS vector from a pixel to the one in the next row.
        column_step_mm: LPS vector from a pixel to the one in the next column.
        positions_mm: (slices, 3), the LPS centre of each slice's first pixel.
        thickness_mm: The usual nominal slice thickness, which may differ from the gap. None if unknown.
        lone_step_mm: The slice axis of a single slice, which has no neighbour to derive it from.
        mixed_thickness_mm: Each slice's own thickness, if they differ. `thicknesses_mm` serves every scan.

    Raises:
        TomolensError: If a spacing is zero or not a number, or if the slices are not in order.

    Example:
        >>> grid = tl.Geometry.axial((40, 64, 64), spacing_mm=(2.5, 0.7, 0.7))
        >>> grid.to_patient((2, 0, 10))
        array([7., 0., 5.])
    """

    size: tuple[int, int]
    row_step_mm: Array
    column_step_mm: Array
    positions_mm: Array
    thickness_mm: float | None = None
    lone_step_mm: Array | None = None
    mixed_thickness_mm: Array | None = None

    def __post_init__(self) -> None:
        for name in ("row_step_mm", "column_step_mm", "positions_mm"):
            object.__setattr__(self, name, _read_only(getattr(self, name)))
            if not np.isfinite(getattr(self, name)).all():
                raise TomolensError("The geometry holds a position or spacing that is not a number.")
        object.__setattr__(self, "size", (int(self.size[0]), int(self.size[1])))
        if self.positions_mm.shape[1:] != (3,) or min(self.shape) < 1:
            raise TomolensError("A scan needs at least one slice, row and column.")
        if np.linalg.norm(np.cross(self.column_step_mm, self.row_step_mm)) < 1e-12:
            raise TomolensError("The pixel spacing is zero, or the rows and columns are parallel.")
        steps = np.diff(self.positions_mm @ self.normal)
        if not ((steps > 0).all() or (steps < 0).all()):
            raise TomolensError("The slices are not a volume: their positions repeat or change direction.")
        if self.mixed_thickness_mm is not None and len(self.mixed_thickness_mm) != self.shape[0]:
            object.__setattr__(self, "mixed_thickness_mm", None)  # `replace` has given it other slices

    @classmethod
    def from_affine(
        cls,
        shape: tuple[int, ...],
        affine: ArrayLike,
        thickness_mm: float | None = None,
        *,
        space: Literal["LPS", "RAS"] | None = None,
    ) -> Self:
        """From a 4x4 matrix that takes the array's (slice, row, column, 1) to LPS mm.

        nibabel's affines give RAS, and would swap left and right: pass the whole image to `tl.read`, or say
        `space="RAS"`. Without `space`, a matrix that is laid out as a NIfTI file's is refused or warned of.
        """
        matrix = np.asarray(affine, dtype=np.float64)
        if len(shape) != 3 or matrix.shape not in ((4, 4), (3, 4)) or space not in ("LPS", "RAS", None):
            raise TomolensError(
                '`shape` must have three sizes, `affine` be 4x4, and `space` be "LPS" or "RAS".'
            )
        if space is None:
            _guard_against_ras(shape, matrix[:3, :3])
        step, row, column, origin = (LPS_TO_RAS[:3, :3] @ matrix[:3] if space == "RAS" else matrix[:3]).T
        positions = origin + np.arange(shape[0])[:, None] * step
        lone_step = _read_only(step) if shape[0] == 1 else None
        return cls((shape[1], shape[2]), row, column, positions, thickness_mm, lone_step)

    @classmethod
    def axial(
        cls, shape: tuple[int, ...], spacing_mm: ArrayLike, origin_mm: ArrayLike = (0.0, 0.0, 0.0)
    ) -> Self:
        """A supine axial stack from feet to head, with (slice, row, column) spacing."""
        spacing = np.asarray(spacing_mm, dtype=np.float64)
        if spacing.shape != (3,) or not (spacing > 0).all():
            raise TomolensError("`spacing_mm` must be three positive numbers: (slice, row, column).")
        affine = np.eye(4)
        affine[:3, :3] = np.diag(spacing)[::-1]
        affine[:3, 3] = origin_mm
        return cls.from_affine(shape, affine, float(spacing[0]))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of slices, rows and columns."""
        return (len(self.positions_mm), *self.size)

    @property
    def pixel_mm(self) -> tuple[float, float]:
        """Distance between rows, and between columns."""
        return float(np.linalg.norm(self.row_step_mm)), float(np.linalg.norm(self.column_step_mm))

    @cached_property
    def normal(self) -> Array:
        """DICOM's unit slice normal. An image file's slices may run against it."""
        normal = np.cross(self.column_step_mm, self.row_step_mm)
        return _read_only(normal / np.linalg.norm(normal))

    @cached_property
    def slice_step_mm(self) -> Array:
        """The mean LPS vector from one slice to the next."""
        if len(self.positions_mm) > 1:
            return _read_only((self.positions_mm[-1] - self.positions_mm[0]) / (len(self.positions_mm) - 1))
        if self.lone_step_mm is not None:
            return self.lone_step_mm
        return _read_only(self.normal * (self.thickness_mm or 1.0))

    @cached_property
    def gaps_mm(self) -> Array:
        """(slices - 1,) distances between neighbouring slices, along the normal."""
        return _read_only(np.abs(np.diff(self.positions_mm @ self.normal)))

    @property
    def spacing_mm(self) -> tuple[float, float, float]:
        """(slice, row, column). The first is the usual gap, which a missing slice does not change."""
        if self.is_regular:
            return (abs(float(self.slice_step_mm @ self.normal)), *self.pixel_mm)
        return (float(np.quantile(self.gaps_mm, 0.5, method="lower")), *self.pixel_mm)

    @cached_property
    def thicknesses_mm(self) -> Array:
        """(slices,) nominal thicknesses. Where the file states none, the usual gap stands in."""
        if self.mixed_thickness_mm is not None:
            return _read_only(self.mixed_thickness_mm)
        return _read_only(np.full(self.shape[0], self.thickness_mm or self.spacing_mm[0]))

    @cached_property
    def unscanned_mm(self) -> Array:
        """(slices - 1,) how much of each gap neither slice's thickness covers; 0 where they meet."""
        between = self.gaps_mm - (self.thicknesses_mm[:-1] + self.thicknesses_mm[1:]) / 2
        return _read_only(np.where(between > ROUNDING_MM, between, 0))

    @property
    def coarsest_mm(self) -> float:
        """The thickest slice or the widest usual spacing, whichever is more."""
        return max(float(self.thicknesses_mm.max()), *self.spacing_mm)

    @property
    def tilt_deg(self) -> float:
        """Angle between the slice normal and the line through the slices' positions."""
        sideways = np.linalg.norm(np.cross(self.slice_step_mm, self.normal))
        return float(np.degrees(np.arctan2(sideways, abs(self.slice_step_mm @ self.normal))))

    @cached_property
    def is_regular(self) -> bool:
        """Whether `affine` places every slice, allowing for positions rounded to 0.1 mm."""
        ideal = self.positions_mm[0] + np.arange(self.shape[0])[:, None] * self.slice_step_mm
        tolerance_mm = min(ROUNDING_MM, 0.2 * float(np.linalg.norm(self.slice_step_mm)))
        return bool(np.abs(self.positions_mm - ideal).max() <= tolerance_mm)

    @cached_property
    def affine(self) -> Array:
        """4x4, (slice, row, column, 1) to LPS mm. Sheared under tilt; exact only if `is_regular`."""
        columns = [self.slice_step_mm, self.row_step_mm, self.column_step_mm, self.positions_mm[0]]
        return _read_only(np.vstack([np.column_stack(columns), [0, 0, 0, 1]]))

    def to_patient(self, indices: ArrayLike) -> Array:
        """(..., 3) fractional (slice, row, column) to LPS mm."""
        index = np.asarray(indices, dtype=np.float64)
        in_plane = index[..., 1:2] * self.row_step_mm + index[..., 2:3] * self.column_step_mm
        return self._slice_origin(index[..., 0]) + in_plane

    def to_index(self, points_mm: ArrayLike) -> Array:
        """(..., 3) LPS mm to fractional (slice, row, column); the inverse of `to_patient`."""
        points = np.asarray(points_mm, dtype=np.float64)
        forward = self.normal * np.sign(self.slice_step_mm @ self.normal)
        depths, depth = self._knots_mm @ forward, points @ forward
        below = np.clip(np.searchsorted(depths, depth) - 1, 0, len(depths) - 2)
        index = below + (depth - depths[below]) / (depths[below + 1] - depths[below])
        to_pixels = np.linalg.pinv(np.stack([self.row_step_mm, self.column_step_mm]))
        pixels = (points - self._slice_origin(index)) @ to_pixels
        return np.concatenate([np.asarray(index)[..., None], pixels], axis=-1)

    def matches(self, other: "Geometry", tolerance_mm: float = 0.01) -> bool:
        """Whether both put every voxel at the same place."""
        if self.shape != other.shape:
            return False
        slices, rows, columns = self.shape
        corners = np.stack(np.meshgrid(np.arange(slices), [0, rows - 1], [0, columns - 1]), axis=-1)
        return bool(np.abs(self.to_patient(corners) - other.to_patient(corners)).max() <= tolerance_mm)

    def __repr__(self) -> str:
        spacing = ", ".join(f"{mm:.3g}" for mm in self.spacing_mm)
        origin = ", ".join(f"{mm:z.1f}" for mm in self.positions_mm[0])
        return f"Geometry(shape={self.shape}, spacing_mm=({spacing}), first voxel at ({origin}) mm)"

    @property
    def _knots_mm(self) -> Array:
        """At least two slice positions, to interpolate between."""
        if len(self.positions_mm) > 1:
            return self.positions_mm
        return np.stack([self.positions_mm[0], self.positions_mm[0] + self.slice_step_mm])

    def _slice_origin(self, index: Array) -> Array:
        knots = self._knots_mm
        below = np.clip(np.floor(index).astype(int), 0, len(knots) - 2)
        return knots[below] + np.asarray(index - below)[..., None] * (knots[below + 1] - knots[below])


def _guard_against_ras(shape: tuple[int, ...], steps_mm: Array) -> None:
    """NIfTI files run x, y, z, which as (slice, row, column) would be sagittal slices on their side."""
    if np.abs(steps_mm).argmax(axis=0).tolist() != [0, 1, 2]:
        return
    message = (
        "`affine` runs x, y, z as nibabel's do. Those give RAS, and taken as LPS they swap left and right. "
        'Pass the image itself to tl.read, or say which it is with space="RAS" or space="LPS".'
    )
    first_mm, second_mm, third_mm = np.linalg.norm(steps_mm, axis=0)
    stacked_last = np.isclose(first_mm, second_mm, rtol=1e-3) and (
        not np.isclose(second_mm, third_mm, rtol=1e-3) or shape[0] == shape[1] != shape[2]
    )
    # Converters from DICOM make x fall. Where it rises, an LPS array that was transposed looks the same.
    if stacked_last and steps_mm[0, 0] < 0:
        raise TomolensError(message)
    warnings.warn(message, stacklevel=3)
