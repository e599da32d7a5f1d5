"""What the tasks that turn an image into a better one share: their data, and scores on a few slices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Case, Data, Series, open_cohort
from tomolens.datasets.layout import DOSES, Pairing
from tomolens.datasets.sampling import DataSettings, Sampler, chosen_slices
from tomolens.datasets.splits import Split, patients_of
from tomolens.metrics.conventions import Convention
from tomolens.metrics.image import psnr, ssim
from tomolens.models.card import Score
from tomolens.models.runtime import Model
from tomolens.training.task_data import TaskData
from tomolens.training.validation import Check, TrainingFailed, Verdict


@dataclass
class ImageTaskData(TaskData):
    """Attributes:
    patches: Training batches, from a cohort, those settings and a cache folder.
    case: A series as an input and its reference, given those settings.
    apply: A model's answer to a case, by the same code that users run.
    baseline: The answer without a model, on the reference's grid.
    convention: How that answer is scored by default.
    suitable: The series of a cohort that the task can learn from.
    pairing: How the data names an input and its real reference.
    """

    settings: type[DataSettings]
    patches: Callable[[list[Series], Any, Path], Sampler]
    case: Callable[[Series, Any], Case]
    apply: Callable[[Model, Case], Scan]
    baseline: Callable[[Case], Scan]
    baseline_name: str
    convention: Convention
    suitable: Callable[[list[Series], Any], list[Series]] = lambda cohort, _: cohort
    pairing: Pairing = DOSES

    def open(self, data: Data) -> list[Series]:
        return open_cohort(data, self.pairing)

    def usable(self, cohort: list[Series], settings: Any) -> list[Series]:
        return self.suitable(cohort, settings)

    def sampler(
        self, cohort: list[Series], settings: Any, cache: Path, parent: Model | None = None
    ) -> Sampler:
        return self.patches(cohort, settings, cache)

    def validation(self, split: Split[Series], settings: Any, cache: Path) -> "ImageValidation":
        return ImageValidation(self, split, settings)


_SLICES = 4
# An output with less than this share of its reference's contrast shows nothing.
_BLANK = 0.02
# An error as large as CT's whole range.
_DIVERGED_HU = 4096.0


@dataclass(frozen=True)
class _Means:
    """Means over the validation slices. `contrast` is the output's deviation over the reference's."""

    psnr: float
    ssim: float
    input_psnr: float
    contrast: float
    error_hu: float

    @property
    def summary(self) -> str:
        return f"PSNR {self.psnr:.2f} dB (the input: {self.input_psnr:.2f})"

    def require_sound(self) -> None:
        if self.error_hu > _DIVERGED_HU:
            raise TrainingFailed("diverged", f"its output is {self.error_hu:.3g} HU from the reference")
        if self.contrast < _BLANK:
            raise TrainingFailed("blank", f"its output has {self.contrast:.1%} of the reference's contrast")


class ImageValidation:
    """A few slices of the validation patients, or of the training patients if none is held out."""

    def __init__(self, task_data: ImageTaskData, split: Split[Series], settings: DataSettings) -> None:
        self.task_data = task_data
        self.held_out = bool(split.validation)
        cohort = split.validation or split.train
        self.cohort: list[Series] = cohort[:: -(-len(cohort) // _SLICES)]
        self.cases = [_remembered(task_data.case(series, settings)) for series in self.cohort]
        self.slices = chosen_slices(
            [len(case.reference) for case in self.cases], DataSettings(slices=_SLICES)
        )

    def check(self, model: Model) -> Check:
        means = self._means(model)
        return Check({"psnr": means.psnr, "ssim": means.ssim}, means.summary)

    def conclude(self, model: Model) -> Verdict:
        means = self._means(model)
        means.require_sound()
        return Verdict(self._scores(means), means.summary, means.psnr)

    def _means(self, model: Model) -> _Means:
        rows, convention = [], self.task_data.convention
        for case, indices in zip(self.cases, self.slices, strict=True):
            result, untouched = self.task_data.apply(model, case), self.task_data.baseline(case)
            for index in indices:
                reference, output = case.reference.slice(index), result.slice(index)
                tissue, padding = without_padding(reference)
                seen, wanted = (image[~padding] if not padding.all() else image for image in (output, tissue))
                seen = seen.astype(np.float64)
                rows.append(
                    (
                        psnr(reference, output, convention),
                        ssim(reference, output, convention),
                        psnr(reference, untouched.slice(index), convention),
                        (seen.std() + 1e-3) / (wanted.std() + 1e-3),
                        np.abs(seen - wanted).mean(),
                    )
                )
        return _Means(*map(float, np.mean(rows, axis=0)))

    def _scores(self, means: _Means) -> list[Score]:
        simulated = ", simulated input" if any(case.simulation for case in self.cases) else ""
        whose = "validation" if self.held_out else "training (not held out)"
        method = (
            f"{sum(map(len, self.slices))} slices of {whose} patients {', '.join(patients_of(self.cohort))}"
            f"{simulated}. {self.task_data.convention.description}"
        )
        figures = (
            ("PSNR", means.psnr, "dB"),
            ("PSNR before", means.input_psnr, "dB"),
            ("SSIM", means.ssim, ""),
        )
        return [Score(name=n, value=v, unit=unit, method=method) for n, v, unit in figures if np.isfinite(v)]


def _remembered(case: Case) -> Case:
    """Each slice is read, or simulated, once."""
    scans = {"input": case.input, "reference": case.reference}
    return replace(case, **{key: replace(scan, voxels=cache(scan.slice)) for key, scan in scans.items()})  # type: ignore[arg-type]
