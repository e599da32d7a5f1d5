"""The derived DICOM series, read back with pydicom."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid as uids

from tests.dicom_factory import body_hu, ct_slices, multi_frame, save, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.resample import transpose
from tomolens.core.scan import Derivation
from tomolens.io.dicom.repairs import decimal
from tomolens.io.reading import open_scan, read
from tomolens.io.writing import notes_for, write

HU = body_hu((4, 16, 20))
STEP = Derivation("denoised", "Denoised with tiny-net.")


def written(scan, out):
    return [pydicom.dcmread(path) for path in sorted((write(scan, out) / "dicom").iterdir())]


def values(datasets):
    return np.float32([d.pixel_array * float(d.RescaleSlope) + float(d.RescaleIntercept) for d in datasets])


def test_it_is_a_new_series_of_the_same_study(tmp_path, dicom_errors):
    sources = ct_slices(HU, SeriesDescription="Chest", positions_mm=[(1, 2, z) for z in (0, 2, 6, 8)])
    scan, asked = open_scan(save(sources, tmp_path / "in")), []
    results = written(scan.derive(lambda k: asked.append(k) or HU[k] + 1.4, STEP), tmp_path / "out")
    assert Counter(asked) == Counter(range(4))
    np.testing.assert_array_equal(values(results), HU + 1)
    assert len({d.SeriesInstanceUID for d in results + sources}) == 2
    assert len({d.SOPInstanceUID for d in results + sources}) == 8
    for source, result in zip(sources, results, strict=True):
        for keyword in ("PatientID", "StudyInstanceUID", "FrameOfReferenceUID", "ImagePositionPatient"):
            assert result[keyword] == source[keyword]
        assert result.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert result.file_meta.MediaStorageSOPInstanceUID == result.SOPInstanceUID
    assert results[0].ImageType == ["DERIVED", "SECONDARY", "AXIAL"]
    assert results[0].SeriesDescription == f"Chest denoised #{results[0].SeriesNumber // 1000}"
    assert "tiny-net" in results[0].DerivationDescription
    assert dicom_errors(results[0].filename) == set()


@pytest.mark.parametrize(
    ("slope", "intercept", "dtype"),
    [(1, -1024, "<i2"), (0.001, 0, "<i2"), (1, -32768, "<u2"), (0.1, -1024, "<u2"), (2.5, -0.5, "<i2")],
)
def test_unchanged_values_come_back_exactly(tmp_path, slope, intercept, dtype):
    limits = np.iinfo(dtype)
    stored = np.random.default_rng(0).integers(limits.min, limits.max + 1, HU.shape)
    scan = read(
        write_series(
            tmp_path / "in", stored * slope + intercept, slope=slope, intercept=intercept, dtype=dtype
        )
    )
    np.testing.assert_array_equal(read(write(scan, tmp_path / "out")).hu, scan.hu)


@pytest.mark.parametrize(
    ("dtype", "bits", "fill"), [("<i2", 16, -2000), ("<u2", 12, 63536), ("<u2", 16, 63536)]
)
def test_padding_stays_padding_and_its_tag_names_it(tmp_path, dtype, bits, fill):
    hu = HU.copy()
    hu[:, :, [0, -1]] = fill - 1024
    slices = ct_slices(hu, dtype=dtype, BitsStored=bits)
    for one in slices:
        one.add_new("PixelPaddingValue", "SS" if fill < 0 else "US", fill)
    scan = read(save(slices, tmp_path / "in"))
    results = written(scan, tmp_path / "out")
    np.testing.assert_array_equal(values(results), scan.hu)
    assert results[0].pixel_array[0, 0] == results[0].PixelPaddingValue


def test_values_are_clipped_never_wrapped_and_it_is_said(tmp_path):
    hu = HU.copy()
    hu[0, 5, 5:7] = 1e6, -1e6
    scan = read(write_series(tmp_path / "in", HU, dtype="<u2", BitsStored=12)).with_hu(hu)
    result = values(written(scan, tmp_path / "out"))
    np.testing.assert_array_equal(result, hu.clip(-32768 - 1024, 32767 - 1024))
    assert notes_for(scan, "out")[0].startswith("2 values")


def test_nans_leave_no_output(tmp_path):
    scan = read(write_series(tmp_path / "in", HU))
    with pytest.raises(TomolensError, match="Slice 4 holds NaN"):
        write(scan.derive(lambda k: HU[k] * (np.nan if k == 3 else 1), STEP), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("character_set", "name"),
    [(["", "ISO 2022 IR 149"], "Kim^Si=金^試=김^시"), ("GB18030", "Li^Ce=李^测"), ("ISO_IR 192", "Тест^Ω")],
)
def test_names_survive(tmp_path, character_set, name):
    tags = {"SpecificCharacterSet": character_set, "PatientName": name, "SeriesDescription": name[-1]}
    scan = read(write_series(tmp_path / "in", HU, **tags))
    result = written(scan.with_hu(HU, "a\\b\ncafé" + "x" * 2000), tmp_path / "out")[0]
    assert result.PatientName == name
    assert result.SeriesDescription.startswith(f"{name[-1]} edited")
    assert "a/b caf" in result.DerivationDescription
    assert len(result.DerivationDescription) <= 1024


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", [uids.ImplicitVRLittleEndian, uids.ExplicitVRBigEndian])
def test_stale_and_private_tags_go_and_the_rest_is_kept(tmp_path, syntax, dicom_errors):
    big = syntax == uids.ExplicitVRBigEndian
    (source,) = ct_slices(HU[:1], dtype=">i2" if big else "<i2", SpiralPitchFactor=1.375, PregnancyStatus=4)
    source.file_meta.TransferSyntaxUID = syntax
    item = pydicom.Dataset()
    item.update({"CodeValue": "1", "CodingSchemeDesignator": "DCM", "CodeMeaning": "Scan"})
    for dataset in (source, item):
        dataset.private_block(0x29, "X", create=True).add_new(1, "LO", "secret")
    source.ProcedureCodeSequence, source.IconImageSequence = [item], [pydicom.Dataset()]
    source.add_new("LargestImagePixelValue", "SS", 9)
    source.add(pydicom.DataElement("SliceLocation", "DS", "0.12345678901234567890", validation_mode=0))
    (result,) = written(read(save([source], tmp_path / "in")), tmp_path / "out")
    assert not any(element.is_private for element in result.iterall())
    assert not {"IconImageSequence", "LargestImagePixelValue"} & set(result.dir())
    assert (result.SpiralPitchFactor, result.PregnancyStatus) == (1.375, 4)
    assert result.ProcedureCodeSequence[0].CodeMeaning == "Scan"
    assert result.SliceLocation == pytest.approx(0.123456789012)
    assert dicom_errors(result.filename) == set()


@given(st.floats(-1e30, 1e30))
def test_decimal_strings_fit(value):
    assert len(decimal(value)) <= 16
    assert float(decimal(value)) == pytest.approx(value, rel=1e-8)


def test_blank_uids_get_stand_ins_that_outputs_share(tmp_path, dicom_errors):
    slices = ct_slices(HU, StudyInstanceUID="", SeriesInstanceUID="", FrameOfReferenceUID="")
    for one in slices:
        del one.PatientID, one.StudyDate, one.BodyPartExamined
    scan = read(save(slices, tmp_path / "in"))
    one, other = (written(scan, tmp_path / name)[0] for name in "ab")
    assert one.StudyInstanceUID == other.StudyInstanceUID != one.FrameOfReferenceUID
    assert dicom_errors(one.filename) == set()


def test_multi_frame_comes_out_classic(tmp_path, dicom_errors):
    source = multi_frame(ct_slices(HU)[::-1])
    scan = read(save([source], tmp_path / "in"))
    results = written(scan, tmp_path / "out")
    np.testing.assert_array_equal(values(results), HU)
    assert read(tmp_path / "out").geometry.matches(scan.geometry)
    assert [d.SourceImageSequence[0].ReferencedFrameNumber for d in results] == [4, 3, 2, 1]
    assert results[0].SOPClassUID == uids.CTImageStorage
    assert dicom_errors(results[0].filename) == set()


def test_a_finer_grid_gets_its_own_geometry(tmp_path, dicom_errors):
    sources = ct_slices(HU, orientation=(0.6, 0.8, 0, 0, 0, -1), SliceLocation=5)
    scan = read(save(sources, tmp_path / "in"))
    finer = np.diag([1 / 3, 0.5, 0.5, 1])
    finer[1:3, 3] = -0.25
    geometry = Geometry.from_affine((10, 32, 40), scan.geometry.affine @ finer, thickness_mm=0.7)
    results = written(scan.derive(body_hu((10, 32, 40)), STEP, geometry), tmp_path / "out")
    assert read(tmp_path / "out").geometry.matches(geometry, 1e-5)
    assert (results[0].SliceThickness, results[0].SpacingBetweenSlices) == (0.7, 0.666667)
    assert "SliceLocation" not in results[0]
    for index, expected in ((3, sources[1:2]), (4, sources[1:3])):
        references = [item.ReferencedSOPInstanceUID for item in results[index].SourceImageSequence]
        assert references == [source.SOPInstanceUID for source in expected]
    assert dicom_errors(results[4].filename) == set()


def test_transposing_there_and_back_writes_as_the_original(tmp_path):
    sources = ct_slices(HU, positions_mm=[(0, 0, z) for z in (0, 0.6, 1.3, 1.9)], SliceThickness=1.25)
    scan = transpose(transpose(read(save(sources, tmp_path / "in")), (2, 1, 0)), (2, 1, 0))
    results = written(replace(scan, history=(STEP,)), tmp_path / "out")
    assert [d.ImagePositionPatient for d in results] == [d.ImagePositionPatient for d in sources]
    assert results[0].SliceThickness == 1.25


def test_a_fine_scale_is_coarsened_instead_of_clipping(tmp_path):
    hu = HU.copy()
    hu[:, 5, 5] = 3000
    scan = read(write_series(tmp_path / "in", HU, slope=0.02, dtype="<u2")).with_hu(hu)
    np.testing.assert_allclose(values(written(scan, tmp_path / "out")), hu, atol=0.05)
    assert notes_for(scan, "out") == ()


def test_a_spectral_image_keeps_its_kind(tmp_path):
    tags = {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "VMI"], "MultienergyCTAcquisition": "YES"}
    result = written(read(write_series(tmp_path / "in", HU, **tags)), tmp_path / "out")[0]
    assert result.ImageType == ["DERIVED", "SECONDARY", "AXIAL", "VMI"]
