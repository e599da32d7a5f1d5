"""Thick-to-thin data: thin scans as targets, and their slab means as inputs."""

from pathlib import Path

import numpy as np
from pydantic import Field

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


class SliceData(DataSettings):
    """Attributes:
    thinnest_mm: Scans whose slices lie further apart than this are not used.
    overlap: The share of patches whose slices overlap their neighbours, as many reconstructions' do.
    """

    thinnest_mm: float = Field(default=1.6, gt=0)
    overlap: float = Field(default=0.0, ge=0, le=1)

    def input_range(self, targets: ScanRange) -> ScanRange:
        return targets.model_copy(update={"thickness_mm": tuple(PARTS * mm for mm in targets.thickness_mm)})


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
        self.slices = sum(map(len, self.stacks))
        self.description = f"{self.slices} thin slices, averaged to thick"

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        chosen = rng.choice(len(self.stacks), size, p=[len(stack) / self.slices for stack in self.stacks])
        return stack_samples([self._sample(int(number), rng) for number in chosen])

    def _sample(self, number: int, rng: np.random.Generator) -> Sample:
        settings = self.settings
        volume: Array = self.stacks[number].patch(rng, settings.patch, CONTEXT * PARTS + 2)[:, 0]
        spill = np.float32(rng.uniform(0.1, 0.33) if rng.random() < settings.overlap else 0)
        volume = (
            volume[1:-1] + spill * (volume[2:] + volume[:-2] - 2 * volume[1:-1]) if spill else volume[1:-1]
        )
        if settings.flips:
            volume = Turn(int(rng.integers(8)))(volume[:: rng.choice([-1, 1])])
        slabs = volume.reshape(CONTEXT, PARTS, *volume.shape[1:])
        thick = slabs.mean(axis=1)
        # The first and last slices of a scan have no neighbours, and get copies of themselves.
        if rng.random() < 0.06:
            edge = rng.integers(1, 3)
            thick = thick[np.clip(range(CONTEXT), *((edge, 4) if rng.random() < 0.5 else (0, 4 - edge)))]
        return {"input": thick, "target": slabs[CONTEXT // 2]}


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
