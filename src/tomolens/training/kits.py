"""All that training and evaluation know about each task. Needs no PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.core.settings import problems
from tomolens.datasets.cohort import Case, Series
from tomolens.datasets.denoising import DenoiseData
from tomolens.datasets.noisy_patches import NoisyPatches
from tomolens.datasets.sampling import DataSettings, Sampler
from tomolens.datasets.thinning import ThinningData, ThinPatches, thin_series, thinning_case
from tomolens.datasets.upscaling import SharpPatches, UpscaleData, upscaling_case
from tomolens.metrics.conventions import CONVENTIONS, RED_CNN, Convention
from tomolens.models.runtime import Model
from tomolens.tasks.catalogue import load_model
from tomolens.tasks.denoise import denoise
from tomolens.tasks.simulate import simulate
from tomolens.tasks.thinning import thinned
from tomolens.tasks.upscale import enlarged


@dataclass(frozen=True)
class Kit:
    """Attributes:
    settings: The type of a recipe's `[data]` table.
    sampler: Training batches, from a cohort, those settings and a cache folder.
    case: A series as an input and its reference, given those settings.
    apply: A model's answer to a case, by the same code that users run.
    baseline: The answer without a model, on the reference's grid.
    convention: How that answer is scored by default.
    usable: The series of a cohort that the task can learn from.
    """

    settings: type[DataSettings]
    sampler: Callable[[list[Series], Any, Path], Sampler]
    case: Callable[[Series, Any], Case]
    apply: Callable[[Model, Case], Scan]
    baseline: Callable[[Case], Scan]
    baseline_name: str
    convention: Convention
    usable: Callable[[list[Series], Any], list[Series]] = lambda cohort, _: cohort

    def parse(self, data: Mapping[str, Any]) -> DataSettings:
        try:
            return self.settings.model_validate(data)
        except ValidationError as error:
            raise TomolensError(f"The recipe is not valid: {problems(error, 'data.')}.") from error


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


KITS = {
    "denoise": Kit(
        DenoiseData,
        NoisyPatches,
        _denoising_case,
        apply=lambda model, case: denoise(case.input, model),
        baseline=lambda case: case.input,
        baseline_name="Input",
        convention=RED_CNN,
    ),
    "upscale": Kit(
        UpscaleData,
        SharpPatches,
        upscaling_case,
        apply=_enlarged,
        baseline=lambda case: _enlarged(load_model("bicubic"), case),
        baseline_name="Bicubic",
        convention=RED_CNN,
    ),
    "upscale-slices": Kit(
        ThinningData,
        ThinPatches,
        thinning_case,
        apply=_thinned,
        baseline=lambda case: _thinned(load_model("cubic"), case),
        baseline_name="Cubic",
        convention=CONVENTIONS["wide"],
        usable=thin_series,
    ),
}
