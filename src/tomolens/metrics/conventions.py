"""How HU become a score. The same pair of images scores 28 or 45 dB by the window alone."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.padding import AIR_HU, padding_mask, without_padding

SsimForm = Literal["wang", "red-cnn", "scikit-image"]
_SSIM_FORMS: dict[SsimForm, str] = {
    "wang": "an 11x11 Gaussian (sigma 1.5) on values above the window's floor, border left out",
    "red-cnn": "an 11x11 Gaussian (sigma 1.5) on HU, zeros beyond the border",
    "scikit-image": "a 7x7 box with sample covariance on values above the window's floor, border left out",
}


@dataclass(frozen=True)
class Convention:
    """All that a score depends on besides the two images.

    Attributes:
        window_hu: Both images are clipped to this. Its width is the range of PSNR, SSIM and FSIM.
        ssim_form: Whose variant of SSIM.
        peak_from_output: PSNR's peak is the judged image's maximum above the window's floor.
        rmse_window_hu: The clipping for RMSE, where that differs from `window_hu`.
    """

    name: str
    window_hu: tuple[float, float]
    ssim_form: SsimForm = "wang"
    peak_from_output: bool = False
    rmse_window_hu: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        low, high = self.window_hu
        if not (math.isfinite(high - low) and high - low >= 1):
            raise TomolensError(
                f"A window is its lowest and highest HU, at least 1 apart, not {low:g} and {high:g}."
            )

    @property
    def range_hu(self) -> float:
        return self.window_hu[1] - self.window_hu[0]

    @property
    def description(self) -> str:
        """A sentence for the caption of any table of scores."""
        parts = [f"both images clipped to {_span(self.window_hu)}, range {self.range_hu:g}"]
        if self.peak_from_output:
            parts.append("PSNR's peak is the judged image's maximum above the window's floor")
        if self.rmse_window_hu:
            parts.append(f"RMSE clipped to {_span(self.rmse_window_hu)}")
        parts.append(f"SSIM with {_SSIM_FORMS[self.ssim_form]}")
        return f"Convention {self.name}: {'; '.join(parts)}."


def _span(window_hu: tuple[float, float]) -> str:
    return f"{window_hu[0]:g}..{window_hu[1]:g} HU"


def _ldct_benchmark(suffix: str, level_hu: float, width_hu: float) -> Convention:
    """Eulig et al., Med Phys 2024, whose windows follow DICOM's rule and so are 1 HU short."""
    window_hu = (level_hu - width_hu / 2, level_hu + width_hu / 2 - 1)
    return Convention(f"ldct-benchmark{suffix}", window_hu, "scikit-image", rmse_window_hu=(-1024, 1900))


RED_CNN = Convention("red-cnn", (-160, 240), "red-cnn")
CONVENTIONS = {
    convention.name: convention
    for convention in (
        RED_CNN,
        _ldct_benchmark("", 50, 400),
        _ldct_benchmark("-chest", -600, 1500),
        _ldct_benchmark("-head", 40, 80),
        Convention("wide", (-1000, 1000)),
        Convention("srcnn", (-1024, 3071), peak_from_output=True),
    )
}


def choose_convention(name: str | None = None, window_hu: tuple[float, float] | None = None) -> Convention:
    """The named convention, or a user's own window; `red-cnn` given neither."""
    if window_hu is not None:
        if name is not None:
            raise TomolensError("Give a convention or a window, not both.")
        return Convention("custom", window_hu)
    if name is None:
        return RED_CNN
    if name.lower() not in CONVENTIONS:
        raise TomolensError(f"There is no convention {name!r}. Choose from {', '.join(CONVENTIONS)}.")
    return CONVENTIONS[name.lower()]


def clipped_pair(reference: Hu, other: Hu, window_hu: tuple[float, float]) -> tuple[Hu, Hu]:
    """Two (row, column) slices as they are scored: float32, clipped, and with padding as air."""
    reference, other = np.asarray(reference, np.float32), np.asarray(other, np.float32)
    if reference.ndim != 2 or reference.shape != other.shape:
        raise TomolensError(
            f"A score needs two slices of one size, but got shapes {reference.shape} and {other.shape}."
        )
    # Only the reference can excuse a pixel, or a blank output would pass as all padding.
    unmeasured = padding_mask(reference) & (reference < AIR_HU)
    low, high = np.float32(window_hu[0]), np.float32(window_hu[1])
    pair = np.clip(reference, low, high), np.clip(without_padding(other)[0], low, high)
    for image in pair:
        image[unmeasured] = np.clip(AIR_HU, low, high)
    return pair
