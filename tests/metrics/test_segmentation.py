import numpy as np
import pytest

from tomolens.metrics.segmentation import Confusion, LesionOverlaps, PixelTally
from tomolens.report.overlays import overlay


def test_the_bone_papers_table_2():
    table = Confusion(found=35_478, missed=153_777, extra=22_309, clear=88_917_396)
    measures = table.sensitivity, table.accuracy, table.specificity
    assert measures == pytest.approx((0.187461, 0.998024, 0.999749), abs=1e-6)


def test_pixels_are_counted_over_slices_and_at_a_wanted_specificity():
    tally = PixelTally()
    tally.add(np.array([[90, 1.5, 0, -0.001]]), np.ones((1, 4), bool))
    tally.add(np.array([[2, 1, -1], [-2, -3, -90]]), np.zeros((2, 3), bool))
    assert tally.confusion == (3, 1, 2, 4) and tally.confusion.dice == pytest.approx(6 / 9)
    assert [tally.at_specificity(least) for least in (0.5, 0.8, 1)] == [
        (4, 0, 3, 3),
        (2, 2, 1, 5),
        (1, 3, 0, 6),
    ]
    assert np.isnan(PixelTally().confusion.sensitivity)


def test_lesions_are_matched_in_3d():
    true, predicted = np.zeros((3, 4, 20), int), np.zeros((3, 4, 20), bool)
    true[:2, :2, :2], predicted[1:, :2, :2] = 1, True  # 4 shared of 12
    true[0, 0, 5:10], predicted[0, 0, [5, 9, 10]] = 2, True  # two parts: 2 shared of 6
    true[2, 3, 5:7], predicted[2, 3, 5:7] = 3, True
    true[0, 3, 13] = 5
    predicted[0, 0, 17] = predicted[1, 1, 18] = predicted[2, 3, 12] = True  # the first two touch at a corner
    case = LesionOverlaps.of(predicted, true)
    assert case.ious == pytest.approx([1 / 3, 1 / 3, 1, 0]) and case.false_alarms == 2
    assert [case.sensitivity(iou) for iou in (0, 0.3, 0.5)] == [0.75, 0.75, 0.25]
    both = case + LesionOverlaps.of(np.zeros_like(predicted), true)
    assert (both.sensitivity(), both.false_per_case) == (3 / 8, 1)


def test_overlays_are_red_for_missed_green_for_extra_and_yellow_for_both():
    true, predicted = np.array([[[1, 0, 1, 0]], [[0, 1, 1, 0]]], bool)
    colours = overlay(np.array([[-1000, -1000, -1000, 2000]]), true, predicted)[0] > 128
    assert colours.tolist() == [[1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 1, 1]]
