import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([1, -1]))
def test_to_index_inverts_to_patient_on_any_tilted_uneven_stack(seed, slices, direction):
    random = np.random.default_rng(seed)
    along, down, normal = Rotation.from_rotvec(random.normal(size=3)).as_matrix()
    positions = np.cumsum(random.uniform(0.5, 9, (slices, 1)), axis=0) * (direction * normal + 0.3 * down)
    geometry = Geometry((7, 9), 0.8 * down, 0.6 * along, positions)
    indices = random.uniform(-2, 10, (20, 3))
    np.testing.assert_allclose(geometry.to_index(geometry.to_patient(indices)), indices, atol=1e-9)
    np.testing.assert_allclose(geometry.to_patient([(k, 0, 0) for k in range(slices)]), positions)


def test_axial_axes_are_z_y_x():
    geometry = Geometry.axial((3, 4, 5), (2, 0.5, 0.25), (10, 20, 30))
    assert geometry.to_patient((1, 2, 4)).tolist() == [11, 21, 32]
    assert (geometry.affine @ (1, 2, 4, 1)).tolist() == [11, 21, 32, 1]
    assert not geometry.matches(Geometry.axial((3, 4, 5), (2, 0.5, 0.26), (10, 20, 30)))


@pytest.mark.parametrize("depths", [(0, 0), (0, 2, 1), (0, np.nan)])
def test_impossible_stacks_are_refused(depths):
    with pytest.raises(TomolensError):
        Geometry((2, 2), (0, 1, 0), (1, 0, 0), [(0, 0, z) for z in depths])
