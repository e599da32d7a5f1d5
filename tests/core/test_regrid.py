import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tomolens.core.geometry import Geometry
from tomolens.core.grids import with_pixels, with_slices


def corners(geometry):
    edges = [(-0.5, size - 0.5) for size in geometry.shape]
    return geometry.to_patient(np.stack(np.meshgrid(*edges), axis=-1))


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 40), st.sampled_from([2, 4]))
def test_a_finer_grid_has_the_same_corners(seed, slices, count, scale):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    tilt = np.array([[rng.choice([-1, 1]), 0, 0], [rng.uniform(-0.5, 0.5), 1, 0], [0, 0, 1]])
    affine[:3, :3] = Rotation.random(rng=rng).as_matrix() @ tilt * rng.uniform(0.4, 5, 3)
    affine[:3, 3] = rng.uniform(-300, 300, 3)
    coarse = Geometry.from_affine((slices, 6, 7), affine, space="LPS")
    fine = with_pixels(with_slices(coarse, count), (6 * scale, 7 * scale))
    assert fine.shape == (count, 6 * scale, 7 * scale)
    assert np.isclose(fine.thickness_mm, coarse.spacing_mm[0] * slices / count)
    np.testing.assert_allclose(corners(fine), corners(coarse), atol=1e-6)
