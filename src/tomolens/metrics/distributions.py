"""How alike two sets of images are as sets: the measures by which GANs are compared."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, stats
from skimage.transform import pyramid_laplacian

from tomolens.core.arrays import Array

_LEVELS, _PATCH, _PATCHES, _DIRECTIONS = 3, 7, 128, 128


def inception_score(probabilities: Array) -> float:
    """Salimans et al. 2016, from (image, class) probabilities, as one split."""
    return float(np.exp(stats.entropy(probabilities, probabilities.mean(axis=0), axis=1).mean()))


def frechet_distance(first: Array, second: Array) -> float:
    """Between Gaussians fitted to two (image, feature) sets (Heusel et al. 2017).

    The trace of the covariances' root is a sum of singular values, which stays exact when there are fewer
    images than features.
    """
    a, b = ((x - x.mean(axis=0, dtype=np.float64)) / np.sqrt(len(x) - 1) for x in (first, second))
    means = np.square(first.mean(axis=0, dtype=np.float64) - second.mean(axis=0, dtype=np.float64)).sum()
    return float(max(means + np.square(a).sum() + np.square(b).sum() - 2 * linalg.svdvals(a @ b.T).sum(), 0))


def sliced_wasserstein(first: Array, second: Array) -> float:
    """The mean Wasserstein distance between two (sample, feature) sets, along seeded random directions."""
    directions = stats.uniform_direction(first.shape[1]).rvs(_DIRECTIONS, np.random.default_rng(0))
    return float(np.mean([stats.wasserstein_distance(first @ axis, second @ axis) for axis in directions]))


def pyramid_distance(references: Array, others: Array) -> float:
    """Karras et al. 2018: `sliced_wasserstein` of 7x7 patches, averaged over a Laplacian pyramid's levels.

    Both (image, row, column) sets are sampled at the same places, and scaled by the references' deviation.
    """
    distances = []
    for real, made in zip(_descriptors(references), _descriptors(others), strict=True):
        scale = real.std() + 1e-12
        distances.append(sliced_wasserstein(real / scale, made / scale))
    return float(np.mean(distances))


def _descriptors(images: Array) -> list[Array]:
    rng, levels = np.random.default_rng(0), []
    for level in pyramid_laplacian(images, _LEVELS - 1, preserve_range=True, channel_axis=0):
        windows = sliding_window_view(level, (_PATCH, _PATCH), axis=(1, 2))
        places = rng.integers(windows.shape[:3], size=(_PATCHES * len(images), 3))
        levels.append(windows[tuple(places.T)].reshape(-1, _PATCH**2))
    return levels
