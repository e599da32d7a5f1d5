"""What a process does to the detectability of the task's own lesion, added to a phantom's real noise.

A d' from an insert's TTF flatters a nonlinear method, which keeps that edge sharper than a faint lesion's.
A vendor's reconstruction cannot be tested in another way, but a process that can be run again can.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import fft

from tomolens.core.arrays import Array, Hu, spread
from tomolens.core.grids import section
from tomolens.core.scan import Scan
from tomolens.metrics.detectability import HOTELLING, NPW, NPW_EYE, DiscTask, eye_filter
from tomolens.metrics.observer import Trial, hotelling_trial, laguerre_gauss, non_prewhitening_trial
from tomolens.studies.quality.lesions import Lesions, scatter
from tomolens.studies.quality.process import Process, on_grid_of
from tomolens.studies.quality.scanned.regions import NoiseSquares

_MOST_SLICES = 16
_FEWEST_SITES = 60
_UNITS = 30


def detectability_gain(
    scan: Scan, output: Scan, process: Process, noise: NoiseSquares, task: DiscTask, f50_per_mm: float
) -> dict[str, Array]:
    """By observer, the draws of d' after the process over d' before it. Empty if there are too few sites.

    Args:
        output: The processed scan, of which only the noise squares' slices are read.
        f50_per_mm: The scanner's sharpness, to which the lesions are blurred.
    """
    indices, pixel_mm = spread(noise.indices, _MOST_SLICES), scan.geometry.pixel_mm[0]
    plain, processed = (
        Scan(section(one.geometry, indices), np.stack([one.slice(at) for at in indices]))
        for one in (scan, output)
    )
    room = np.zeros(scan.geometry.size, bool)
    for square in noise.squares:
        room[square.row : square.row + noise.size, square.column : square.column + noise.size] = True
    blur_mm = math.sqrt(math.log(2) / 2) / math.pi / f50_per_mm
    lesions = scatter([room] * len(indices), [task.diameter_mm], pixel_mm, np.random.default_rng(0), blur_mm)
    if sum(map(len, lesions.sites)) < _FEWEST_SITES:
        return {}
    with_lesions = lesions.added_to(plain, task.contrast_hu)
    before = _d_primes(lesions, plain.hu, with_lesions.hu, task, pixel_mm)
    after = _d_primes(
        lesions, on_grid_of(plain, processed), on_grid_of(plain, process(with_lesions)), task, pixel_mm
    )
    return {observer: after[observer] / before[observer] for observer in before}


def _d_primes(lesions: Lesions, absent: Hu, present: Hu, task: DiscTask, pixel_mm: float) -> dict[str, Array]:
    side = 2 * lesions.reach + 1
    patches = np.stack([np.concatenate(lesions.patches(hu)) for hu in (absent, present)]).astype(np.float64)
    # The phantom's shading is not noise.
    patches -= patches.mean(axis=-1, keepdims=True)
    frequency = np.hypot(fft.fftfreq(side, pixel_mm)[:, None], fft.rfftfreq(side, pixel_mm))
    seen = fft.irfft2(fft.rfft2(patches.reshape(-1, side, side)) * eye_filter(frequency), (side, side))
    channels = laguerre_gauss(lesions.radius_mm(pixel_mm), task.channel_width_mm)

    def d_prime(trial: Callable[[Sequence[Array], Sequence[Array]], Trial], features: Array) -> Array:
        # Sites are few, so all serve both to train and to test. The optimism cancels in the ratio.
        without, with_lesion = (2 * np.array_split(sites, _UNITS) for sites in features)
        return trial(without, with_lesion).d_prime_draws()

    return {
        HOTELLING: d_prime(hotelling_trial, patches @ channels),
        NPW: d_prime(non_prewhitening_trial, patches),
        NPW_EYE: d_prime(non_prewhitening_trial, seen.reshape(patches.shape)),
    }
