"""The awkward real cases, against their recorded answers."""

import hashlib
import json

import numpy as np
import pydicom
import pytest

from tomolens.core.errors import TomolensError
from tomolens.core.units import require_hu, why_not_hu
from tomolens.io.masks import read_mask
from tomolens.io.reading import open_all, read
from tomolens.io.writing import write


@pytest.fixture
def cases(shared):
    return shared / "dicom"


@pytest.fixture
def answers(cases):
    return json.loads((cases / "answers.json").read_text(encoding="utf-8"))


def test_series_are_read_exactly_and_written_with_no_new_error(cases, answers, tmp_path, dicom_errors):
    for number, (name, answer) in enumerate(answers["series"].items()):
        if "0.0" in answer["gaps_along_normal"]:
            with pytest.raises(TomolensError, match="not a volume"):
                read(cases / name)
            continue
        scan = read(cases / name)
        assert hashlib.sha256(scan.hu.tobytes()).hexdigest() == answer["sha256_float32_le"], name
        np.testing.assert_allclose(scan.geometry.positions_mm, answer["ipp"])
        assert scan.geometry.tilt_deg == pytest.approx(answer["tilt_deg"], abs=0.06)
        out = write(scan, tmp_path / str(number))
        np.testing.assert_array_equal(read(out).hu, scan.hu)
        assert dicom_errors(out / "dicom/0001.dcm") <= dicom_errors(cases / name / answer["order"][0]), name


def test_single_files_have_their_values(cases, answers):
    for name, answer in answers["files"].items():
        hu = read(cases / name).hu
        found = hu.min(), hu.max(), hu.mean(dtype=float)
        # Lossy JPEG decoders differ by a stored step.
        np.testing.assert_allclose(found, answer["hu_min_max_mean"], atol=answer["gdcm_max_abs_diff"] + 0.002)


def test_variants_equal_the_truth_in_patient_space(cases, tmp_path):
    truth = read(cases / "made-variants/truth.nii.gz")
    for folder in filter(lambda path: path.is_dir(), (cases / "made-variants").iterdir()):
        scans = open_all(folder)
        assert len(scans) == 1 + (folder.name == "two-acquisitions")
        for phase, scan in enumerate(scans):
            index = truth.geometry.to_index(scan.geometry.to_patient(np.argwhere(np.ones(scan.hu.shape))))
            np.testing.assert_allclose(index, index.round(), atol=0.01)
            expected = truth.hu[tuple(index.round().astype(int).T)] + 50 * phase
            np.testing.assert_array_equal(scan.hu.ravel(), expected, folder.name)
        if folder.name in ("korean", "chinese"):
            result = pydicom.dcmread(write(scans[0], tmp_path / folder.name) / "dicom/0001.dcm")
            assert result.PatientName == pydicom.dcmread(next(folder.iterdir())).PatientName


def test_other_tools_masks(cases):
    liver = read(cases / "liver-seg")
    seg, nrrd = (read_mask(cases / "liver-seg/ref" / name, liver) for name in ("liver.dcm", "liver_seg.nrrd"))
    np.testing.assert_array_equal(seg.labels, nrrd.labels)
    assert (seg.labels.sum(), liver.hu[seg.labels > 0].mean()) == pytest.approx((107_098, 37.329), abs=1e-3)
    odd = cases / "odd-size-legacy-enhanced"
    seg, nrrd = (read_mask(odd / name, read(odd / "image")) for name in ("seg/label.seg", "nrrd/label.nrrd"))
    np.testing.assert_array_equal(seg.labels, nrrd.labels)
    abdomen = read(cases / "abdomen-j2k-blank-uids")
    flipped = read_mask(next((cases / "abdomen-j2k-blank-uids/ref").iterdir()), abdomen)
    assert (abdomen.hu[flipped.labels > 0] > -200).mean() > 0.95
    with pytest.raises(TomolensError, match="not a mask of this scan"):
        read_mask(cases / "slicer-nrrd/Segmentation.seg.nrrd", liver)


def test_patients_on_one_disc_and_values_that_are_not_hu(cases):
    assert sorted(map(len, open_all(cases / "dicomdir-multi-patient"))) == [4, 5]
    with pytest.raises(TomolensError, match="not Hounsfield"):
        require_hu(read(cases / "enhanced-ct/eCT_Supplemental.dcm"))
    for name in ("liver-seg", "no-modality", "slicer-nrrd", "philips-tilt-negative", "../bone/skeleton"):
        scan = read(cases / name)
        assert why_not_hu(scan) is None
        assert "1024" in why_not_hu(scan.with_hu(scan.hu + 1024)), name
