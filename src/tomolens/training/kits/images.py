"""The tasks that turn an image into a better one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Case, Data, Series, open_cohort
from tomolens.datasets.denoising import DenoiseData
from tomolens.datasets.noisy_patches import NoisyPatches
from tomolens.datasets.sampling import DataSettings, Sampler
from tomolens.datasets.splits import Split
from tomolens.datasets.thinning import ThinningData, ThinPatches, thin_series, thinning_case
from tomolens.datasets.upscaling import SharpPatches, UpscaleData, upscaling_case
from tomolens.metrics.conventions import CONVENTIONS, RED_CNN, Convention
from tomolens.models.runtime import Model
from tomolens.tasks.catalogue import load_model
from tomolens.tasks.denoise import denoise
from tomolens.tasks.simulate import simulate
from tomolens.tasks.thinning import thinned
from tomolens.tasks.upscale import enlarged
from tomolens.training.kits.base import Kit
from tomolens.training.kits.image_validation import ImageValidation


@dataclass
class ImageKit(Kit):
    """Attributes:
    patches: Training batches, from a cohort, those settings and a cache folder.
    case: A series as an input and its reference, given those settings.
    apply: A model's answer to a case, by the same code that users run.
    baseline: The answer without a model, on the reference's grid.
    convention: How that answer is scored by default.
    suitable: The series of a cohort that the task can learn from.
    """

    settings: type[DataSettings]
    patches: Callable[[list[Series], Any, Path], Sampler]
    case: Callable[[Series, Any], Case]
    apply: Callable[[Model, Case], Scan]
    baseline: Callable[[Case], Scan]
    baseline_name: str
    convention: Convention
    suitable: Callable[[list[Series], Any], list[Series]] = lambda cohort, _: cohort

    def open(self, data: Data) -> list[Series]:
        return open_cohort(data)

    def usable(self, cohort: list[Series], settings: Any) -> list[Series]:
        return self.suitable(cohort, settings)

    def sampler(
        self, cohort: list[Series], settings: Any, cache: Path, parent: Model | None = None
    ) -> Sampler:
        return self.patches(cohort, settings, cache)

    def validation(self, split: Split[Series], settings: Any, cache: Path) -> ImageValidation:
        return ImageValidation(self, split, settings)


def _denoising_case(series: Series, settings: DenoiseData) -> Case:
    if series.low is not None and series.full is not None:
        return Case(series.patient, series.name, series.low, series.full)
    dose = settings.dose[1]
    return Case(
        series.patient, series.name, simulate(series.best, dose), series.best, f"{dose:g} of the dose"
    )


def _enlarged(model: Model, case: Case) -> Scan:
    return enlarged(case.input, case.reference.geometry.size[0] // case.input.geometry.size[0], model)


def _thinned(model: Model, case: Case) -> Scan:
    return thinned(case.input, case.reference.geometry.spacing_mm[0], model)


DENOISE = ImageKit(
    DenoiseData,
    NoisyPatches,
    _denoising_case,
    apply=lambda model, case: denoise(case.input, model),
    baseline=lambda case: case.input,
    baseline_name="Input",
    convention=RED_CNN,
)
UPSCALE = ImageKit(
    UpscaleData,
    SharpPatches,
    upscaling_case,
    apply=_enlarged,
    baseline=lambda case: _enlarged(load_model("bicubic"), case),
    baseline_name="Bicubic",
    convention=RED_CNN,
)
UPSCALE_SLICES = ImageKit(
    ThinningData,
    ThinPatches,
    thinning_case,
    apply=_thinned,
    baseline=lambda case: _thinned(load_model("cubic"), case),
    baseline_name="Cubic",
    convention=CONVENTIONS["wide"],
    suitable=thin_series,
)
