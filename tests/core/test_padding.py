import numpy as np
import pytest

from tests.dicom_factory import body_hu
from tomolens.core.padding import AIR_HU, padding_mask, without_padding

HU = body_hu((1, 32, 32))[0]
RADIUS = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, 32)] * 2))


@pytest.mark.parametrize("fill", [-3024, -2048, -1500, -1024])
def test_padding_is_found_by_value(fill):
    np.testing.assert_array_equal(padding_mask(np.where(RADIUS > 1, fill, HU)), RADIUS > 1)


def test_a_lossy_smear_goes_with_the_padding():
    filled, mask = without_padding(np.where(RADIUS > 1, -3024, np.where(RADIUS > 0.92, -1300, HU)))
    np.testing.assert_array_equal(mask, RADIUS > 0.92)
    np.testing.assert_array_equal(filled, np.where(mask, AIR_HU, HU))


def test_a_crop_has_no_padding():
    assert not padding_mask(np.zeros((8, 8), np.float32)).any()
