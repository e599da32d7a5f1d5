"""Thick-to-thin data: thin scans as targets, and their slab means as inputs."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import Field
from scipy import ndimage
from scipy.interpolate import CubicSpline

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.grids import section, with_slices
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Case, Series
from tomolens.datasets.sampling import DataSettings, Sample, Turn, stack_samples
from tomolens.metrics.conventions import CONVENTIONS
from tomolens.models.card import ScanRange
from tomolens.models.loading import load_model
from tomolens.models.runtime import Model
from tomolens.tasks.upscale.pixel_data import anatomy_stack
from tomolens.tasks.upscale.slice_interpolation import interpolate_slices
from tomolens.training.image_data import ImageTaskData

# A network sees this many thick slices, and splits the middle one into this many.
CONTEXT, PARTS = 5, 4
# The thicknesses that scanners offer, each as often as it is drawn.
_THICK_MM = (2.5, 3.0, 4.0, 5.0, 5.0, 5.0, 5.0)
# How far a real slice profile's shoulders slope, as a Gaussian's deviation over the slice's thickness.
_ROUNDEST = 0.22
_WIDEST_OVERLAP, _END_SHARE, _STRONGEST_KERNEL, _MOST_NOISE_HU = 1.7, 0.06, 2.0, 50.0


class SliceData(DataSettings):
    """Attributes:
    thinnest_mm: Scans whose slices lie further apart than this are not used.
    overlap: The share of patches whose slices overlap their neighbours, as many reconstructions' do.
    varied: The share of patches with another thickness, a real scanner's rounded slice profile, or another
        kernel. The others are plain means of four slices.
    """

    thinnest_mm: float = Field(default=1.6, gt=0)
    overlap: float = Field(default=0.0, ge=0, le=1)
    varied: float = Field(default=0.0, ge=0, le=1)

    def input_range(self, targets: ScanRange) -> ScanRange:
        thickness_mm = [PARTS * mm for mm in targets.thickness_mm]
        if self.varied:
            thickness_mm = [min(*thickness_mm, *_THICK_MM), max(*thickness_mm, *_THICK_MM)]
        return targets.model_copy(update={"thickness_mm": tuple(thickness_mm)})


def thin_series(cohort: list[Series], settings: SliceData) -> list[Series]:
    """The series that are thin, evenly spaced and long enough to learn from."""
    needed = CONTEXT * PARTS + 2
    grids = [series.best.geometry for series in cohort]
    thin = [
        series
        for series, grid in zip(cohort, grids, strict=True)
        if grid.is_regular and grid.spacing_mm[0] <= settings.thinnest_mm and grid.shape[0] >= needed
    ]
    if not thin:
        raise TomolensError(
            f"Thick-to-thin needs scans of {needed} or more even slices, at most {settings.thinnest_mm:g} mm "
            "apart (data.thinnest_mm), and these patients have none."
        )
    return thin


def slice_case(series: Series, _: SliceData) -> Case:
    scan, count = series.best, len(series.best) // PARTS

    def thin(index: int) -> Hu:
        return without_padding(scan.slice(index))[0]

    def thick(index: int) -> Hu:
        return np.mean([thin(index * PARTS + part) for part in range(PARTS)], axis=0)

    reference = Scan(section(scan.geometry, range(count * PARTS)), thin)
    low = Scan(with_slices(reference.geometry, count), thick)
    return Case(series.patient, series.name, low, reference, f"means of {PARTS} slices")


class ThinPatches:
    """A `Sampler` of five thick slices, and the four thin ones that make up the middle one."""

    def __init__(self, cohort: list[Series], settings: SliceData, cache: Path) -> None:
        if settings.slices or settings.slices_per_scan:
            raise TomolensError("Thick-to-thin training needs whole scans: drop data.slices and its like.")
        self.settings = settings
        self.stacks = [anatomy_stack(series, list(range(len(series.best))), cache) for series in cohort]
        self.gaps_mm = [series.best.geometry.spacing_mm[0] for series in cohort]
        self.slices = sum(map(len, self.stacks))
        self.description = f"{self.slices} thin slices, averaged to thick"

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        lengths_mm = np.multiply([len(stack) for stack in self.stacks], self.gaps_mm)
        chosen = rng.choice(len(self.stacks), size, p=lengths_mm / lengths_mm.sum())
        return stack_samples([self._sample(int(number), rng) for number in chosen])

    def _sample(self, number: int, rng: np.random.Generator) -> Sample:
        settings, stack = self.settings, self.stacks[number]
        is_varied = rng.random() < settings.varied
        ratio = round(rng.choice(_THICK_MM) / self.gaps_mm[number]) if is_varied else PARTS
        ratio = int(np.clip(ratio, 2, len(stack) // CONTEXT))
        margin = min(ratio // 2 + 1, (len(stack) - CONTEXT * ratio) // 2)
        # Most of a body hardly changes from slice to slice, and teaches little.
        volumes = [stack.patch(rng, settings.patch, CONTEXT * ratio + 2 * margin)[:, 0] for _ in range(2)]
        volume: Array = max(volumes, key=lambda one: np.abs(one[2 * ratio] - one[-2 * ratio]).mean())
        if settings.flips:
            volume = Turn(int(rng.integers(8)))(volume[:: rng.choice([-1, 1])])
        width = rng.uniform(1.1, _WIDEST_OVERLAP) if rng.random() < settings.overlap else 1.0
        roundness = rng.uniform(0, _ROUNDEST) if is_varied else 0.0
        weights = np.vstack([_profiles(ratio, margin, width, roundness), _parts(ratio, margin)])
        planes = np.tensordot(weights.astype(np.float32), volume, 1)
        if is_varied and rng.random() < 0.4:
            planes = _with_sharper_kernel(planes, rng)
        thick = planes[:CONTEXT]
        # The first and last slices of a scan have no neighbours, and get copies of themselves.
        if rng.random() < _END_SHARE:
            edge = rng.integers(1, 3)
            thick = thick[np.clip(range(CONTEXT), *((edge, 4) if rng.random() < 0.5 else (0, 4 - edge)))]
        # A network only divides the middle slice among its parts, so the parts are given that slice's mean.
        parts = planes[CONTEXT:]
        return {"input": thick, "target": parts + thick[CONTEXT // 2] - parts.mean(0)}


def _profiles(ratio: int, margin: int, width: float, roundness: float) -> Array:
    """(thick slice, thin slice) weights. `width` and `roundness` are shares of the thick slices' spacing."""
    places = np.arange(CONTEXT * ratio + 2 * margin) + 0.5 - margin
    apart = np.abs(places - (np.arange(CONTEXT)[:, None] + 0.5) * ratio)
    weights = np.clip(width * ratio / 2 + 0.5 - apart, 0, 1)
    if roundness:
        weights = ndimage.gaussian_filter1d(weights, roundness * ratio, mode="constant")
    return weights / weights.sum(1, keepdims=True)


@lru_cache
def _parts(ratio: int, margin: int) -> Array:
    """(part, thin slice) weights that divide the middle thick slice, through a spline of the running sum."""
    count = CONTEXT * ratio + 2 * margin
    running_sum = CubicSpline(np.arange(count + 1), np.tri(count + 1, count, -1))
    edges = margin + ratio * (CONTEXT // 2 + np.arange(PARTS + 1) / PARTS)
    return np.diff(running_sum(edges), axis=0) * PARTS / ratio


def _with_sharper_kernel(planes: Hu, rng: np.random.Generator) -> Hu:
    """With the edge enhancement and the noise of a lung kernel, which few thin training scans have."""
    detail = planes - ndimage.gaussian_filter(planes, (0, 1, 1), radius=(0, 2, 2))
    planes = planes + detail * np.float32(rng.uniform(0, _STRONGEST_KERNEL))
    # Noise that the network cannot divide goes into each part alike, so that it does not rule the loss.
    noise = rng.standard_normal((CONTEXT, *planes.shape[1:]), np.float32)
    noise *= np.float32(_MOST_NOISE_HU * rng.random() ** 2)
    planes[:CONTEXT] += noise
    planes[CONTEXT:] += noise[CONTEXT // 2]
    return planes


def _interpolate_case(model: Model, case: Case) -> Scan:
    return interpolate_slices(case.input, case.reference.geometry.spacing_mm[0], model)


SLICES = ImageTaskData(
    SliceData,
    ThinPatches,
    slice_case,
    apply=_interpolate_case,
    baseline=lambda case: _interpolate_case(load_model("shipped:cubic"), case),
    baseline_name="Cubic",
    convention=CONVENTIONS["wide"],
    suitable=thin_series,
)
