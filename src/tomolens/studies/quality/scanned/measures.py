"""Noise, and each insert's value and sharpness, in one version of a phantom scan.

Every measure is an array of draws (`metrics.intervals.resampled`), so that what is computed from it has an
interval too. The units that are resampled are a noise square, or a quarter of an insert, in a few slices.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.scan import Scan
from tomolens.metrics.intervals import resample
from tomolens.metrics.spectra import NoiseSpectrum, Transfer, edge_rings, edge_transfer, region_spectra
from tomolens.studies.quality.scanned.inserts import Rod
from tomolens.studies.quality.scanned.regions import NoiseSquares

# Task Group 233 asks for this contrast-to-noise ratio, in the mean of the slices, to trust a TTF.
RELIABLE_CNR = 15.0
CORE_SHARE = 0.6
_QUARTERS = 4
_HIGHEST_CYCLES_A_PIXEL = 0.8


@dataclass(frozen=True)
class InsertMeasures:
    """`cnr` is the contrast over the noise that is left in the mean of the insert's slices."""

    mean_hu: Array
    contrast_hu: Array
    transfer: Transfer
    cnr: float


@dataclass(frozen=True)
class Measures:
    """`spectrum` and `background_hu`, the mean of the noise squares, are None without such squares."""

    spectrum: NoiseSpectrum | None
    background_hu: Array | None
    inserts: Sequence[InsertMeasures]

    @property
    def clearest(self) -> InsertMeasures:
        """The insert whose transfer function is least noisy."""
        return max(self.inserts, key=lambda one: (np.isfinite(one.transfer.f50_per_mm[0]), one.cnr))


def measure(scan: Scan, noise: NoiseSquares | None, rods: Sequence[Rod], factor: int = 1) -> Measures:
    """`factor` is how many times finer the scan's pixels are than those that the regions count in."""
    inserts = [_insert(scan, rod) for rod in rods]
    if noise is None:
        return Measures(None, None, inserts)
    size = noise.size * factor
    corners = [(square.row * factor, square.column * factor) for square in noise.squares]
    squares = np.array(
        [
            scan.slice(at)[row : row + size, column : column + size]
            for at in noise.indices
            for row, column in corners
        ]
    )
    unit = (_groups(scan, len(noise.indices))[:, None] * len(corners) + np.arange(len(corners))).ravel()
    weights = resample(lambda counts: counts[:, unit], unit.max() + 1)
    spectrum = region_spectra(squares, scan.geometry.pixel_mm[0]).mean(weights)
    return Measures(
        spectrum, weights @ squares.mean(axis=(1, 2), dtype=np.float64) / weights.sum(axis=1), inserts
    )


def _insert(scan: Scan, rod: Rod) -> InsertMeasures:
    pixel_mm = scan.geometry.pixel_mm[0]
    hu, down_mm, across_mm = rod.surroundings(scan, pixel_mm)
    outside_mm = np.hypot(down_mm, across_mm) - rod.radius_mm
    unit = _groups(scan, len(hu))[:, None, None] * _QUARTERS + 2 * (down_mm > 0) + (across_mm > 0)
    units = int(unit.max()) + 1
    counts = resample(lambda counts: counts, units)

    def means(where: Array, kind: Array) -> Array:
        """(draw, kind). Deviations from the means are resampled, so that no draw leaves a thin ring empty."""
        sizes = np.bincount(kind)
        mean_hu = np.bincount(kind, hu[where]) / sizes
        deviations = np.zeros((units, len(sizes)))
        np.add.at(deviations, (unit[where], kind), hu[where] - mean_hu[kind])
        return mean_hu + counts @ deviations / sizes

    core = outside_mm <= max(pixel_mm, CORE_SHARE * rod.radius_mm) - rod.radius_mm
    around = (outside_mm > rod.reach_mm / 2) & (outside_mm <= rod.reach_mm + pixel_mm)
    mean_hu, around_hu = (means(where, np.zeros(where.sum(), int))[:, 0] for where in (core, around))
    near = np.abs(outside_mm) <= rod.reach_mm
    ring, ring_mm = edge_rings(outside_mm[near])
    edge_hu = means(near, ring) * (1 if rod.is_round else np.nan)
    transfer = edge_transfer(ring_mm, edge_hu, rod.reach_mm, _HIGHEST_CYCLES_A_PIXEL / pixel_mm)
    independent = len(hu) / max(1, _overlap(scan))
    cnr = abs(mean_hu[0] - around_hu[0]) * independent**0.5 / max(float(hu[around].std()), 1e-3)
    return InsertMeasures(mean_hu, mean_hu - around_hu, transfer, float(cnr))


def _overlap(scan: Scan) -> float:
    """How many slices lie within one's thickness."""
    return (scan.geometry.thickness_mm or 0) / scan.geometry.spacing_mm[0]


def _groups(scan: Scan, count: int) -> Array:
    """A group for each of `count` slices. Neighbours go together, since they share some noise."""
    return np.arange(count) // max(1, round(2 * _overlap(scan)))
