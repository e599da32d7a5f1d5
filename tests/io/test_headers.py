"""What a derived series says of its values, its making and its source's acquisition."""

import shutil

import numpy as np
import pydicom
import pytest
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from tests.dicom_factory import body_hu, ct_slices, multi_frame, save, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Derivation
from tomolens.core.units import why_not_hu
from tomolens.io.reading import read
from tomolens.io.writing import write

HU = body_hu((2, 16, 20))


def first_written(scan, out):
    return pydicom.dcmread(write(scan, out) / "dicom" / "0001.dcm")


def item(**values):
    dataset = pydicom.Dataset()
    dataset.update(values)
    return dataset


def mapping(unit, slope, intercept, last=4095):
    code = item(CodeValue=unit, CodingSchemeDesignator="UCUM", CodeMeaning=unit)
    one = item(LUTLabel="A", LUTExplanation="A", MeasurementUnitsCodeSequence=[code])
    one.RealWorldValueSlope, one.RealWorldValueIntercept = slope, intercept
    one.add_new("RealWorldValueFirstValueMapped", "US", 0)
    one.add_new("RealWorldValueLastValueMapped", "US", last)
    return [one]


def mapped(image):
    (one,) = image.RealWorldValueMappingSequence
    stored = image.pixel_array
    assert (
        one.RealWorldValueFirstValueMapped
        <= stored.min()
        <= stored.max()
        <= one.RealWorldValueLastValueMapped
    )
    return stored * one.RealWorldValueSlope + one.RealWorldValueIntercept


@pytest.mark.parametrize(
    "tags",
    [
        {"RescaleType": "HU_MOD"},
        {"RescaleType": "US", "RealWorldValueMappingSequence": mapping("mg/mL", 0.1, 0.0)},
        {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "EFF_ATOMIC_NUM"]},
    ],
)
def test_spectral_values_are_never_taken_for_hu(tmp_path, tags):
    scan = read(write_series(tmp_path / "in", HU, dtype="<u2", **tags))
    assert "header says so" in why_not_hu(scan)
    assert "header says so" in why_not_hu(read(write(scan, tmp_path / "out")))


def test_a_mapping_follows_the_stored_values(tmp_path):
    tags = {"RescaleType": "US", "RealWorldValueMappingSequence": mapping("mg/mL", 0.1, -3.0, 65535)}
    stored = HU + 41_000  # more than a signed word holds
    scan = read(write_series(tmp_path / "in", stored, intercept=0, dtype="<u2", **tags))
    result = first_written(scan, tmp_path / "out")
    np.testing.assert_allclose(mapped(result), stored[0] * 0.1 - 3)
    assert result.RescaleType == "US"


def test_enhanced_ct_keeps_its_dose_pitch_and_energy(tmp_path):
    source = multi_frame(ct_slices(HU, dtype="<u2", MultienergyCTAcquisition="YES"))
    source.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE", "VMI"]
    source.MultienergyCTXRaySourceSequence = [item(XRaySourceIndex=1)]
    shared = source.SharedFunctionalGroupsSequence[0]
    shared.CTTableDynamicsSequence = [item(SpiralPitchFactor=0.8)]
    shared.MultienergyCTCharacteristicsSequence = [item(MonoenergeticEnergyEquivalent=70.0)]
    shared.RealWorldValueMappingSequence = mapping("[hnsf'U]", 1.0, -1024.0)
    for frame, current in zip(source.PerFrameFunctionalGroupsSequence, (210.4, 230.0), strict=True):
        frame.CTExposureSequence = [item(XRayTubeCurrentInmA=current, CTDIvol=7.5)]
    result = first_written(read(save([source], tmp_path / "in")).with_hu(HU - 50), tmp_path / "out")
    assert (result.XRayTubeCurrent, result.CTDIvol, result.SpiralPitchFactor) == (210, 7.5, 0.8)
    assert result.MultienergyCTCharacteristicsSequence[0].MonoenergeticEnergyEquivalent == 70
    assert result.MultienergyCTAcquisitionSequence[0].MultienergyCTXRaySourceSequence[0].XRaySourceIndex == 1
    assert result.ImageType[3] == "VMI"
    np.testing.assert_array_equal(mapped(result), HU[0] - 50)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_malformed_values_are_mended_or_left_out(tmp_path, dicom_errors):
    cases = {
        "StudyDate": ("DA", b"2000.01.31", "20000131"),
        "StudyTime": ("TM", b"12:30:00", "123000"),
        "PatientAge": ("AS", b"45y ", "045Y"),
        "XRayTubeCurrent": ("IS", b"119.6 ", 120),
        "BodyPartExamined": ("CS", b"Chest ", "CHEST"),
        "StationName": ("SH", b"A" * 20, "A" * 16),
        "PatientSex": ("CS", b"U ", ""),
        "PatientWeight": ("DS", b"unknown ", None),
        "IrradiationEventUID": ("UI", b"REMOVED ", None),
    }
    (source,) = ct_slices(HU[:1])
    for keyword, (vr, value, _) in cases.items():
        source[keyword] = RawDataElement(Tag(keyword), vr, len(value), value, 0, False, True)
    source.set_original_encoding(False, True, "iso8859")
    result = first_written(read(save([source], tmp_path / "in")), tmp_path / "out")
    assert {keyword: result.get(keyword) for keyword in cases} == {
        key: case[2] for key, case in cases.items()
    }
    assert dicom_errors(result.filename) == set()


def test_an_edit_in_place_is_recorded(tmp_path):
    scan = read(write_series(tmp_path / "in", HU))
    assert "unchanged" in first_written(scan, tmp_path / "a").DerivationDescription
    scan.hu[:] = scan.hu[:, ::-1]
    for name, edited in (("b", scan), ("c", scan.derive(scan.hu + 1, Derivation("denoised", "Denoised.")))):
        description = first_written(edited, tmp_path / name).DerivationDescription
        assert "edited" in description and "unchanged" not in description


def test_other_settings_give_another_number_and_description(tmp_path):
    scan = read(write_series(tmp_path / "in", HU))
    steps = [Derivation("denoised", f"Denoised at strength {strength}.") for strength in (0.5, 1, 1)]
    one, other, again = (
        first_written(scan.derive(HU, step), tmp_path / str(n)) for n, step in enumerate(steps)
    )
    assert one.SeriesNumber != other.SeriesNumber == again.SeriesNumber
    assert one.SeriesDescription != other.SeriesDescription == again.SeriesDescription


def test_dicom_is_refused_plainly_once_its_source_is_gone(tmp_path):
    scan = read(write_series(tmp_path / "in", HU))
    shutil.rmtree(tmp_path / "in")
    with pytest.raises(TomolensError, match="moved, deleted or changed"):
        write(scan, tmp_path / "out")
    np.testing.assert_array_equal(read(write(scan, tmp_path / "x.nii")).hu, HU)
