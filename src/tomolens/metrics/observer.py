"""Whether a lesion can be found: observers that rate images, and spots that mimic lesions.

Barrett et al., PNAS 90:9758, 1993; channels from Gallas and Barrett, JOSA A 20:1725, 2003.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.laguerre import lagvander
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.metrics.intervals import Interval, bootstrap, resample

CHANNELS = 6
CHANNEL_WIDTH_MM = 6.0


@dataclass(frozen=True)
class Trial:
    """An observer's performance on its test images.

    Attributes:
        wins: (image, image): how often a lesion in the first outranks an empty site in the second.
        sites: (image,): the sites in each, every one seen both with and without a lesion.
        moments: (image, 2, 2): the sums of the ratings and of their squares, without and with a lesion.
    """

    wins: Array
    sites: Array
    moments: Array

    @property
    def d_prime(self) -> float:
        """The ratings' separation, in standard deviations."""
        return float(self._separation(np.ones((1, len(self.sites))))[0])

    def d_prime_draws(self) -> Array:
        """`d_prime`, then the same for resamples of whole test images."""
        return resample(self._separation, len(self.sites))

    def auc(self) -> Interval:
        """Area under the ROC curve, with an interval from resampling whole test images."""
        return self._share(self.wins)

    def auc_change(self, baseline: "Trial") -> Interval:
        """The paired difference from a trial on other versions of the same images."""
        return self._share(self.wins - baseline.wins)

    def _separation(self, counts: Array) -> Array:
        mean, square = np.einsum("ri,ipc->pcr", counts, self.moments) / (counts @ self.sites)
        variance = (square - mean**2).mean(axis=0)
        return (mean[1] - mean[0]) / np.sqrt(np.where(variance > 0, variance, np.nan))

    def _share(self, wins: Array) -> Interval:
        return bootstrap(lambda n: (n @ wins * n).sum(axis=1) / (n @ self.sites) ** 2, len(self.sites))


def laguerre_gauss(radius_mm: Array, width_mm: float) -> Array:
    """(..., channel) weights, given each pixel's distance from the site's centre."""
    x = 2 * np.pi * (radius_mm / width_mm) ** 2
    return lagvander(x, CHANNELS - 1) * np.exp(-x / 2)[..., None]


def hotelling_trial(absent: Sequence[Array], present: Sequence[Array]) -> Trial:
    """Train on the first half of the images and test on the second.

    Both arguments hold, for each image, the (site, channel) responses: without and with a lesion.
    """
    half = len(absent) // 2
    empty, filled = np.concatenate(absent[:half]), np.concatenate(present[:half])
    scatter = (np.cov(empty.T) + np.cov(filled.T)) / 2
    template = np.linalg.pinv(scatter, hermitian=True) @ (filled.mean(axis=0) - empty.mean(axis=0))
    return _trial(absent[half:], present[half:], template)


def non_prewhitening_trial(absent: Sequence[Array], present: Sequence[Array]) -> Trial:
    """As `hotelling_trial`, on each site's pixels, with the lesion's mean image as the template."""
    half = len(absent) // 2
    template = np.concatenate(present[:half]).mean(axis=0) - np.concatenate(absent[:half]).mean(axis=0)
    return _trial(absent[half:], present[half:], template.astype(np.float64))


def _trial(absent: Sequence[Array], present: Sequence[Array], template: Array) -> Trial:
    sites = np.array([len(responses) for responses in absent])
    without, with_lesion = (np.concatenate(images) @ template for images in (absent, present))
    starts = np.cumsum(sites) - sites
    wins = [
        np.add.reduceat(
            (np.searchsorted(r, with_lesion) + np.searchsorted(r, with_lesion, "right")) / 2, starts
        )
        for r in map(np.sort, np.split(without, starts[1:]))
    ]
    ratings = np.column_stack([without, with_lesion]) - without.mean()
    moments = np.add.reduceat(np.stack([ratings, ratings**2], axis=1), starts)
    return Trial(np.transpose(wins), sites, moments)


def count_spots(error_hu: Array, within: Array, spot: Array, contrast_hu: float) -> int:
    """Separate places where a (row, column) image, less the truth, looks like a bright or dark lesion.

    That is where its mean under the weights `spot` is `contrast_hu` or more from the mean of `within`.
    """
    local = ndimage.convolve(error_hu - error_hu[within].mean(), spot / spot.sum())
    return sum(ndimage.label(within & (sign * local >= contrast_hu), np.ones((3, 3)))[1] for sign in (1, -1))
