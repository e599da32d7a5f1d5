"""Whether a lesion can be found: a channelised Hotelling observer, and spots that mimic lesions.

Barrett et al., PNAS 90:9758, 1993; channels from Gallas and Barrett, JOSA A 20:1725, 2003.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.laguerre import lagvander
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.metrics.intervals import Interval, bootstrap

CHANNELS = 6


@dataclass(frozen=True)
class Trial:
    """An observer's performance on its test images.

    Attributes:
        wins: (image, image): how often a lesion in the first outranks an empty site in the second.
        sites: (image,): the sites in each, every one seen both with and without a lesion.
        d_prime: The ratings' separation, in standard deviations.
    """

    wins: Array
    sites: Array
    d_prime: float

    def auc(self) -> Interval:
        """Area under the ROC curve, with an interval from resampling whole test images."""
        return self._share(self.wins)

    def auc_change(self, baseline: "Trial") -> Interval:
        """The paired difference from a trial on other versions of the same images."""
        return self._share(self.wins - baseline.wins)

    def _share(self, wins: Array) -> Interval:
        return bootstrap(lambda n: (n @ wins * n).sum(axis=1) / (n @ self.sites) ** 2, len(self.sites))


def laguerre_gauss(radius_mm: Array, width_mm: float) -> Array:
    """(row, column, channel) weights, given each pixel's distance from the site's centre."""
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

    sites = np.array([len(responses) for responses in absent[half:]])
    without, with_lesion = (np.concatenate(images[half:]) @ template for images in (absent, present))
    starts = np.cumsum(sites) - sites
    wins = [
        np.add.reduceat(
            (np.searchsorted(r, with_lesion) + np.searchsorted(r, with_lesion, "right")) / 2, starts
        )
        for r in map(np.sort, np.split(without, starts[1:]))
    ]
    spread = np.sqrt((without.var() + with_lesion.var()) / 2)
    d_prime = (with_lesion.mean() - without.mean()) / spread if spread else np.nan
    return Trial(np.transpose(wins), sites, float(d_prime))


def count_spots(error_hu: Array, within: Array, spot: Array, contrast_hu: float) -> int:
    """Separate places where a (row, column) image, less the truth, looks like a bright or dark lesion.

    That is where its mean under the weights `spot` is `contrast_hu` or more from the mean of `within`.
    """
    local = ndimage.convolve(error_hu - error_hu[within].mean(), spot / spot.sum())
    return sum(ndimage.label(within & (sign * local >= contrast_hu), np.ones((3, 3)))[1] for sign in (1, -1))
