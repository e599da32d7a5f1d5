"""Scores of a denoiser or an upscaler in training, on a few slices."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from tomolens.core.padding import without_padding
from tomolens.datasets.cohort import Case, Series
from tomolens.datasets.sampling import DataSettings, chosen_slices
from tomolens.datasets.splits import Split, patients_of
from tomolens.metrics.image import psnr, ssim
from tomolens.models.card import Score
from tomolens.models.runtime import Model
from tomolens.training.validation import Check, TrainingFailed, Verdict

if TYPE_CHECKING:
    from tomolens.training.kits.images import ImageKit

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

    def __init__(self, kit: "ImageKit", split: Split[Series], settings: DataSettings) -> None:
        self.kit = kit
        self.held_out = bool(split.validation)
        cohort = split.validation or split.train
        self.cohort: list[Series] = cohort[:: -(-len(cohort) // _SLICES)]
        self.cases = [_remembered(kit.case(series, settings)) for series in self.cohort]
        self.slices = chosen_slices(
            [len(case.reference) for case in self.cases], DataSettings(slices=_SLICES)
        )

    def check(self, model: Model) -> Check:
        means = self._means(model)
        return Check({"psnr": means.psnr, "ssim": means.ssim}, means.summary)

    def conclude(self, model: Model) -> Verdict:
        means = self._means(model)
        means.require_sound()
        return Verdict(self._scores(means), means.summary)

    def _means(self, model: Model) -> _Means:
        rows, convention = [], self.kit.convention
        for case, indices in zip(self.cases, self.slices, strict=True):
            result, untouched = self.kit.apply(model, case), self.kit.baseline(case)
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
            f"{simulated}. {self.kit.convention.description}"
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
