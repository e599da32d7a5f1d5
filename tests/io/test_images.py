"""NIfTI, NRRD and MetaImage, against nibabel and SimpleITK."""

import gzip
import itertools
import shutil
from collections import Counter
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from tests.dicom_factory import body_hu, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.padding import PADDING_BELOW_HU
from tomolens.core.scan import Scan
from tomolens.io.masks import read_mask
from tomolens.io.reading import read, survey
from tomolens.io.writing import notes_for, write

HU = body_hu((5, 8, 10))
HU[1, 2, 7] = 2000
SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha")
AXIS_ORDERS = [
    np.eye(3)[:, order] * signs
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def marker_mm(scan):
    return scan.geometry.to_patient(np.unravel_index(scan.hu.argmax(), scan.hu.shape))


def itk_marker_mm(path):
    image = sitk.ReadImage(path)
    values = sitk.GetArrayFromImage(image)
    return image.TransformIndexToPhysicalPoint(
        [int(i) for i in np.unravel_index(values.argmax(), values.shape)][::-1]
    )


def save_with_itk(path, values=HU, direction=AXIS_ORDERS[13], compress=False):
    image = sitk.GetImageFromArray(values)
    image.SetSpacing((0.7, 0.8, 2.0))
    image.SetOrigin((10.0, -20.0, 30.0))
    image.SetDirection(direction.ravel().tolist())
    sitk.WriteImage(image, path, compress)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_marker_stays_put_in_all_48_axis_orders(tmp_path, suffix):
    for direction in AXIS_ORDERS:
        source = save_with_itk(tmp_path / f"in{suffix}", direction=direction)
        scan = read(source)
        out = write(scan, tmp_path / f"out{suffix}", overwrite=True)
        np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(out)), HU)
        np.testing.assert_allclose(
            [marker_mm(scan), itk_marker_mm(out)], [itk_marker_mm(source)] * 2, atol=1e-4
        )


@pytest.mark.parametrize(
    "orientation",
    [
        (1, 0, 0, 0, 1, 0),
        (-1, 0, 0, 0, -1, 0),
        (-1, 0, 0, 0, 1, 0),
        (1, 0, 0, 0, 0, -1),
        (0.6, 0.8, 0, 0, 0, -1),
    ],
    ids=["supine", "prone", "feet first", "coronal", "oblique"],
)
def test_a_marker_stays_put_from_dicom(tmp_path, orientation, program):
    folder = write_series(tmp_path / "in", HU, orientation=orientation)
    along, down = np.reshape(orientation, (2, 3))
    expected = np.array([-11, 23, 100]) + 2.0 * np.cross(along, down) + 2 * 0.8 * down + 7 * 0.7 * along
    for suffix in SUFFIXES:
        np.testing.assert_allclose(
            itk_marker_mm(write(read(folder), tmp_path / f"x{suffix}")), expected, atol=1e-4
        )
    for name, series in (("theirs", folder), ("ours", write(read(folder), tmp_path / "out"))):
        assert program("dcm2niix", "-g", "i", "-f", name, "-o", tmp_path, series)[0] == 0
        converted = read(tmp_path / f"{name}.nii")
        np.testing.assert_allclose(marker_mm(converted), expected, atol=1e-3)
        assert converted.hu.sum() == HU.sum()


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("compress", [False, True])
def test_detached_compressed_and_zipped(tmp_path, suffix, compress):
    (tmp_path / "in").mkdir()
    path = save_with_itk(tmp_path / "in" / f"a scan{suffix}", HU.astype(np.int16), compress=compress)
    for source in (path, path.parent, shutil.make_archive(tmp_path / "x", "zip", path.parent)):
        np.testing.assert_array_equal(read(source).hu, HU)
        assert survey(source).skipped == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_one_slice_as_a_2d_file(tmp_path, suffix):
    image = sitk.GetImageFromArray(HU[1])
    image.SetSpacing((0.5, 0.75))
    sitk.WriteImage(image, tmp_path / f"x{suffix}")
    scan = read(tmp_path / f"x{suffix}")
    np.testing.assert_array_equal(scan.hu, HU[1:2])
    np.testing.assert_allclose(marker_mm(scan), (3.5, 1.5, 0))


def test_nifti_scaling_units_and_qform(tmp_path):
    image = nibabel.Nifti2Image((HU.T[..., None] * 2).astype(">i2"), None)
    image.header.set_slope_inter(0.5, 0.25)
    image.header.set_xyzt_units("meter")
    image.set_qform(np.diag([0.001, 0.002, 0.003, 1]), 1)
    nibabel.save(image, tmp_path / "x.nii")
    scan = read(tmp_path / "x.nii")
    np.testing.assert_array_equal(scan.hu, HU + 0.25)
    np.testing.assert_allclose(marker_mm(scan), (-7, -4, 3))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_whole_values_are_int16_and_a_late_fraction_is_kept(tmp_path, suffix):
    whole = write(Scan.from_array(HU, (2, 1, 1)), tmp_path / f"whole{suffix}")
    assert sitk.ReadImage(whole).GetPixelID() == sitk.sitkInt16
    for value in (0.1, 40_000):
        hu = HU.copy()
        hu[3, 0, 0] = value
        out = write(Scan.from_array(hu, (2, 1, 1)), tmp_path / f"{value}{suffix}")
        np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(out)), hu)
        np.testing.assert_array_equal(read(out).hu, hu)


def test_tilt_is_kept_as_shear(tmp_path):
    positions = [(0, 0, 2 * k) for k in range(5)]
    scan = read(
        write_series(tmp_path / "in", HU, orientation=(1, 0, 0, 0, 0.96, -0.28), positions_mm=positions)
    )
    ras = nibabel.load(write(scan, tmp_path / "x.nii")).affine @ (7, 2, 1, 1)
    np.testing.assert_allclose(ras[:3] * (-1, -1, 1), marker_mm(scan), atol=1e-4)
    assert "shear" in notes_for(scan, "x.nii")[0]
    for suffix in (".nrrd", ".mha"):
        np.testing.assert_allclose(
            itk_marker_mm(write(scan, tmp_path / f"x{suffix}")), marker_mm(scan), atol=1e-4
        )


def test_uneven_slices_are_resampled_in_one_pass_and_it_is_said(tmp_path):
    scan = read(write_series(tmp_path / "in", HU, positions_mm=[(0, 0, z) for z in (0, 2, 6, 8, 108)]))
    asked = []
    out = read(write(replace(scan, voxels=lambda k: asked.append(k) or HU[k]), tmp_path / "x.nii.gz"))
    assert Counter(asked) == Counter(range(5))
    np.testing.assert_array_equal(out.hu[[0, 1, 3, 4, 54]], HU)
    np.testing.assert_array_equal(out.hu[2], (HU[1] + HU[2]) / 2)
    assert (out.hu[5:54] < PADDING_BELOW_HU).all()
    assert "1 interpolated, 49 in holes" in notes_for(scan, "x.nii.gz")[0]


def test_masks_beside_a_scan_are_not_scans(tmp_path):
    out = write(Scan.from_array(HU, (2, 1, 1)), tmp_path / "out")
    save_with_itk(out / "mask.nii.gz", np.zeros(HU.shape, np.uint8))
    save_with_itk(out / "liver.nrrd", (HU > 0).astype(np.int16))
    np.testing.assert_array_equal(read(out).hu, HU)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept_bytes", [0, 50, -20])
def test_truncated_files_are_refused(tmp_path, suffix, kept_bytes):
    path = save_with_itk(tmp_path / f"x{suffix}", compress=True)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(TomolensError, match=r"x\..*(truncated|not a)"):
        read(path)


@pytest.mark.parametrize(
    ("values", "cause"), [(np.where(HU > 999, np.nan, HU), "NaN"), (np.stack([HU, HU], -1), "2 volumes")]
)
def test_nans_and_time_series_are_refused(tmp_path, values, cause):
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), tmp_path / "x.nii.gz")
    with pytest.raises(TomolensError, match=cause):
        read(tmp_path / "x.nii.gz")


@pytest.mark.parametrize("shape", [(512, 512, 30_000), (4000, 4000, 2), (2048, 2048, 9000)])
def test_huge_headers_are_refused_before_loading(tmp_path, shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "x.nii.gz").write_bytes(gzip.compress(header.binaryblock))
    with pytest.raises(TomolensError, match="the limit is"):
        survey(tmp_path / "x.nii.gz")


@pytest.mark.parametrize("encoding", ["ascii", "bzip2"])
def test_other_nrrd_encodings(tmp_path, encoding):
    path = tmp_path / "X.NRRD"
    nrrd.write(str(path), HU.T.astype(np.int16), {"encoding": encoding, "spacings": [1, 1, 2]})
    np.testing.assert_array_equal(read(path).hu, HU)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(TomolensError, match="truncated"):
        read(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_4d_file_with_one_volume(tmp_path, suffix):
    source = save_with_itk(tmp_path / f"3d{suffix}")
    for count in (1, 2):
        sitk.WriteImage(sitk.JoinSeries([sitk.ReadImage(source)] * count), tmp_path / f"{count}{suffix}")
    np.testing.assert_allclose(marker_mm(read(tmp_path / f"1{suffix}")), itk_marker_mm(source), atol=1e-4)
    with pytest.raises(TomolensError, match="2 volumes"):
        read(tmp_path / f"2{suffix}")


def test_a_2d_nifti_in_microns_with_no_slice_axis(tmp_path):
    image = nibabel.Nifti1Image(HU[1].T, None)
    image.header.set_sform(np.diag([50, 40, 0, 1]), 1)
    image.header.set_xyzt_units("micron")
    nibabel.save(image, tmp_path / "x.nii")
    np.testing.assert_allclose(marker_mm(read(tmp_path / "x.nii")), (-0.35, -0.08, 0))


def test_metaimage_as_text(tmp_path):
    header = (
        "NDims = 2\nDimSize = 3 2\nBinaryData = False\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "x.mha").write_text(header + "-1000 0 1\n2 3 4\n", encoding="ascii")
    assert read(tmp_path / "x.mha").hu.tolist() == [[[-1000, 0, 1], [2, 3, 4]]]


def test_an_unset_intercept_is_zero(tmp_path):
    data = bytearray(nibabel.Nifti1Image(HU.T, np.eye(4)).to_bytes())
    data[112:120] = np.float32([1, np.nan]).tobytes()
    (tmp_path / "x.nii").write_bytes(data)
    np.testing.assert_array_equal(read(tmp_path / "x.nii").hu, HU)


def test_a_data_file_may_be_called_list_something(tmp_path):
    np.testing.assert_array_equal(read(save_with_itk(tmp_path / "listmode 1.mhd")).hu, HU)


@pytest.mark.parametrize("shape", [(8, 8, 8), (2048, 2048, 1000)])
def test_a_header_with_no_voxels_is_refused(tmp_path, shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "x.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    with pytest.raises(TomolensError, match="truncated"):
        read(tmp_path / "x.nii.gz")


@pytest.mark.parametrize("fault", ["two forms", "slight shear"])
def test_a_result_lies_on_its_source_in_itk_and_in_nibabel(tmp_path, fault):
    hu = body_hu((3, 400, 400))
    affine = np.diag([-0.7, -0.7, 2.5, 1])
    image = nibabel.Nifti1Image(hu.T, affine.copy())
    image.set_qform(affine, 1)
    affine[0, 3 if fault == "two forms" else 1] += 9 if fault == "two forms" else 0.0009
    image.set_sform(affine, 2)
    nibabel.save(image, tmp_path / "in.nii")
    scan = read(tmp_path / "in.nii")
    assert any("9 mm apart" in note for note in scan.notes) == (fault == "two forms")
    out = write(scan.with_hu(hu), tmp_path / "out.nii")
    np.testing.assert_allclose(nibabel.load(out).affine, affine, atol=1e-6)
    shown = sitk.ReadImage(out)
    assert shown.GetOrigin() == (0, 0, 0)  # the qform's
    np.testing.assert_array_equal(read_mask(shown > 0, scan).labels, hu > 0)
