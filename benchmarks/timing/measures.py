"""Each measure's CPU time on one core, beside scikit-image's or piq's."""

import statistics
import time
import timeit
from functools import partial

import numpy as np
import piq
import torch
from scipy import ndimage
from skimage import metrics
from threadpoolctl import threadpool_limits

from benchmarks.timing.costs import duration, table
from tomolens.metrics.conventions import CONVENTIONS
from tomolens.metrics.distributions import frechet_distance, pyramid_distance
from tomolens.metrics.fsim import fsim
from tomolens.metrics.image import psnr, rmse_hu, ssim
from tomolens.metrics.observer import hotelling_trial
from tomolens.metrics.profiles import Line, fwhm_mm, line_profile
from tomolens.metrics.regions import roi_statistics, uniform_roi
from tomolens.metrics.spectra import noise_spectrum, task_transfer

_WIDE, _BOX = CONVENTIONS["wide"], CONVENTIONS["ldct-benchmark"]
_PIXEL_MM = (0.7, 0.7)


def measures(inputs):
    rng, side, runs = np.random.default_rng(0), *((128, 1) if inputs.quick else (512, 5))
    reference = (40 + 2000 * ndimage.gaussian_filter(rng.normal(size=(side, side)), 3)).astype(np.float32)
    other = reference + rng.normal(0, 20, reference.shape).astype(np.float32)

    def cpu_time(function):
        return statistics.median(timeit.repeat(function, timer=time.process_time, number=1, repeat=runs))

    def beside(name, measure, convention, library, rival):
        low, high = convention.window_hu
        calls = (
            partial(measure, reference, other, convention),
            lambda: rival(*(np.clip(image, low, high) - low for image in (reference, other))),
        )
        gap, (ours, theirs) = abs(calls[0]() - calls[1]()), map(cpu_time, calls)
        return [name, duration(ours), f"{library} {duration(theirs)}", f"{ours / theirs:.2f}", f"{gap:.0e}"]

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            rows = [beside(*rival) for rival in _rivals()]
            rows += [
                [name, duration(cpu_time(call))] for name, call in _others(reference, other, rng).items()
            ]
    finally:
        torch.set_num_threads(threads)
    return table(["Measure", "Tomolens", "Peer", "Ratio", "Difference in value"], rows)


def _rivals():
    structural, library = metrics.structural_similarity, "scikit-image"
    gaussian = partial(structural, data_range=2000, gaussian_weights=True, use_sample_covariance=False)
    return [
        ("PSNR", psnr, _WIDE, library, partial(metrics.peak_signal_noise_ratio, data_range=2000)),
        ("RMSE", rmse_hu, _WIDE, library, lambda x, y: metrics.mean_squared_error(x, y) ** 0.5),
        ("SSIM, Gaussian", ssim, _WIDE, library, gaussian),
        ("SSIM, box", ssim, _BOX, library, partial(structural, data_range=399)),
        ("FSIM", fsim, _WIDE, "piq", _piq_fsim),
    ]


def _piq_fsim(x, y):
    pair = (torch.from_numpy(image)[None, None] for image in (x, y))
    return piq.fsim(*pair, data_range=2000, chromatic=False).item()


def _others(reference, other, rng):
    middle = len(other) // 2
    edge_mm = np.hypot(*(np.indices(other.shape) - middle)) * _PIXEL_MM[0] - 12
    insert, line = other / 100 + 300 * (edge_mm < 0), Line(middle, middle - 40, middle, middle + 40)
    regions, features, responses = (
        rng.normal(size=size) for size in ((64, 64, 64), (2, 500, 256), (2, 64, 8, 6))
    )
    return {
        "ROI, placed automatically": lambda: roi_statistics(other, uniform_roi(other, _PIXEL_MM)),
        "Profile and FWHM": lambda: fwhm_mm(line_profile(insert, line, _PIXEL_MM)),
        "Task transfer function": lambda: task_transfer(insert, edge_mm, 8),
        "Noise spectrum, 64 regions of 64 x 64": lambda: noise_spectrum(regions, _PIXEL_MM[0]),
        "Hotelling observer, 64 images of 8 sites": lambda: hotelling_trial(*responses),
        "Fréchet distance, 500 x 256 features": lambda: frechet_distance(*features),
        "Sliced Wasserstein distance": lambda: pyramid_distance(reference[None], other[None]),
    }
