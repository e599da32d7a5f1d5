"""The slices that a sharpener learns from, each with a noise-free copy of what it should become."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from tomolens.core.arrays import Hu, block_means
from tomolens.core.padding import without_padding
from tomolens.datasets.cache import Stack, cached_stack
from tomolens.datasets.cohort import Series
from tomolens.models.loading import load_model
from tomolens.simulate.estimate import estimate_noise
from tomolens.simulate.noise import KERNEL_FREQUENCIES, apply_kernel, gaussian_kernel

# A kernel is sharp if it keeps this much of a plain ramp at a quarter of a cycle a pixel.
_SHARP_GAIN = 0.8
# Lung kernels overshoot at edges. They are evened out to a Gaussian of this many pixels, which does not.
_EVENED_PIXELS = 0.35


Kind = Literal["pair", "sharp", "shrunk", "soft"]


@dataclass(frozen=True)
class Source:
    """Attributes:
    kind: A `pair` is real soft and sharp reconstructions. A scan with a `sharp` kernel is made softer in
        training, and so is a soft one that is `shrunk` to half its size, which makes its edges as sharp
        as its new pixels allow. The same scan at its own size, `soft`, shows what real noise looks like.
    stack: For a pair, its layers are the soft slice and the structure that the sharp one adds. Otherwise
        they are the slice and its denoised copy.
    """

    kind: Kind
    stack: Stack


def sources_of(series: Series, indices: list[int], cache: Path) -> list[Source]:
    denoiser, scan = load_model(None, "denoise"), series.best

    def denoise(hu: Hu) -> Hu:
        return denoiser.run(hu[None])[0]

    def layers(kind: Kind, number: int) -> list[Hu]:
        hu = without_padding(scan.slice(indices[number]))[0]
        if series.low and series.full:
            soft = without_padding(series.low.slice(indices[number]))[0]
            return [soft, denoise(hu) - denoise(soft)]
        if kind == "sharp":
            hu = apply_kernel(hu, tuple(np.minimum(gaussian_kernel(_EVENED_PIXELS) / kernel, 1)))
        elif kind == "shrunk":
            hu = block_means(hu[: len(hu) // 2 * 2, : hu.shape[1] // 2 * 2], 2)
        return [hu, denoise(hu)]

    kinds: list[Kind] = ["pair"]
    if not (series.low and series.full):
        kernel = np.array(estimate_noise(scan).kernel)
        kinds = (
            ["sharp"] if np.interp(0.25, KERNEL_FREQUENCIES, kernel) >= _SHARP_GAIN else ["shrunk", "soft"]
        )
    key = f"{series.fingerprint} sharpen {denoiser.identity} {indices}"
    return [
        Source(kind, cached_stack(cache, f"{key} {kind}", len(indices), partial(layers, kind)))
        for kind in kinds
    ]
