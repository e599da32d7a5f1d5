"""Drawing noisy patches and their targets."""

from collections import Counter
from pathlib import Path

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Hu
from tomolens.datasets.cohort import Case, Series
from tomolens.datasets.sampling import Sample, Turn, stack_samples
from tomolens.metrics.conventions import RED_CNN
from tomolens.simulate.dose import simulate
from tomolens.simulate.noise import added_variance, with_noise
from tomolens.simulate.phantom import disc
from tomolens.tasks.denoise.inference import denoise
from tomolens.tasks.denoise.noise_sources import DenoiseData, NoiseSource, noise_sources
from tomolens.training.image_data import ImageTaskData

_KIND_WORDS = {
    "pairs": "real low- and full-dose pairs",
    "simulated": "slices with simulated noise",
    "self-supervised": "noisy slices, self-supervised",
}


class NoisyPatches:
    """A `Sampler`. Beside `input` and `target` it gives:

    - `weight`: where the target counts, 0 or 1;
    - `error_hu`: the size of the input's error, by which a loss may level noisy and quiet patches;
    - `lesion`: for a paired patch, what was added to the patch before it in the batch; otherwise zero.
    """

    def __init__(self, cohort: list[Series], settings: DenoiseData, cache: Path) -> None:
        self.settings = settings
        self.sources = noise_sources(cohort, settings, cache)
        self.slices = sum(len(source.stack) for source in self.sources)
        counts = Counter[str]()
        for source in self.sources:
            counts[source.kind] += len(source.stack)
        self.description = " and ".join(f"{count} {_KIND_WORDS[kind]}" for kind, count in counts.items())
        shares = {
            kind: settings.pair_share if kind == "pairs" else 1 - settings.pair_share for kind in counts
        }
        if len(counts) == 1:
            shares = dict.fromkeys(counts, 1.0)
        self.chances = [shares[s.kind] * len(s.stack) / counts[s.kind] for s in self.sources]

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        paired = min(self.settings.twins, size // 2)
        samples = []
        for number, choice in enumerate(rng.choice(len(self.sources), size - paired, p=self.chances)):
            source = self.sources[choice]
            samples.append(self._sample(source, rng))
            if number < paired:
                samples.append(_twin(samples[-1], source.pixel_mm, rng))
        return stack_samples(samples)

    def _sample(self, source: NoiseSource, rng: np.random.Generator) -> Sample:
        settings = self.settings
        layers = Turn(int(rng.integers(8)) * settings.flips)(source.stack.patch(rng, settings.patch)[0])
        weight = np.ones_like(layers[0])
        if source.kind == "self-supervised":
            side = 1 + 2 * rng.integers(2)
            noisy, target, weight = layers[0], layers[side], layers[side + 1]
        else:
            if source.is_sharp and rng.random() < settings.soften:
                sigma = rng.uniform(0.55, 0.9)
                layers = ndimage.gaussian_filter(layers, (0, sigma, sigma), mode="mirror")
            noisy, target = self._noisy_pair(source, layers[0], layers[1], rng)
        if rng.random() < settings.lesions:
            painted = _random_discs(target, source.pixel_mm, rng)
            noisy, target = noisy + painted, target + painted
        error_hu = np.sqrt(np.sum(weight * (noisy - target) ** 2) / (weight.sum() + 1))
        return {
            "input": np.rint(noisy)[None],
            "target": target[None],
            "weight": weight[None],
            "error_hu": np.full((1, 1, 1), error_hu),
            "lesion": np.zeros_like(target[None]),
        }

    def _noisy_pair(
        self, source: NoiseSource, full: Hu, noise: Hu, rng: np.random.Generator
    ) -> tuple[Hu, Hu]:
        settings, sign = self.settings, rng.choice(np.array([-1, 1], np.float32))
        if source.kind == "pairs":
            return full + noise * (sign if settings.mirror_noise else 1), full
        least, likeliest, most = np.log(settings.dose)
        variance = added_variance(np.exp(rng.triangular(least, likeliest, most) if most > least else most))
        noise = noise * sign * np.float32(np.sqrt(variance))
        # The scan's own noise has the same spectrum as the added noise, so given their sum it is expected
        # to be 1 / (1 + variance) of it. This share of the added noise makes that up to `kept_noise`,
        # which keeps targets consistent across scanners and doses with no need for a clean image.
        share = np.float32((settings.kept_noise * (1 + variance) - 1) / variance)
        noisy = with_noise(full, noise)
        return noisy, full + share * (noisy - full)


def _random_discs(hu: Hu, pixel_mm: float, rng: np.random.Generator) -> Hu:
    """Faint wide lesions and bright small ones, as the scanner would blur them."""
    painted = np.zeros_like(hu)
    for _ in range(rng.integers(1, 4)):
        row, column = rng.uniform(0, hu.shape[0] - 1, 2)
        if rng.random() < 0.5:
            diameter_mm, contrast_hu = rng.uniform(4, 16), rng.choice([-1, 1]) * rng.uniform(20, 70)
        else:
            diameter_mm, contrast_hu = rng.uniform(1.2, 5), rng.uniform(150, 900)
        painted += contrast_hu * disc(hu.shape, (row, column), diameter_mm, pixel_mm)
    return ndimage.gaussian_filter(painted, rng.uniform(0.2, 0.9))


def _twin(sample: Sample, pixel_mm: float, rng: np.random.Generator) -> Sample:
    shape = sample["input"].shape[1:]
    row, column = (0.5 + rng.uniform(-0.15, 0.15, 2)) * shape[0]
    contrast_hu = rng.choice([-1, 1]) * rng.uniform(20, 45)
    lesion = contrast_hu * disc(shape, (row, column), rng.uniform(6, 10), pixel_mm)[None]
    return {
        **sample,
        "input": sample["input"] + lesion,
        "target": sample["target"] + lesion,
        "lesion": lesion,
    }


def _denoising_case(series: Series, settings: DenoiseData) -> Case:
    if series.low is not None and series.full is not None:
        return Case(series.patient, series.name, series.low, series.full)
    dose = settings.dose[1]
    return Case(
        series.patient, series.name, simulate(series.best, dose), series.best, f"{dose:g} of the dose"
    )


DENOISE = ImageTaskData(
    DenoiseData,
    NoisyPatches,
    _denoising_case,
    # A model is trained, and judged, at full strength.
    apply=lambda model, case: denoise(case.input, model, strength=1),
    baseline=lambda case: case.input,
    baseline_name="Input",
    convention=RED_CNN,
)
