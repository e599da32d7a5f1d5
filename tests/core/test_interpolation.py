import numpy as np
import pytest
import torch

from tomolens.core.arrays import bicubic


@pytest.mark.parametrize("factor", [1, 2, 4])
def test_bicubic_equals_pytorchs(factor):
    hu = np.random.default_rng(0).normal(0, 100, (7, 9)).astype(np.float32)
    theirs = torch.nn.functional.interpolate(
        torch.tensor(hu)[None, None], scale_factor=factor, mode="bicubic"
    )
    np.testing.assert_allclose(bicubic(hu, factor), theirs[0, 0], atol=1e-3)
