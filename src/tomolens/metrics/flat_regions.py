"""Noise and HU shift between a scan and its processed copy, where no true image is at hand."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import several
from tomolens.core.scan import Scan

_SOFT_TISSUE_HU = (-20, 200)
_CELL_MM = 3.0
_CELLS = 4
# Averaging over a cell takes away most of the noise but leaves an edge nearly whole. So a square is flat
# if its cells' means vary by less than this share of what its pixels do, or hardly at all.
_FLAT_SHARE = 0.7
_FLAT_HU = 5.0
# Lines thinner than a cell pass that test, but vary far more than the quietest tenth of the squares.
_MOST_OVER_QUIET = 1.5
_FEWEST_REGIONS = 4


@dataclass(frozen=True)
class FlatRegions:
    """The median standard deviation within the regions, and the mean of after minus before."""

    noise_before_hu: float
    noise_after_hu: float
    shift_hu: float
    regions: int
    slices: int
    side_mm: float

    @property
    def method(self) -> str:
        """How the figures were measured, for a caption."""
        low, high = _SOFT_TISSUE_HU
        return (
            f"Measured in {self.regions} squares of flat soft tissue ({low} to {high} HU), about "
            f"{self.side_mm:.0f} mm wide, on {several(self.slices, 'slice')}, at the same "
            "places before and after. Noise is the median standard deviation within a square, so it includes "
            "fine tissue texture. The shift is the mean of after minus before."
        )


def measure_flat_regions(before: Scan, after: Scan, pairs: Iterable[tuple[int, int]]) -> FlatRegions | None:
    """Measure in the flatter half of the flat squares of soft tissue; None if there are too few.

    Squares are chosen on the mean of both images, so that the choice favours neither.

    Args:
        before: The input.
        after: The output, whose rows and columns run the same way, on the same or a finer grid.
        pairs: The (before, after) indices of the slices to measure.
    """
    pixel_mm = np.array(before.geometry.pixel_mm)
    cell = np.maximum(2, np.round(_CELL_MM / pixel_mm)).astype(int)
    found = [(pair, squares) for pair in pairs if len(squares := _flat_squares(before, after, pair, cell))]
    if not found:
        return None
    squares = np.concatenate([squares for _, squares in found])
    origins = np.concatenate([np.full(len(squares), pair[0]) for pair, squares in found])
    noise = squares[:, 1] + squares[:, 2]
    quiet = np.flatnonzero(noise <= _MOST_OVER_QUIET * np.sort(noise)[len(noise) // 10])
    if len(quiet) < _FEWEST_REGIONS:
        return None
    flattest = quiet[np.argsort(squares[quiet, 0], kind="stable")[: max(_FEWEST_REGIONS, len(quiet) // 2)]]
    _, noise_before, noise_after, shift = squares[flattest].T
    return FlatRegions(
        _median(noise_before),
        _median(noise_after),
        float(shift.mean()),
        regions=len(flattest),
        slices=len(set(origins[flattest].tolist())),
        side_mm=float((cell * pixel_mm).mean() * _CELLS),
    )


def _median(values: Array) -> float:
    # np.median imports numpy.ma, which takes longer than the whole measurement.
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def _flat_squares(before: Scan, after: Scan, pair: tuple[int, int], cell: Array) -> Array:
    """(squares, 4): each one's structure, noise before, noise after and shift, in HU."""
    edges_before, edges_after = [], []
    for axis in (0, 1):
        edges = np.arange(0, before.geometry.size[axis] + 1, cell[axis])
        corners = np.tile([pair[0], -0.5, -0.5], (len(edges), 1))
        corners[:, axis + 1] += edges
        mapped = after.geometry.to_index(before.geometry.to_patient(corners))[:, axis + 1]
        mapped = np.floor(mapped + 1.001).astype(int)
        shared = np.flatnonzero((mapped >= 0) & (mapped <= after.geometry.size[axis]))
        if len(shared) <= _CELLS:
            return np.empty((0, 4))
        shared = shared[: (len(shared) - 1) // _CELLS * _CELLS + 1]
        edges_before.append(edges[shared])
        edges_after.append(mapped[shared])
    cells_before, mean_before, noise_before = _moments(before.slice(pair[0]), *edges_before)
    cells_after, mean_after, noise_after = _moments(after.slice(pair[1]), *edges_after)
    structure = ((cells_before + cells_after) / 2).std(axis=(1, 3))
    level = (mean_before + mean_after) / 2
    flat = structure <= np.maximum(_FLAT_HU, _FLAT_SHARE * np.maximum(noise_before, noise_after))
    flat &= (level >= _SOFT_TISSUE_HU[0]) & (level <= _SOFT_TISSUE_HU[1])
    return np.stack([structure, noise_before, noise_after, mean_after - mean_before], axis=-1)[flat]


def _moments(hu: Hu, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
    """Means of the cells between the edges, (down, 4, across, 4); each square's mean and deviation."""
    values = hu[: rows[-1], : columns[-1]].astype(np.float64)
    shape = (len(rows) // _CELLS, _CELLS, len(columns) // _CELLS, _CELLS)
    counts = np.outer(np.diff(rows), np.diff(columns)).reshape(shape)
    sums, squares = (
        np.add.reduceat(np.add.reduceat(power, columns[:-1], axis=1), rows[:-1], axis=0).reshape(shape)
        for power in (values, values * values)
    )
    count = counts.sum(axis=(1, 3))
    mean = sums.sum(axis=(1, 3)) / count
    variance = (squares.sum(axis=(1, 3)) - count * mean**2) / (count - 1)
    return sums / counts, mean, np.sqrt(np.maximum(variance, 0))
