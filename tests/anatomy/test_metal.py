import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tomolens.core.regions import dilate, erode
from tomolens.tasks.anatomy.metal import hidden_by_metal


def test_metal_hides_more_in_its_slices_than_across_them_and_a_speck_hides_nothing():
    hu = np.zeros((21, 81, 81), np.float32)
    hu[9:12, 36:45, 36:45], hu[2, 5, 5] = 3000, 3000
    hidden = hidden_by_metal(hu, (2, 1, 1))
    assert hidden[10, 40, 55] and hidden[13, 40, 40]
    assert not (hidden[10, 40, 70] or hidden[15, 40, 40] or hidden[2, 5, 5])


@given(st.tuples(*[st.integers(0, 7)] * 3), st.integers(0, 99))
def test_box_morphology_equals_scipys(radii, seed):
    values, sides = np.random.default_rng(seed).integers(-99, 99, (5, 9, 12)), 2 * np.array(radii) + 1
    assert np.array_equal(dilate(values, radii), ndimage.maximum_filter(values, sides, mode="nearest"))
    assert np.array_equal(erode(values, radii), ndimage.minimum_filter(values, sides, mode="nearest"))
