"""K-SVD denoising (Elad and Aharon, IEEE Trans Image Process 15:3736, 2006), learning on the slice itself.

Departures, for speed: patches are taken at every second pixel, and the dictionary is learned on a sample
of them at a fixed sparsity. The factor on the noise level was chosen as in `filters`.
"""

import numpy as np
from dictlearn import DictionaryLearning
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import orthogonal_mp_gram

from tomolens.core.arrays import Array, Hu
from tomolens.tasks.denoise.filters import noise_level_hu

_SIDE, _STRIDE, _ATOMS_A_SIDE = 8, 2, 16
_LEARNING_PATCHES, _ROUNDS, _LEARNING_SPARSITY = 2000, 5, 4
# The paper's stopping gain, and its weight on the noisy image (30 / sigma at its sigma of about 10).
_GAIN, _INPUT_WEIGHT = 1.15, 3.0


def ksvd(planes: Hu, factor: float = 1.2) -> Hu:
    (hu,) = planes
    padded = np.pad(hu.astype(np.float64), _SIDE, mode="symmetric")
    windows = sliding_window_view(padded, (_SIDE, _SIDE))[::_STRIDE, ::_STRIDE]
    patches = windows.reshape(-1, _SIDE**2)
    means = patches.mean(axis=1, keepdims=True)
    detail, coded = patches - means, np.zeros_like(patches)
    energy, tolerance = np.square(detail).sum(axis=1), (_GAIN * factor * noise_level_hu(hu) * _SIDE) ** 2
    # A patch already within the tolerance needs no atom.
    busy = np.flatnonzero(energy > tolerance)
    if len(busy):
        atoms = _dictionary(detail[busy])
        codes = orthogonal_mp_gram(
            atoms @ atoms.T, atoms @ detail[busy].T, tol=tolerance, norms_squared=energy[busy]
        )
        coded[busy] = codes.T @ atoms

    total, count = np.zeros_like(padded), (_SIDE // _STRIDE) ** 2
    estimates = (coded + means).reshape(windows.shape)
    for row, column in np.ndindex(_SIDE, _SIDE):
        total[row::_STRIDE, column::_STRIDE][: len(windows), : windows.shape[1]] += estimates[
            ..., row, column
        ]
    result = (total + _INPUT_WEIGHT * padded) / (count + _INPUT_WEIGHT)
    return result[None, _SIDE:-_SIDE, _SIDE:-_SIDE].astype(np.float32)


def _dictionary(patches: Array) -> Array:
    """(atom, pixel), starting from the overcomplete cosine basis."""
    cosines = np.cos(np.outer(np.arange(_ATOMS_A_SIDE), np.arange(_SIDE)) * np.pi / _ATOMS_A_SIDE)
    cosines[1:] -= cosines[1:].mean(axis=1, keepdims=True)
    atoms = np.kron(cosines, cosines)
    atoms = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
    if len(patches) < 2 * len(atoms):
        return atoms
    learner = DictionaryLearning(
        n_components=len(atoms),
        fit_algorithm="ksvd",
        n_nonzero_coefs=_LEARNING_SPARSITY,
        max_iter=_ROUNDS,
        dict_init=atoms,
        replace_unused_atoms="no",
        random_state=0,
    )
    return learner.fit(np.random.default_rng(0).permutation(patches)[:_LEARNING_PATCHES]).components_
