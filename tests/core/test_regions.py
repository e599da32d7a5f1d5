import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomolens.core.regions import Region, pieces


def painted(*regions):
    grid = np.zeros((12, 12, 12), int)
    for region in regions:
        grid[region.box] += region.inside
    return grid


@given(st.integers(0, 2**32 - 1))
def test_two_regions_compare_as_they_would_on_the_whole_grid(seed):
    rng = np.random.default_rng(seed)
    one, other = (Region(tuple(rng.integers(7, size=3)), rng.random((5, 4, 6)) < 0.6) for _ in range(2))
    both = painted(one, other) == 2
    assert np.array_equal(painted(Region(one.corner, one.shared_with(other))), both)
    assert one.overlap(other) == pytest.approx(both.sum() / min(one.inside.sum(), other.inside.sum()))
    assert one.dice(other) == pytest.approx(2 * both.sum() / painted(one, other).sum())


def test_pieces_that_touch_at_a_corner_are_one():
    mask = np.zeros((4, 4, 4), bool)
    mask[0, 0, 0] = mask[1, 1, 1] = mask[3, 3, 3] = True
    assert [(one.corner, one.size) for one in pieces(mask, (1, 2, 3))] == [((1, 2, 3), 2), ((4, 5, 6), 1)]
