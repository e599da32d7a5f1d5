"""Super-resolution data: ordinary scans as targets, and inputs made from them."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import ndimage

from tomolens.core.arrays import Hu, bicubic, block_means, repeat_pixels
from tomolens.core.errors import TomolensError
from tomolens.core.grids import with_pixels
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan
from tomolens.datasets.cache import Stack, cached_stack
from tomolens.datasets.cohort import Case, Series
from tomolens.datasets.sampling import DataSettings, Sample, Turn, chosen_slices, stack_samples
from tomolens.metrics.conventions import RED_CNN
from tomolens.models.card import ScanRange
from tomolens.models.loading import load_model
from tomolens.models.runtime import Model
from tomolens.tasks.upscale.inference import enlarge
from tomolens.training.image_data import ImageTaskData


class UpscaleData(DataSettings):
    """Attributes:
    degradation: `means` shrinks by `scale`. `blur` is the SRCNN paper's, at the same size.
    varied: The share of patches at another blur, noise level or pixel size, since a user's scan is not
        a shrunken one.
    """

    degradation: Literal["means", "blur"] = "means"
    scale: Literal[2, 4] = 4
    varied: float = Field(default=0.0, ge=0, le=1)

    @property
    def factor(self) -> int:
        return self.scale if self.degradation == "means" else 1

    def input_range(self, targets: ScanRange) -> ScanRange:
        least, most = targets.pixel_mm
        pixel_mm = (least * (1 if self.varied else self.factor), most * self.factor)
        return targets.model_copy(update={"pixel_mm": pixel_mm})

    def degrade(self, hu: Hu) -> Hu:
        return block_means(hu, self.scale) if self.degradation == "means" else filter_twice(hu)


def filter_twice(hu: Hu) -> Hu:
    """Two passes of a 2x2 mean, the second the other way so that the image does not move by a pixel."""
    return ndimage.convolve(hu, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="nearest")


def anatomy_stack(series: Series, indices: list[int], cache: Path) -> Stack:
    """These slices of the best scan of a series, with air for padding."""

    def layers(number: int) -> list[Hu]:
        return [without_padding(series.best.slice(indices[number]))[0]]

    return cached_stack(cache, f"{series.fingerprint} anatomy {indices}", len(indices), layers)


def upscaling_case(series: Series, settings: UpscaleData) -> Case:
    scan, factor = series.best, settings.factor
    rows, columns = (size // factor * factor for size in scan.geometry.size)

    def whole_blocks(index: int) -> Hu:
        return without_padding(scan.slice(index))[0][:rows, :columns]

    reference = Scan(replace(scan.geometry, size=(rows, columns)), whole_blocks)
    grid = with_pixels(reference.geometry, (rows // factor, columns // factor))
    low = Scan(grid, lambda index: settings.degrade(whole_blocks(index)))
    how = f"{factor}x{factor} means" if factor > 1 else "two passes of a 2x2 mean"
    return Case(series.patient, series.name, low, reference, how)


class SharpPatches:
    """A `Sampler` of patches and their degraded copies."""

    def __init__(self, cohort: list[Series], settings: UpscaleData, cache: Path) -> None:
        if settings.patch % 4:
            raise TomolensError(f"data.patch must be a multiple of 4, not {settings.patch}.")
        self.settings = settings
        picks = zip(cohort, chosen_slices([len(series.best) for series in cohort], settings), strict=True)
        self.stacks = [anatomy_stack(series, indices, cache) for series, indices in picks if indices]
        self.slices = sum(map(len, self.stacks))
        self.description = f"{self.slices} slices with simulated input"

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        chosen = rng.choice(len(self.stacks), size, p=[len(stack) / self.slices for stack in self.stacks])
        targets = [self._target(self.stacks[number], rng) for number in chosen]
        return stack_samples(
            [{"input": self.settings.degrade(hu)[None], "target": hu[None]} for hu in targets]
        )

    def _target(self, stack: Stack, rng: np.random.Generator) -> Hu:
        settings = self.settings
        is_varied = rng.random() < settings.varied
        zoom = int(rng.choice([1, 2, 4, 4])) if is_varied else 1
        hu = Turn(int(rng.integers(8)) * settings.flips)(stack.patch(rng, settings.patch // zoom)[0, 0])
        if not is_varied:
            return hu
        if zoom == 1 or rng.random() < 0.3:
            hu = ndimage.gaussian_filter(hu, rng.uniform(0.4, 2.0 if zoom == 1 else 1.0))
        if rng.random() < 0.4:
            grain = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), rng.uniform(0, 1))
            hu = hu + grain * np.float32(rng.uniform(5, 50) / grain.std())
        # At a scan's own pixel size there is no finer truth to learn. The target is then its plain
        # interpolation, so that the network learns to add nothing to such a scan and to its noise.
        smooth = bicubic(hu, zoom, a=-0.5)
        return smooth + repeat_pixels(hu - block_means(smooth, zoom), zoom)


def _enlarge_case(model: Model, case: Case) -> Scan:
    return enlarge(case.input, case.reference.geometry.size[0] // case.input.geometry.size[0], model)


PIXELS = ImageTaskData(
    UpscaleData,
    SharpPatches,
    upscaling_case,
    apply=_enlarge_case,
    baseline=lambda case: _enlarge_case(load_model("shipped:bicubic"), case),
    baseline_name="Bicubic",
    convention=RED_CNN,
)
