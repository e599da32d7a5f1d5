import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tomolens as tl
from tests.detections import bright_spots, spotted_hu
from tests.dicom_factory import ct_slices, multi_frame, save
from tomolens.core.findings import Proposal
from tomolens.core.regions import Region
from tomolens.core.resample import transpose
from tomolens.models.card import Decision
from tomolens.tasks import detector_for
from tomolens.tasks.detection.measuring import measure_proposals


@given(st.floats(4, 9), st.floats(0.5, 1), st.floats(0, np.pi), st.permutations(range(3)))
def test_an_ellipsoid_measures_as_drawn_in_any_axis_order(long_mm, ratio, angle, order):
    spacing_mm = np.array([1, 0.5, 0.6])
    z, y, x = (np.indices((14, 44, 40)).T * spacing_mm - (6.2, 10.6, 11.9)).T
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    inside = (along / long_mm) ** 2 + (across / long_mm / ratio) ** 2 + (z / 5) ** 2 < 1
    (found,) = bright_spots(transpose(tl.Scan.from_array(500 * inside, spacing_mm), order)).findings
    assert found.position_mm == pytest.approx((11.9, 10.6, 6.2), abs=0.15)
    assert found.diameter_mm == pytest.approx(2 * long_mm, abs=0.5)
    assert found.short_diameter_mm == pytest.approx(2 * long_mm * ratio, abs=0.7)
    assert found.volume_mm3 == pytest.approx(4 / 3 * np.pi * long_mm**2 * ratio * 5, rel=0.05)
    assert (found.mean_hu, found.slice_number) == (pytest.approx(500), 7)


def test_a_shared_voxel_goes_to_the_better_finding_and_the_threshold_holds():
    scan, cube = tl.Scan.from_array(np.zeros((4, 8, 8)), (1, 1, 1)), np.ones((2, 2, 2), bool)
    places = {(0, 0, 0): 0.5, (0, 0, 1): 0.9, (2, 5, 5): 0.49}
    proposals = [Proposal(Region(corner, cube), score, "") for corner, score in places.items()]
    model = tl.Model(
        "net", "nodules", abs, decision=Decision(weights=[1], bias=0, min_score=0.7, statement="")
    )
    found = measure_proposals(scan, detector_for("nodule").kind, proposals, "", 0.5, models=[model])
    assert [(one.label, one.score, one.volume_mm3) for one in found.findings] == [(1, 0.9, 8), (2, 0.5, 4)]
    assert found.mask.labels[0, 0, :4].tolist() == [2, 1, 1, 0]
    assert found.notes == ("The stated sensitivity holds at the model's own threshold, 0.7.",)


@pytest.mark.parametrize(("kind", "number"), [("reversed", 15), ("repeated", 6), ("frames", 6)])
def test_a_finding_names_its_source_slice(tmp_path, kind, number):
    slices = ct_slices(spotted_hu())
    for index, one in enumerate(slices):
        one.InstanceNumber = 20 - index if kind == "reversed" else 1
    files = [multi_frame(slices)] if kind == "frames" else slices
    found = bright_spots(tl.read(save(files, tmp_path))).findings[1]
    assert (found.slice_number, found.instance_uid) == (number, files[5 % len(files)].SOPInstanceUID)
