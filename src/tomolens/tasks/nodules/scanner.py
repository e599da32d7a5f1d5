"""A random scanner for the outliner's training: its slices, blur, kernel and noise, on one small block."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.tasks.nodules.separable import along_axes, gaussian, linear, slabs

# The least, usual and greatest standard deviation of the blur, along the patient and across.
_BLUR_ALONG_MM, _BLUR_ACROSS_MM = (0.0, 0.3, 0.9), (0.0, 0.5, 0.95)
# The share of scanners whose slices overlap, and how many times their distance they may be thick.
_OVERLAPPING_SHARE, _MOST_OVERLAP = 0.25, 1.6
_PIXEL_APERTURE = 0.7
# The least, usual and greatest share of fine detail that another kernel adds.
_DETAIL_GAIN = (-0.6, 0.2, 1.5)
_MARGIN_MM = 6.0


@dataclass(frozen=True)
class Acquisition:
    """A block of real lung, as if scanned in other slices and then interpolated.

    Attributes:
        positions_mm: Of the block's voxels along each axis, from the place where a lesion is to go.
        samples_mm: Likewise, of the scanner's own slices and pixels.
    """

    hu: Hu
    positions_mm: Sequence[Array]
    samples_mm: Sequence[Array]

    @classmethod
    def of(
        cls,
        rng: np.random.Generator,
        volume: Array,
        voxel_mm: Array,
        centre: Array,
        positions_mm: Sequence[Array],
        slice_mm: float,
    ) -> Self:
        """From `volume` about the index `centre`. Its slices are merged if `slice_mm` is well over theirs."""
        box, matrices, samples_mm = [], [], []
        for axis, (targets, at, mm) in enumerate(zip(positions_mm, centre, voxel_mm, strict=True)):
            first = int(np.clip(at + (targets[0] - _MARGIN_MM) / mm, 0, volume.shape[axis] - 2))
            stop = int(np.clip(at + (targets[-1] + _MARGIN_MM) / mm + 2, first + 2, volume.shape[axis]))
            # A coarse block is as well made from every second or third pixel, and much sooner.
            skip = max(int(_step(targets) / mm / 1.6), 1) if axis else 1
            sources, step_mm = (np.arange(first, stop, skip) - at) * mm, mm * skip
            merged = axis == 0 and slice_mm > 1.2 * mm
            pitch_mm, phase_mm = (slice_mm, rng.uniform(0, slice_mm)) if merged else (step_mm, sources[0])
            start_mm = targets[0] - pitch_mm + (phase_mm - targets[0]) % pitch_mm
            samples = np.arange(start_mm, targets[-1] + pitch_mm, pitch_mm)
            box.append(slice(first, stop, skip))
            matrices.append(_interpolation(targets, samples) @ slabs(samples, sources, pitch_mm, step_mm))
            samples_mm.append(samples)
        return cls(along_axes(matrices, volume[tuple(box)].astype(np.float32)), positions_mm, samples_mm)

    def imaging(self, rng: np.random.Generator, fine_mm: Sequence[Array]) -> list[Array]:
        """For each axis, the matrix that blurs a shape on `fine_mm`, scans it and interpolates that."""
        across_mm = rng.triangular(*_BLUR_ACROSS_MM)
        sigmas_mm = (rng.triangular(*_BLUR_ALONG_MM), across_mm, across_mm)
        overlap = 1.0 if rng.random() < 1 - _OVERLAPPING_SHARE else rng.uniform(1, _MOST_OVERLAP)
        matrices = []
        for axis, (samples, fine) in enumerate(zip(self.samples_mm, fine_mm, strict=True)):
            sampling = slabs(
                samples, fine, (_PIXEL_APERTURE if axis else overlap) * _step(samples), _step(fine)
            )
            blur = gaussian(fine, fine, sigmas_mm[axis])
            matrices.append(_interpolation(self.positions_mm[axis], samples) @ sampling @ blur)
        return matrices


def grain(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Noise with a standard deviation of 1, whose grain is up to about a voxel wide."""
    across, axes = rng.uniform(0.3, 1.1), [np.arange(size) for size in shape]
    sigmas = (rng.uniform(0.2, 0.9), across, across)
    blurs = [gaussian(axis, axis, sigma) for axis, sigma in zip(axes, sigmas, strict=True)]
    noise = along_axes(blurs, rng.standard_normal(shape, np.float32))
    return noise / noise.std()


def with_other_kernel(rng: np.random.Generator, hu: Hu) -> Hu:
    """A block of square slices, which half the time are made sharper or softer."""
    if rng.random() < 0.5:
        return hu
    axis = np.arange(hu.shape[1])
    blur = gaussian(axis, axis, rng.uniform(0.7, 1.4))
    return hu + (hu - blur @ hu @ blur.T) * np.float32(rng.triangular(*_DETAIL_GAIN))


def _interpolation(targets: Array, samples: Array) -> Array:
    return linear(targets, samples, max(_step(samples), 0.8 * _step(targets)))


def _step(positions: Array) -> float:
    return float(positions[1] - positions[0])
