"""Denoising data of three kinds: real pairs, normal-dose scans with simulated noise, noisy scans alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import ndimage

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan
from tomolens.datasets.cache import Stack, cached_stack
from tomolens.datasets.cohort import Series
from tomolens.datasets.sampling import DataSettings, chosen_slices
from tomolens.simulate.dose import matched_noise
from tomolens.simulate.estimate import estimate_noise

Kind = Literal["pairs", "simulated", "self-supervised"]
_THIN_MM = 1.6


class DenoiseData(DataSettings):
    """Attributes:
    kind: How to learn. `auto` uses pairs as pairs and other scans through simulation, and is
        self-supervised when every scan's path marks it as low dose.
    dose: The least, the likeliest and the most simulated dose, as fractions of the scan's own.
    kept_noise: The share of a simulated input's noise that stays in its target. A real full-dose
        image shares about a fifth of its quarter-dose partner's noise.
    pair_share: The share of patches drawn from real pairs, where there are also other scans.
    mirror_noise: Also subtract a pair's difference. Right only if its noise was inserted, as Mayo's was.
    soften: The chance that a sharp kernel's patch is blurred into a soft kernel's.
    thicken: Whether thin slices are also averaged into thick ones, which have less noise.
    lesions: The chance that discs of random size and contrast are painted into a patch.
    twins: How many patches of a batch repeat another with a faint lesion added, for the contrast loss.
    """

    kind: Kind | Literal["auto"] = "auto"
    dose: tuple[float, float, float] = (0.25, 0.25, 0.25)
    kept_noise: float = Field(default=0.2, ge=0, lt=1)
    pair_share: float = Field(default=0.5, gt=0, le=1)
    mirror_noise: bool = False
    soften: float = Field(default=0.0, ge=0, le=1)
    thicken: bool = False
    lesions: float = Field(default=0.0, ge=0, le=1)
    twins: int = Field(default=0, ge=0)


@dataclass(frozen=True)
class NoiseSource:
    """One cached series. Layers: (full, low - full), (scan, its noise redrawn), or `neighbour_layers`."""

    kind: Kind
    stack: Stack
    pixel_mm: float
    is_sharp: bool


def kind_of(series: Series, cohort: list[Series], settings: DenoiseData) -> Kind:
    paired = series.low is not None and series.full is not None
    if settings.kind == "pairs" and not paired:
        raise TomolensError(f"data.kind is pairs, but {series.name} has no partner at the other dose.")
    if settings.kind != "auto":
        return settings.kind
    if all(other.full is None for other in cohort):
        return "self-supervised"
    return "pairs" if paired else "simulated"


def noise_sources(cohort: list[Series], settings: DenoiseData, cache: Path) -> list[NoiseSource]:
    """Each series of `cohort`, prepared in `cache`."""
    if not 0.01 <= settings.dose[0] <= settings.dose[1] <= settings.dose[2] < 1:
        raise TomolensError("data.dose must be three rising fractions, from 0.01 to below 1.")
    sources = []
    for series, indices in zip(cohort, chosen_slices([len(s.best) for s in cohort], settings), strict=True):
        kind, scan = kind_of(series, cohort, settings), series.best
        if kind == "self-supervised":
            scan = series.low or scan
            indices = neighbour_slices(scan, indices, series.name)
        views = [(1, indices)]
        if kind == "simulated" and settings.thicken and scan.geometry.spacing_mm[0] < _THIN_MM:
            views = [(1, indices[::2]), (3, indices[1::2])]
        sources += [_source(series, kind, _slabs(scan, n), picks, n, cache) for n, picks in views if picks]
    return sources


def _source(
    series: Series, kind: Kind, scan: Scan, indices: list[int], slab: int, cache: Path
) -> NoiseSource:
    own_noise, pixel_mm = estimate_noise(scan), float(np.mean(scan.geometry.pixel_mm))

    def pair(index: int) -> list[Hu]:
        assert series.low is not None
        full, low = (without_padding(side.slice(index))[0] for side in (scan, series.low))
        return [full, low - full]

    def simulate_layers(index: int) -> list[Hu]:
        hu, padding = without_padding(scan.slice(index))
        rng = np.random.default_rng([int(series.fingerprint, 16), index])
        return [hu, matched_noise(hu, pixel_mm, own_noise, rng) * ~padding]

    builders: dict[Kind, Callable[[int], list[Hu]]] = {
        "pairs": pair,
        "simulated": simulate_layers,
        "self-supervised": lambda index: neighbour_layers(scan, index, own_noise.level_hu),
    }
    key = f"{series.fingerprint} {kind} {slab} {indices}"
    stack = cached_stack(cache, key, len(indices), lambda number: builders[kind](indices[number]))
    # More than half the gain left at three quarters of the Nyquist frequency.
    return NoiseSource(kind, stack, pixel_mm, is_sharp=own_noise.kernel[12] > 0.5)


def _slabs(scan: Scan, count: int) -> Scan:
    """Each slice averaged with its neighbours, `count` in all."""
    if count == 1:
        return scan

    def slab(index: int) -> Hu:
        first = max(min(index - count // 2, len(scan) - count), 0)
        return np.mean([scan.slice(i) for i in range(first, min(first + count, len(scan)))], axis=0)

    return replace(scan, voxels=slab)


_FARTHEST_MM = 5.5
_WINDOW = 7
# Neighbours count as similar where their local means differ by less than this many times the noise.
_SIMILAR = 1.0


def neighbour_slices(scan: Scan, indices: list[int], name: str) -> list[int]:
    """Those of `indices` that have a neighbour to learn from."""
    usable = [index for index in indices if _neighbours(scan, index)]
    if indices and not usable:
        raise TomolensError(
            f"Self-supervised training needs neighbouring slices within {_FARTHEST_MM} mm; {name} has none."
        )
    return usable


def neighbour_layers(scan: Scan, index: int, noise_hu: float) -> list[Hu]:
    """The slice; then for a neighbour on each side, its values and a 0 or 1 mask of where it is similar."""
    hu = without_padding(scan.slice(index))[0]
    layers = [hu]
    for other in (_neighbours(scan, index) * 2)[:2]:
        neighbour = without_padding(scan.slice(other))[0]
        distance = np.abs(ndimage.uniform_filter(neighbour - hu, _WINDOW))
        similar = ndimage.minimum_filter(distance < _SIMILAR * noise_hu, 3)
        layers += [neighbour, similar.astype(np.float32)]
    return layers


def _neighbours(scan: Scan, index: int) -> list[int]:
    """The nearest slice on each side that does not overlap this one, since overlap shares its noise."""
    geometry = scan.geometry
    depths_mm = geometry.positions_mm @ geometry.normal
    distances_mm = np.abs(depths_mm - depths_mm[index])
    apart = (distances_mm >= 0.95 * (geometry.thickness_mm or 1e-3)) & (distances_mm <= _FARTHEST_MM)
    others = np.flatnonzero(apart)
    return [int(other) for other in (*others[others < index][-1:], *others[others > index][:1])]
