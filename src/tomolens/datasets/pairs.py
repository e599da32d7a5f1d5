"""Matching two scans of one patient, slice by slice."""

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from tomolens.core.arrays import Array, Hu, block_means
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan

_TOLERANCE_MM = 0.11
_LEAST_CORRELATION = 0.95


def align(first: Scan, second: Scan) -> tuple[Scan, Scan]:
    """Both scans on the first one's grid. Refused unless every voxel of each has its partner."""
    if first.geometry.matches(second.geometry, _TOLERANCE_MM):
        return first, second
    for order, flips in product(permutations(range(3)), product((1, -1), repeat=3)):
        if _lands_on(first.geometry, second.geometry, order, flips):
            return first, replace(second, geometry=first.geometry, voxels=_turned(second, order, flips))
    raise TomolensError(f"The two scans do not line up: {_difference(first.geometry, second.geometry)}.")


def require_same_anatomy(first: Scan, second: Scan) -> None:
    """Refuse aligned scans whose headers agree while their pictures do not, as after a shift or a mix-up."""
    for index in sorted({0, len(first) // 2, len(first) - 1}):
        a, b = (_coarse(scan.slice(index)) for scan in (first, second))
        # A featureless slice says nothing either way.
        if a.std() > 100 and (b.std() == 0 or np.corrcoef(a, b)[0, 1] < _LEAST_CORRELATION):
            raise TomolensError(
                f"The two scans do not line up: slice {index + 1} has the same position in both, "
                "but shows different anatomy."
            )


def _coarse(hu: Hu) -> Array:
    rows, columns = (size // 4 for size in hu.shape)
    return block_means(without_padding(hu)[0][: rows * 4, : columns * 4], 4).ravel()


def _lands_on(first: Geometry, second: Geometry, order: tuple[int, ...], flips: tuple[int, ...]) -> bool:
    if tuple(second.shape[axis] for axis in order) != first.shape:
        return False
    last = np.array(first.shape) - 1
    corners = np.stack(np.meshgrid(np.arange(first.shape[0]), [0, last[1]], [0, last[2]]), axis=-1)
    theirs = np.where(np.array(flips) < 0, last - corners, corners)[..., np.argsort(order)]
    return bool(np.abs(first.to_patient(corners) - second.to_patient(theirs)).max() <= _TOLERANCE_MM)


def _turned(scan: Scan, order: tuple[int, ...], flips: tuple[int, ...]) -> Hu | Callable[[int], Hu]:
    if order[0] != 0:
        return scan.hu.transpose(order)[:: flips[0], :: flips[1], :: flips[2]]
    indices = range(len(scan))[:: flips[0]]
    return lambda index: scan.slice(indices[index])[None].transpose(order)[0, :: flips[1], :: flips[2]]


def _difference(first: Geometry, second: Geometry) -> str:
    if first.size != second.size:
        return "their slices are {}x{} and {}x{} pixels".format(*first.size, *second.size)
    if first.shape != second.shape:
        return f"they have {first.shape[0]} and {second.shape[0]} slices"
    if not np.allclose(first.pixel_mm, second.pixel_mm, rtol=1e-4):
        return f"their pixels measure {first.pixel_mm[0]:.4g} and {second.pixel_mm[0]:.4g} mm"
    apart_mm = np.linalg.norm(first.positions_mm - second.positions_mm, axis=1).max()
    if apart_mm <= _TOLERANCE_MM:
        return "their slices are oriented differently"
    return f"their slices lie up to {apart_mm:.3g} mm apart"
