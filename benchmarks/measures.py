"""Each measure's time on one 512x512 slice, beside scikit-image's or piq's. Prints Markdown.

Run it with OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1, so that every library has one core.
"""

import statistics
import time
import timeit

import numpy as np
import piq
import torch
from scipy import ndimage
from skimage import metrics

from tomolens.metrics.conventions import CONVENTIONS
from tomolens.metrics.fsim import fsim
from tomolens.metrics.image import psnr, rmse_hu, ssim

RUNS = 7
WIDE, BENCHMARK = CONVENTIONS["wide"], CONVENTIONS["ldct-benchmark"]


def milliseconds(function) -> float:
    return (
        1000 * statistics.median(timeit.repeat(function, timer=time.process_time, number=2, repeat=RUNS)) / 2
    )


def main() -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    reference = (40 + 2000 * ndimage.gaussian_filter(rng.normal(size=(512, 512)), 3)).astype(np.float32)
    other = reference + rng.normal(0, 20, reference.shape).astype(np.float32)

    def windowed(convention):
        low, high = convention.window_hu
        return [np.clip(image, low, high) - low for image in (reference, other)]

    gaussian = {"data_range": 2000, "gaussian_weights": True, "use_sample_covariance": False}
    rivals = [
        (
            "PSNR",
            psnr,
            WIDE,
            "scikit-image",
            lambda x, y: metrics.peak_signal_noise_ratio(x, y, data_range=2000),
        ),
        ("RMSE", rmse_hu, WIDE, "scikit-image", lambda x, y: metrics.mean_squared_error(x, y) ** 0.5),
        (
            "SSIM, Gaussian",
            ssim,
            WIDE,
            "scikit-image",
            lambda x, y: metrics.structural_similarity(x, y, **gaussian),
        ),
        (
            "SSIM, box",
            ssim,
            BENCHMARK,
            "scikit-image",
            lambda x, y: metrics.structural_similarity(x, y, data_range=399),
        ),
        ("FSIM", fsim, WIDE, "piq", piq_fsim),
    ]

    def row(name, measure, convention, library, rival) -> str:
        calls = (lambda: measure(reference, other, convention), lambda: rival(*windowed(convention)))
        gap = abs(calls[0]() - calls[1]())
        ours, theirs = map(milliseconds, calls)
        return f"| {name} | {ours:.2f} | {library} | {theirs:.2f} | {gap:.1e} |"

    print("| Measure | Tomolens (CPU ms) | Library | Library (CPU ms) | Difference in value |")
    print("| --- | ---: | --- | ---: | ---: |")
    for rival in rivals:
        print(row(*rival))
    print(f"\nMedian of {RUNS}. Both sides include the clipping; only Tomolens also looks for padding.")


def piq_fsim(x, y) -> float:
    pair = (torch.from_numpy(image)[None, None] for image in (x, y))
    return piq.fsim(*pair, data_range=2000, chromatic=False).item()


if __name__ == "__main__":
    main()
