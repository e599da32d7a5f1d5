"""A simulated cylinder, scanned many times: its noise, its inserts' edges and values, and its lesions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from tomolens.core.arrays import Array
from tomolens.core.scan import Scan
from tomolens.metrics.spectra import NoiseSpectrum, Transfer, noise_spectrum, task_transfer
from tomolens.simulate.estimate import TYPICAL_NOISE
from tomolens.simulate.noise import added_variance, projection_noise
from tomolens.studies.quality.lesion_tasks import SCANNER_BLUR_MM, LesionResult, LesionTasks
from tomolens.studies.quality.process import Process, fineness, on_grid_of

PIXEL_MM = 0.7
DIAMETER_MM = 170.0
BACKGROUND_HU = 50.0
INSERT_MM = 24.0
# Lung, fat, two grades of soft tissue, enhanced blood and bone, as steps from the background.
CONTRASTS_HU = (-850.0, -150.0, 25.0, 100.0, 300.0, 900.0)
HIGH_CONTRAST_HU = 900.0
TARGET_HU = -10.0
_SIDE = 256
_SPACING_MM = (3.0, PIXEL_MM, PIXEL_MM)
_INSERT_RING_MM = 50.0
_EDGE_REACH_MM = 8.0
_INSERT_IMAGES = 16


@dataclass(frozen=True)
class PhantomResult:
    """`transfer` is by contrast; `error_hu` is by true value, the background's included."""

    spectrum: NoiseSpectrum
    transfer: dict[float, Transfer]
    error_hu: dict[float, float]
    lesions: LesionResult


class Phantom:
    """Every dose, insert and lesion reuses one set of noise images, so that differences are paired."""

    def __init__(self, images: int) -> None:
        radius_mm = _distance_mm(1, (0.0, 0.0))
        self._plain = ((BACKGROUND_HU + 1000) * _blurred(radius_mm - DIAMETER_MM / 2) - 1000).astype(
            np.float32
        )
        angles = np.arange(len(CONTRASTS_HU)) * 2 * np.pi / len(CONTRASTS_HU) + 0.2
        self._centres_mm = [(_INSERT_RING_MM * np.sin(at), _INSERT_RING_MM * np.cos(at)) for at in angles]
        self._inserts = sum(
            contrast_hu * _blurred(_distance_mm(1, centre_mm) - INSERT_MM / 2)
            for contrast_hu, centre_mm in zip(CONTRASTS_HU, self._centres_mm, strict=True)
        )
        rng = np.random.default_rng(0)
        self._noise = np.stack(
            [projection_noise(self._plain, PIXEL_MM, TYPICAL_NOISE, rng) for _ in range(images)]
        )
        room = [radius_mm < DIAMETER_MM / 2 - 12] * images
        self.tasks = LesionTasks(
            np.broadcast_to(self._plain, self._noise.shape), room, room, PIXEL_MM, TARGET_HU
        )

    def measure(self, process: Process, dose: float) -> PhantomResult:
        noise = self._noise * np.float32(np.sqrt(1 + added_variance(dose)))
        noisy = Scan.from_array(self._plain + noise, _SPACING_MM)
        output = process(noisy).load()
        factor = fineness(noisy, output)
        quarter = _SIDE * factor // 4
        regions = output.hu.reshape(-1, 4, quarter, 4, quarter)[:, 1:3, :, 1:3].swapaxes(2, 3)
        spectrum = noise_spectrum(regions, PIXEL_MM / factor)

        few = noisy.hu[:_INSERT_IMAGES]
        with_inserts = process(Scan.from_array(few + self._inserts, _SPACING_MM)).hu.mean(axis=0)
        # The same noise lies under both, so most of it cancels, and the mean response is unchanged.
        response = with_inserts - output.hu[: len(few)].mean(axis=0)
        transfer, error_hu = {}, {}
        for contrast_hu, centre_mm in zip(CONTRASTS_HU, self._centres_mm, strict=True):
            distance_mm = _distance_mm(factor, centre_mm)
            transfer[contrast_hu] = task_transfer(response, distance_mm - INSERT_MM / 2, _EDGE_REACH_MM)
            true_hu = BACKGROUND_HU + contrast_hu
            error_hu[true_hu] = float(with_inserts[distance_mm < INSERT_MM / 3].mean() - true_hu)
        error_hu[BACKGROUND_HU] = float(regions.mean(dtype=np.float64) - BACKGROUND_HU)
        lesions = self.tasks.measure(process, noisy, on_grid_of(noisy, output))
        return PhantomResult(spectrum, transfer, dict(sorted(error_hu.items())), lesions)


def _distance_mm(factor: int, centre_mm: tuple[float, float]) -> Array:
    """From a point given about the image's middle, on a grid `factor` times finer over the same extent."""
    along_mm = ((np.arange(_SIDE * factor) + 0.5) / factor - _SIDE / 2) * PIXEL_MM
    return np.hypot(along_mm[:, None] - centre_mm[0], along_mm - centre_mm[1])


def _blurred(edge_distance_mm: Array) -> Array:
    """1 within an edge and 0 beyond it, as the scanner sees it."""
    return ndtr(-edge_distance_mm / SCANNER_BLUR_MM).astype(np.float32)
