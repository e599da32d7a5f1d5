"""A plane of HU as the browser gets it: turned the way radiologists hang it, and packed without loss."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry
from tomolens.report.page import encoded

MAX_SIDE = 1024
# By the LPS axis nearest to the plane's normal: its name, screen right, screen down, and the way to scroll.
_HANGINGS = (
    ("Sagittal", (0, 1, 0), (0, 0, -1), (1, 0, 0)),
    ("Coronal", (1, 0, 0), (0, 0, -1), (0, 1, 0)),
    ("Axial", (1, 0, 0), (0, 1, 0), (0, 0, -1)),
)


@dataclass(frozen=True, eq=False)
class Hanging:
    """How a plane lies on the screen. The vectors are LPS unit vectors; the first two lie in the plane."""

    name: str
    right: Array
    down: Array
    forward: Array

    @classmethod
    def of(cls, row_step_mm: Array, column_step_mm: Array) -> Self:
        """The quarter turn or mirror of a grid that is nearest to the radiological convention."""
        first, second = unit(row_step_mm), unit(column_step_mm)
        name, right, down, forward = _HANGINGS[int(np.abs(np.cross(first, second)).argmax())]
        if abs(first @ right) + abs(second @ down) > abs(second @ right) + abs(first @ down):
            first, second = second, first
        return cls(name, _along(second, right), _along(first, down), np.array(forward))

    @property
    def letters(self) -> list[str]:
        """The patient's directions at the top, right, bottom and left of the screen."""
        return [_letters(vector) for vector in (-self.down, self.right, self.down, -self.right)]


# Axial, coronal and sagittal.
PATIENT_PLANES = tuple(Hanging(name, *map(np.array, vectors)) for name, *vectors in _HANGINGS[::-1])


def unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)


def packed_plane(
    hu: Array, origin_mm: Array, steps_mm: tuple[Array, Array], hanging: Hanging
) -> dict[str, Any]:
    """A (row, column) image for `decode` in viewer.js, with its (left, top, width, height) in mm.

    Args:
        hu: The values, which are rounded to whole HU, and averaged down if over `MAX_SIDE` pixels.
        origin_mm: The LPS centre of the first pixel.
        steps_mm: The LPS vectors to the next row and to the next column.
        hanging: How to turn it.
    """
    down_mm, right_mm = steps_mm
    if abs(unit(down_mm) @ hanging.down) < abs(unit(right_mm) @ hanging.down):
        hu, down_mm, right_mm = hu.T, right_mm, down_mm
    starts, extents = [], []
    for axis, step_mm, direction in ((1, right_mm, hanging.right), (0, down_mm, hanging.down)):
        count, pitch_mm = hu.shape[axis], float(step_mm @ direction)
        if (factor := -(-count // MAX_SIDE)) > 1:
            count -= count % factor
            parts = (hu.take(range(first, count, factor), axis) for first in range(factor))
            hu = sum(parts, np.float32(0)) / np.float32(factor)  # type: ignore[assignment]
        starts.append(float(origin_mm @ direction) + min(-0.5 * pitch_mm, (count - 0.5) * pitch_mm))
        extents.append(count * abs(pitch_mm))
        if pitch_mm < 0:
            hu = np.flip(hu, axis)
    box = [round(mm, 4) for mm in (*starts, *extents)]
    return {"rows": hu.shape[0], "columns": hu.shape[1], "box": box, "data": encoded(_packed(hu))}


def packed_slice(hu: Array, geometry: Geometry, index: int, hanging: Hanging) -> dict[str, Any]:
    """`packed_plane` for values on one slice of `geometry`."""
    steps_mm = (geometry.row_step_mm, geometry.column_step_mm)
    return packed_plane(hu, geometry.positions_mm[index], steps_mm, hanging)


def whole_hu(hu: Array) -> Array:
    rounded = np.rint(hu, order="C")
    return np.clip(rounded, -32768, 32767, out=rounded).astype(np.int16)


def _packed(hu: Array) -> bytes:
    """Differences along both axes, sign in the lowest bit, low bytes and then high bytes, deflated."""
    values = whole_hu(hu)
    values[1:] -= values[:-1]
    values[:, 1:] -= values[:, :-1]
    folded = (values << 1) ^ (values >> 15)
    # Noise holds no repeats to search for: run lengths alone are as small, and several times faster.
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    low, high = (deflate.compress(part.astype(np.uint8).data) for part in (folded, folded >> 8))
    return low + high + deflate.flush()


def _along(vector: Array, wanted: tuple[int, int, int]) -> Array:
    return vector if vector @ wanted >= 0 else -vector


def _letters(vector: Array) -> str:
    """The main direction, and after it any other that an oblique plane leans well towards."""
    axes = [axis for axis in np.argsort(-np.abs(vector)) if abs(vector[axis]) > 0.35]
    return "".join(("LPS" if vector[axis] > 0 else "RAI")[axis] for axis in axes)
