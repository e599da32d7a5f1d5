"""Loose slices become the right volumes."""

import shutil

import numpy as np
import pytest
from pydicom import uid as uids

from tests.dicom_factory import body_hu, ct_slices, multi_frame, save, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.resample import runs, voxel_mm3
from tomolens.io.reading import open_all, open_scan, patient_key, read, survey
from tomolens.io.writing import write

HU = body_hu((6, 24, 32))
SERIES = {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2.4"}


def along_z(depths):
    return [(0, 0, depth) for depth in depths]


def numbered(slices, keyword, values):
    for one, value in zip(slices, values, strict=True):
        setattr(one, keyword, value)
    return slices


def assert_volumes(folder, *expected):
    scans = open_all(folder)
    assert len(scans) == len(expected)
    for scan, hu in zip(scans, expected, strict=True):
        np.testing.assert_array_equal(scan.hu, hu)


def test_order_comes_from_positions_not_names_or_numbers(tmp_path):
    slices = numbered(ct_slices(HU), "InstanceNumber", [1, 6, 2, 5, 3, 4])
    assert_volumes(save(slices[::-1], tmp_path), HU)


def test_copies_are_dropped_even_with_new_uids(tmp_path):
    slices = ct_slices(HU)
    save(slices, tmp_path / "a")
    shutil.copy(tmp_path / "a/002.dcm", tmp_path / "a/002 (1).dcm")
    save(numbered(slices[:2], "SOPInstanceUID", ["1.9.1", "1.9.2"]), tmp_path / "b")
    assert_volumes(tmp_path, HU)
    assert [file.reason for file in survey(tmp_path).skipped] == ["a copy of another file"] * 3


@pytest.mark.parametrize("acquisitions", [range(6), [1, 1, 2, 2, 3, 3], [1, 2, 1, 2, 1, 2]])
def test_many_acquisition_numbers_are_one_volume(tmp_path, acquisitions):
    assert_volumes(save(numbered(ct_slices(HU), "AcquisitionNumber", acquisitions), tmp_path), HU)


@pytest.mark.parametrize(
    ("acquisitions", "instances"),
    [
        ([1] * 6 + [2] * 6, [*range(6)] * 2),
        ([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6], range(12)),
        (range(12), range(12)),
        ([1] * 12, range(12)),
        ([1] * 12, [*range(6), *range(11, 5, -1)]),
        ([1, 1, 1, 2, 2, 2] * 2, [0, 1, 2, 6, 7, 8, 3, 4, 5, 9, 10, 11]),
    ],
    ids=["plain", "step and shoot", "one a slice", "numbers only", "shuttle", "cine"],
)
def test_phases_that_share_a_series_uid_are_separated(tmp_path, acquisitions, instances):
    slices = ct_slices(HU, **SERIES) + ct_slices(HU + 50, **SERIES)
    save(numbered(numbered(slices, "AcquisitionNumber", acquisitions), "InstanceNumber", instances), tmp_path)
    assert_volumes(tmp_path, HU, HU + 50)
    np.testing.assert_array_equal(read(tmp_path, series="2").hu, HU + 50)
    with pytest.raises(TomolensError, match=r"(?s)2 CT scans.*`series`.*1: 6 x 24 x 32"):
        open_scan(tmp_path)
    with pytest.raises(TomolensError, match="share that series UID"):
        open_scan(tmp_path, "1.2.3")


@pytest.mark.parametrize(("offset_mm", "acquisition"), [(0.6, 2), (1.0, 2), (8.5, 2), (0.6, 1), (4.0, 1)])
def test_phases_at_other_positions_are_not_shuffled_together(tmp_path, offset_mm, acquisition):
    first = ct_slices(HU, origin_mm=(0, 0, 0), **SERIES)
    second = ct_slices(HU + 50, origin_mm=(0, 0, offset_mm), AcquisitionNumber=acquisition, **SERIES)
    assert_volumes(save(numbered(first + second, "InstanceNumber", range(12)), tmp_path), HU, HU + 50)


def test_phases_that_nothing_tells_apart_are_refused(tmp_path):
    save(ct_slices(HU, InstanceNumber=1, **SERIES) + ct_slices(HU + 50, InstanceNumber=1, **SERIES), tmp_path)
    with pytest.raises(TomolensError, match="positions repeat"):
        read(tmp_path)


def test_images_at_one_position_are_not_a_volume(tmp_path):
    with pytest.raises(TomolensError, match="not a volume: 6 images at one position"):
        read(write_series(tmp_path, HU, positions_mm=along_z([5] * 6)))


def test_phases_within_one_multi_frame_file(tmp_path):
    slices = ct_slices(HU[::-1], positions_mm=along_z(range(6, 0, -1)))
    slices += ct_slices(HU + 50, positions_mm=along_z(range(1, 7)), AcquisitionNumber=2)
    assert_volumes(save([multi_frame(slices)], tmp_path), HU, HU + 50)


def test_a_series_uid_for_each_slice_is_still_one_volume(tmp_path):
    save(numbered(ct_slices(HU), "SeriesInstanceUID", [f"1.5.{n}" for n in range(6)]), tmp_path)
    assert_volumes(tmp_path, HU)


def test_patients_are_never_merged_even_with_blank_uids(tmp_path):
    blank = dict.fromkeys(("SeriesInstanceUID", "StudyInstanceUID"), "")
    second = ct_slices(HU + 1, origin_mm=(-11, 23, 112), PatientID="B", **blank)
    assert_volumes(save(ct_slices(HU, PatientID="A", **blank) + second, tmp_path), HU, HU + 1)


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
        ({"orientation": (1, 0, 0, 0, 0, -1)}, "lone image"),
        ({"SOPClassUID": uids.SecondaryCaptureImageStorage, "ImagePositionPatient": None}, "dose screen"),
        ({"SOPClassUID": uids.XRayRadiationDoseSRStorage, "Modality": "SR"}, "report"),
        ({"SOPClassUID": uids.MRImageStorage, "Modality": "MR"}, "modality MR"),
        ({"SOPClassUID": uids.MRImageStorage, "Modality": ""}, "MR Image"),
    ],
)
def test_other_images_are_set_aside_with_their_reason(tmp_path, tags, reason):
    save(ct_slices(HU, **SERIES) + ct_slices(HU[:1], **SERIES, **tags), tmp_path)
    assert_volumes(tmp_path, HU)
    (skipped,) = survey(tmp_path).skipped
    assert skipped.name == "006.dcm"
    assert reason in skipped.reason


def test_tilt_comes_from_positions(tmp_path):
    tilted = (1, 0, 0, 0, np.cos(0.3), -np.sin(0.3))
    scan = read(write_series(tmp_path / "a", HU, orientation=tilted, positions_mm=along_z(range(6))))
    assert scan.geometry.tilt_deg == pytest.approx(np.degrees(0.3))
    assert "tilted by 17.2" in scan.notes[0]
    assert read(write_series(tmp_path / "b", HU, orientation=tilted, GantryDetectorTilt=17)).notes == ()


def test_rounded_positions_are_even(tmp_path):
    scan = read(write_series(tmp_path, HU, positions_mm=along_z(np.round(np.arange(6) * 0.625, 1))))
    assert scan.geometry.is_regular
    assert scan.notes == ()


@pytest.mark.parametrize(
    ("depths", "note"),
    [
        ([0, 2, 4, 8, 10, 12], "1 slice is missing: there is a gap of 4 mm after slice 3"),
        ([0, 2, 4, 104, 106, 108], "a hole of 100 mm"),
        ([0, 2, 4, 7, 10, 13], "unevenly spaced"),
        ([0, 16, 30, 44, 90, 200], "5 holes"),
    ],
)
def test_gaps_are_reported_and_positions_kept(tmp_path, depths, note):
    scan = read(write_series(tmp_path, HU, positions_mm=along_z(depths)))
    assert note in scan.notes[0]
    assert scan.geometry.positions_mm[:, 2].tolist() == depths


def test_series_is_chosen_by_uid(tmp_path):
    write_series(tmp_path / "a", HU)
    write_series(tmp_path / "b", HU + 1, **SERIES)
    np.testing.assert_array_equal(read(tmp_path, "1.2.3").hu, HU + 1)
    with pytest.raises(TomolensError, match="has no scan 3"):
        read(tmp_path, 3)


def test_keys_match_patients_and_ignore_placeholders(tmp_path):
    ids = ["P7", "P7", "P8", "Anonymous", "", "000000"]
    scans = [open_scan(write_series(tmp_path / str(n), HU[:1], PatientID=id_)) for n, id_ in enumerate(ids)]
    keys = list(map(patient_key, scans))
    assert keys[0] == keys[1] != keys[2]
    assert keys[3:] == [None] * 3


@pytest.mark.parametrize("index", [2, 5])
def test_a_slice_sent_twice_under_a_new_number_is_a_copy(tmp_path, index):
    slices = ct_slices(HU)
    save(slices, tmp_path)
    slices[index].InstanceNumber, slices[index].SOPInstanceUID = 7, "1.9.1"
    assert_volumes(save([slices[index]], tmp_path, "again"), HU)


def test_a_series_that_cannot_be_sorted_is_not_passed_over_in_silence(tmp_path):
    save(ct_slices(HU, InstanceNumber=1, **SERIES) + ct_slices(HU + 50, InstanceNumber=1, **SERIES), tmp_path)
    write_series(tmp_path / "monitoring", HU[:1])
    assert "12 of the input's files" in read(tmp_path).notes[0]


def test_one_file_of_a_series_is_one_slice_and_it_is_said(tmp_path):
    scan = read(write_series(tmp_path / "whole", HU) / "002.dcm")
    np.testing.assert_array_equal(scan.hu, HU[2:3])
    assert "Name the folder" in scan.notes[0]
    write_series(tmp_path / "mixed", HU[:1])
    assert read(save(ct_slices(HU[:1]), tmp_path / "mixed", "other") / "000.dcm").notes == ()


@pytest.mark.parametrize("tags", [{"InstanceNumber": 7}, {"InstanceNumber": 3, "AcquisitionNumber": 2}])
def test_one_repeated_position_costs_one_image(tmp_path, tags):
    stray = ct_slices(HU[:1] + 99, origin_mm=(-11, 23, 104), **SERIES, **tags)
    assert_volumes(save(stray + ct_slices(HU, **SERIES), tmp_path), HU)
    assert [file.name for file in survey(tmp_path).skipped] == ["000.dcm"]
    assert f"Instance Number {tags['InstanceNumber']}" in read(tmp_path).notes[0]


def test_an_end_slice_on_another_grid_is_not_dropped_in_silence(tmp_path):
    slices = ct_slices(HU)
    slices[-1].PixelSpacing = [0.802, 0.702]
    assert "Left out" in read(save(slices, tmp_path)).notes[0]


@pytest.mark.parametrize(
    ("keyword", "values", "names"),
    [
        ("NominalPercentageOfCardiacPhase", (30.0, 70.0), ("phase 30%", "phase 70%")),
        ("NominalPercentageOfRespiratoryPhase", (0.0, 50.0), ("phase 0%", "phase 50%")),
        ("KVP", (80, 140), ("80 kV", "140 kV")),
        ("TriggerTime", (300, 700), ("volume 1 of 2", "volume 2 of 2")),
    ],
)
def test_phases_are_told_apart_and_named_by_their_tags(tmp_path, keyword, values, names):
    first, second = (ct_slices(HU + k, **SERIES, **{keyword: value}) for k, value in enumerate(values))
    assert_volumes(save(first + second, tmp_path), HU, HU + 1)
    assert [scan.description for scan in survey(tmp_path).scans] == [f"series 2 ({name})" for name in names]


@pytest.mark.parametrize("thick_mm", [4, 9])
def test_slices_of_two_thicknesses_that_meet_have_no_hole(tmp_path, thick_mm):
    thicknesses = np.array([2, 2, 2, 2, thick_mm, thick_mm], float)
    slices = ct_slices(HU, positions_mm=along_z(np.cumsum(thicknesses) - thicknesses / 2))
    scan = read(save(numbered(slices, "SliceThickness", thicknesses), tmp_path))
    assert scan.notes == (f"The slices differ in thickness, from 2 to {thick_mm} mm.",)
    assert len(runs(scan.geometry)) == 1 and not scan.geometry.unscanned_mm.any()
    np.testing.assert_allclose(voxel_mm3(scan.geometry), thicknesses * 0.8 * 0.7)
    assert scan.acquired_mm == read(write(scan, tmp_path.with_suffix(".nii"))).acquired_mm == thick_mm
