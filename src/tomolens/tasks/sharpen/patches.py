"""Training patches for a sharpener: sharp anatomy made softer, and a target that keeps the input's noise.

A target differs from its input only by noise-free structure. The network therefore learns to restore
edges and to leave noise alone, and it gains nothing by inventing texture.
"""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import fft, ndimage
from scipy.special import ndtr

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import several
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Case, Series
from tomolens.datasets.layout import Pairing
from tomolens.datasets.sampling import DataSettings, Sample, Sampler, Turn, chosen_slices, stack_samples
from tomolens.metrics.conventions import CONVENTIONS
from tomolens.tasks.sharpen.inference import sharpen
from tomolens.tasks.sharpen.sources import sources_of
from tomolens.tasks.upscale.pixel_data import SharpPatches, UpscaleData, upscaling_case
from tomolens.training.image_data import ImageTaskData

# Each blur is a Gaussian's deviation in pixels: of a source's own edges, of a drawn shape's, and of the
# soft kernel that evaluation simulates.
_SOURCE_BLUR, _SHAPE_BLUR, _TEST_BLUR = 0.45, 0.3, 0.7
# A source is deblurred no further than this, since its denoised copy is not wholly free of noise.
_SHARPEST_BLUR = 0.38
_SOFT_BLURS, _REAL_BLURS = (0.56, 1.4), (0.55, 0.9)
_FAINT_GAIN_HU, _FLAT_HU_A_PIXEL = 9.0, 22.0
_MARGIN = 8
_KIND_SHARES = {"pair": 2.0, "sharp": 0.3, "shrunk": 0.6, "soft": 0.5}
_ALREADY_SHARP_SHARE, _FLAT_SHARE, _NOISE_FREE_SHARE = 0.1, 0.06, 0.15
_CONTRASTS_HU, _NOISE_HU, _RADII = (30, 1500), (4, 45), (1, 60)


class SharpenData(DataSettings):
    """Attributes:
    degradation: `kernel` simulates softer reconstruction kernels. `blur` is the SRCNN paper's filter.
    edge_width: The width of an edge in the target, as a share of its width in the input.
    noise_kept: The share of the input's noise that the target keeps.
    shapes: The share of patches that get drawn shapes, whose edges are known exactly.
    """

    degradation: Literal["kernel", "blur"] = "kernel"
    edge_width: float = Field(default=0.57, gt=0, le=1)
    noise_kept: float = Field(default=0.995, ge=0, le=1)
    shapes: float = Field(default=0.6, ge=0, le=1)

    @property
    def as_in_srcnn(self) -> UpscaleData:
        return UpscaleData(**self.model_dump(include={*DataSettings.model_fields, "degradation"}))


class SoftenedPatches:
    """A `Sampler` of soft patches and their sharper targets."""

    def __init__(self, cohort: list[Series], settings: SharpenData, cache: Path) -> None:
        picks = zip(cohort, chosen_slices([len(series.best) for series in cohort], settings), strict=True)
        self.sources = [one for series, at in picks if at for one in sources_of(series, at, cache)]
        kinds = [source.kind for source in self.sources]
        shares = np.array([_KIND_SHARES[kind] / kinds.count(kind) for kind in kinds])
        self.settings, self._shares = settings, shares / shares.sum()
        self.slices = sum(len(source.stack) for source in self.sources if source.kind != "soft")
        pairs = kinds.count("pair")
        parts = [f"{several(pairs, 'real pair')} of kernels"] * bool(pairs)
        parts += [f"{several(len(cohort) - pairs, 'scan')} made softer"] * (pairs < len(cohort))
        self.description = f"{self.slices} slices of {' and '.join(parts)}"
        self._side = settings.patch + 2 * _MARGIN
        self._frequencies = np.hypot(fft.fftfreq(self._side)[:, None], fft.rfftfreq(self._side))

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        samples = []
        for number in rng.choice(len(self.sources), size, p=self._shares):
            source = self.sources[number]
            first, second = Turn(int(rng.integers(8)) * self.settings.flips)(
                source.stack.patch(rng, self._side)[0]
            )
            weight = np.ones_like(first)
            if source.kind == "pair":
                soft, sharp = first, first + second
            elif source.kind == "soft":
                soft, sharp = self._draw_on(first, second, rng)
                # What its own edges should become is not known.
                slope = ndimage.gaussian_gradient_magnitude(second, 1)
                weight = ndimage.maximum_filter(slope, 7) < _FLAT_HU_A_PIXEL
            else:
                soft, sharp = self._soften(first, second, rng)
            planes = {"input": soft, "target": sharp, "weight": weight}
            samples.append(
                {key: one[None, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN] for key, one in planes.items()}
            )
        return stack_samples(samples)

    def _draw_on(self, hu: Hu, clean: Hu, rng: np.random.Generator) -> tuple[Array, Array]:
        """The input and the target, from a soft-kernel patch as it was scanned and its denoised copy."""
        blur, drawn = rng.uniform(*_REAL_BLURS), fft.rfft2(self._shapes(clean, rng))
        blurs = (blur, max(self.settings.edge_width * blur, _SHAPE_BLUR))
        soft, sharp = (fft.irfft2(drawn * self._blur(one, _SHAPE_BLUR), hu.shape) for one in blurs)
        return hu + soft, clean + sharp + self.settings.noise_kept * (hu - clean)

    def _soften(self, hu: Hu, clean: Hu, rng: np.random.Generator) -> tuple[Array, Array]:
        """The input and the target, from a sharp patch and its denoised copy."""
        settings = self.settings
        if rng.random() < _FLAT_SHARE:
            hu = clean = np.full_like(hu, rng.normal(30, 50))
        shapes = self._shapes(clean, rng) if rng.random() < settings.shapes else np.zeros_like(hu)
        own_noise, anatomy, drawn = fft.rfft2(np.stack([hu - clean, clean, shapes]))
        if rng.random() < _ALREADY_SHARP_SHARE:
            # With any amount of a lung kernel's edge enhancement, which must not be added to.
            kernel = 1 + rng.uniform(0, 1.5) * (1 - self._blur(1.2)) * self._blur(0.6)
            noise = self._noise(rng.uniform(0, 0.3), rng)
            same = fft.irfft2((anatomy + own_noise + drawn + noise) * kernel, hu.shape)
            return same, same

        blur, steepness = _log_uniform(_SOFT_BLURS, rng), rng.uniform(1.8, 2.6)
        wanted = settings.edge_width * blur
        softened = anatomy * self._blur(blur, _SOURCE_BLUR, steepness)
        gain = fft.irfft2(
            anatomy * self._blur(max(wanted, _SHARPEST_BLUR), _SOURCE_BLUR) - softened, hu.shape
        )
        # Where it is faint, the gain is only the noise that denoising left, which must not be restored.
        power = ndimage.uniform_filter(gain**2, 5) ** 2
        gain *= power / (power + _FAINT_GAIN_HU**4)
        soft = softened + drawn * self._blur(blur, _SHAPE_BLUR, steepness)
        sharp = softened + fft.rfft2(gain) + drawn * self._blur(max(wanted, _SHAPE_BLUR), _SHAPE_BLUR)
        # The kernel blurs the noise too, which is how a network can tell it from a soft edge of the anatomy.
        noise = own_noise * self._blur(blur, _SOURCE_BLUR, steepness) + self._noise(
            blur * rng.uniform(0.65, 1.05), rng
        )
        return fft.irfft2(soft + noise, hu.shape), fft.irfft2(sharp + settings.noise_kept * noise, hu.shape)

    def _blur(self, total: float, own: float = 0.0, steepness: float = 2.0) -> Array:
        """The filter that takes a blur of `own` to `total`. A steepness of 2 is a Gaussian's."""
        more = total**2 - own**2
        half_at = np.sqrt(np.log(2) / 2 / max(abs(more), 1e-6)) / np.pi
        return 0.5 ** (np.sign(more) * (self._frequencies / half_at) ** steepness)

    def _noise(self, blur: float, rng: np.random.Generator) -> Array:
        """The spectrum of filtered back-projection's noise under a kernel of that blur."""
        shaping = np.sqrt(self._frequencies) * self._blur(blur)
        level_hu = _log_uniform(_NOISE_HU, rng) * (rng.random() > _NOISE_FREE_SHARE)
        white = fft.rfft2(rng.standard_normal((self._side, self._side), np.float32))
        return white * shaping * level_hu / np.sqrt(np.mean(shaping**2))

    def _shapes(self, hu: Hu, rng: np.random.Generator) -> Array:
        """One or two discs or rods to add to `hu`, from dots to nearly straight edges."""
        places, added = np.indices(hu.shape, np.float32), np.zeros_like(hu)
        for _ in range(rng.integers(1, 3)):
            radius, angle = _log_uniform(_RADII, rng), rng.uniform(0, 2 * np.pi)
            direction = np.array([np.sin(angle), np.cos(angle)])
            on_edge = rng.uniform(_MARGIN, self._side - _MARGIN, 2)
            offsets = places - (on_edge + radius * direction)[:, None, None]
            across, along = np.tensordot([direction, direction[::-1] * (1, -1)], offsets, 1)
            half_length = rng.choice([0, rng.uniform(0, 30)])
            distance = np.hypot(across, np.maximum(np.abs(along) - half_length, 0))
            contrast_hu = _log_uniform(_CONTRASTS_HU, rng) * rng.choice([-1, 1])
            contrast_hu = max(contrast_hu, min(-1000 - hu[tuple(on_edge.astype(int))], 0))
            added += contrast_hu * ndtr((radius - distance) / _SHAPE_BLUR)
        return added


def _log_uniform(ends: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(ends))))


def _sampler(cohort: list[Series], settings: SharpenData, cache: Path) -> Sampler:
    if settings.degradation == "blur":
        return SharpPatches(cohort, settings.as_in_srcnn, cache)
    return SoftenedPatches(cohort, settings, cache)


def _case(series: Series, settings: SharpenData) -> Case:
    if settings.degradation == "blur":
        return upscaling_case(series, settings.as_in_srcnn)
    if series.low and series.full:
        return Case(series.patient, series.name, series.low, series.full)
    reference = Scan(series.best.geometry, lambda index: without_padding(series.best.slice(index))[0])
    soft = Scan(reference.geometry, lambda index: ndimage.gaussian_filter(reference.slice(index), _TEST_BLUR))
    return Case(series.patient, series.name, soft, reference, f"a Gaussian blur of {_TEST_BLUR} pixels")


SHARPEN = ImageTaskData(
    SharpenData,
    _sampler,
    _case,
    apply=lambda model, case: sharpen(case.input, model),
    baseline=lambda case: case.input,
    baseline_name="Input",
    convention=CONVENTIONS["wide"],
    pairing=Pairing(("soft",), ("sharp",)),
)
