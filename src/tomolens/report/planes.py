"""Grids and planes of HU as the browser gets them, each with its place in the patient."""

import zlib
from collections.abc import Sequence

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.columns import Record
from tomolens.core.concepts import Window
from tomolens.core.geometry import Geometry
from tomolens.core.resample import axial_axis, runs
from tomolens.core.scan import Scan
from tomolens.io.sources import Numbering, frames_of
from tomolens.report.page import encode

MAX_SIDE = 1024
_DECIMALS = 6


def unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)


def grid_record(scan: Scan) -> Record:
    """For `Grid` in grid.js. Its slices carry the numbers that their source gives them."""
    geometry, numbering = scan.geometry, Numbering(scan)
    axis = 0 if frames_of(scan) else axial_axis(geometry)
    centres = np.tile((np.array(geometry.shape) - 1) / 2, (geometry.shape[axis], 1))
    centres[:, axis] = np.arange(len(centres))
    numbers = [numbering.at(centre_mm)[0] for centre_mm in geometry.to_patient(centres)]
    return geometry_record(geometry) | {"numbers": {"axis": axis, "values": numbers}}


def geometry_record(geometry: Geometry) -> Record:
    steps_mm = [geometry.slice_step_mm, geometry.row_step_mm, geometry.column_step_mm]
    return {
        "size": geometry.size,
        "steps_mm": np.round(steps_mm, _DECIMALS).tolist(),
        "positions_mm": np.round(geometry.positions_mm, _DECIMALS).tolist(),
        **holes_record(geometry, range(geometry.shape[0])),
    }


def holes_record(geometry: Geometry, slices: Sequence[int]) -> Record:
    """After which of some slices the stack has a hole, and how far a slice reaches into one."""
    run_of_each = np.searchsorted([run.stop for run in runs(geometry)], slices, "right")
    holes = np.flatnonzero(np.diff(run_of_each)).tolist()
    return {"holes": holes, "thickness_mm": geometry.thickness_mm or geometry.spacing_mm[0]}


def packed_plane(
    hu: Array, origin_mm: Array, steps_mm: tuple[Array, Array], most_side: int = MAX_SIDE
) -> Record:
    """A (row, column) image for packing.js.

    Args:
        hu: The values, which are rounded to whole HU, and averaged down if over `most_side` pixels.
        origin_mm: The LPS centre of the first pixel.
        steps_mm: The LPS vectors to the next row and to the next column.
    """
    steps = np.array(steps_mm, float)
    for axis, count in enumerate(hu.shape):
        if (factor := -(-count // most_side)) > 1:
            parts = (hu.take(range(first, count - count % factor, factor), axis) for first in range(factor))
            hu = sum(parts, np.float32(0)) / np.float32(factor)  # type: ignore[assignment]
            origin_mm = origin_mm + steps[axis] * (factor - 1) / 2
            steps[axis] *= factor
    return {
        "size": hu.shape,
        "origin_mm": np.round(origin_mm, _DECIMALS).tolist(),
        "steps_mm": np.round(steps, _DECIMALS).tolist(),
        "data": encode(_packed(hu)),
    }


def packed_slice(hu: Array, geometry: Geometry, index: int) -> Record:
    """`packed_plane` for values on one slice of `geometry`."""
    return packed_plane(hu, geometry.positions_mm[index], (geometry.row_step_mm, geometry.column_step_mm))


def window_record(window: Window) -> Record:
    return {"level": window.level_hu, "width": window.width_hu}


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
