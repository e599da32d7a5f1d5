import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tomolens.core.arrays import block_means, repeat_pixels
from tomolens.models.tiling import run_tiled


@given(st.integers(1, 150), st.integers(1, 150), st.sampled_from([1, 2]), st.integers(16, 60))
def test_tiles_agree_with_one_pass(rows, columns, scale, tile):
    def network(planes):
        coarse = ndimage.uniform_filter(block_means(planes, 4), (1, 3, 3))
        return repeat_pixels(planes - repeat_pixels(coarse, 4), scale)

    planes = np.random.default_rng(0).normal(size=(2, rows, columns)).astype(np.float32)
    whole = run_tiled(network, planes, 4, None, scale)
    assert whole.shape == (2, rows * scale, columns * scale)
    np.testing.assert_allclose(run_tiled(network, planes, 4, 7, scale, tile), whole, atol=1e-5)
