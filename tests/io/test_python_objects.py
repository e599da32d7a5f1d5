"""A scan among other Python objects: nibabel's and SimpleITK's images, arrays, pickles and notebooks."""

import io
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import tomolens as tl
from tests.dicom_factory import write_series
from tests.io.test_images import AXIS_ORDERS, HU, marker_mm
from tomolens.io.reading import open_scan

MARKER = (7, 2, 1)  # as (i, j, k)
RAS_TO_LPS = np.array([-1, -1, 1])


def in_itk_mm(image):
    index = np.unravel_index(sitk.GetArrayFromImage(image).argmax(), image.GetSize()[::-1])
    return image.TransformIndexToPhysicalPoint([int(i) for i in index[::-1]])


def in_nibabel_mm(image):
    index = np.unravel_index(image.get_fdata().argmax(), image.shape)
    return nibabel.affines.apply_affine(image.affine, index) * RAS_TO_LPS


def test_a_marker_crosses_each_bridge_in_all_48_axis_orders():
    for direction in AXIS_ORDERS:
        from_itk = sitk.GetImageFromArray(HU)
        from_itk.SetDirection(direction.ravel().tolist())
        from_itk.SetSpacing((0.7, 0.8, 2.0))
        from_itk.SetOrigin((5, -30, 100))
        affine = nibabel.affines.from_matvec(direction * (0.7, 0.8, 2.0), (5, -30, 100))
        from_nibabel = nibabel.Nifti1Image(HU.T, affine)
        for image, expected in ((from_itk, in_itk_mm(from_itk)), (from_nibabel, in_nibabel_mm(from_nibabel))):
            scan = tl.read(image)
            found = [marker_mm(scan), in_itk_mm(scan.to_sitk()), in_nibabel_mm(scan.to_nibabel())]
            np.testing.assert_allclose(found, [expected] * 3, atol=1e-4)
        stated = tl.Geometry.from_affine(HU.T.shape, affine, space="RAS")
        np.testing.assert_allclose(stated.to_patient(MARKER), in_nibabel_mm(from_nibabel))


@pytest.mark.parametrize("depths", [(0, 2, 4, 6, 8), (0, 2, 6, 8, 10)])
def test_tilted_and_uneven_scans_cross_too(tmp_path, depths):
    settings = {"orientation": (1, 0, 0, 0, 0.96, -0.28), "positions_mm": [(0, 0, z) for z in depths]}
    scan = tl.read(write_series(tmp_path, HU, **settings))
    found = [in_itk_mm(scan.to_sitk()), in_nibabel_mm(scan.to_nibabel())]
    np.testing.assert_allclose(found, [marker_mm(scan)] * 2, atol=1e-4)


def test_no_bridge_shares_its_values():
    image = nibabel.Nifti1Image(HU.T.copy(order="F"), np.diag([1, 1, 2, 1]))
    scan = tl.read(image)
    assert not np.shares_memory(scan.hu, image.dataobj)
    assert not np.shares_memory(scan.hu, scan.to_nibabel().dataobj)


def test_what_is_no_single_image_is_refused():
    for wrong, cause in ((HU, "from_array"), (nibabel.Nifti1Image(np.ones((4, 4, 4, 2)), None), "2 volumes")):
        with pytest.raises(tl.TomolensError, match=cause):
            tl.read(wrong)


def test_a_nifti_affine_is_not_quietly_taken_for_lps():
    with pytest.raises(tl.TomolensError, match="swap left and right"):
        tl.Geometry.from_affine((64, 64, 20), np.diag([-0.7, 0.7, 2.5, 1]))
    with pytest.warns(UserWarning, match="swap left and right"):
        tl.Geometry.from_affine((64, 64, 20), np.diag([0.7, 0.7, 2.5, 1]))
    grid = tl.Geometry.axial((20, 64, 64), (2.5, 0.7, 0.7))
    assert tl.Geometry.from_affine(grid.shape, grid.affine).matches(grid)


def test_a_scan_is_a_float32_array():
    grid = tl.Geometry.axial(HU.shape, (2, 1, 1))
    for voxels in (HU.astype(np.int16), lambda index: HU[index].astype(float)):
        scan = tl.Scan(grid, voxels)
        assert scan.slice(0).dtype == np.asarray(scan).dtype == np.float32
        assert scan.shape == HU.shape
        np.testing.assert_array_equal(scan, HU)
        assert not np.shares_memory(np.array(scan), scan.hu)


def test_a_notebook_shows_the_patients_left_on_the_right():
    values = np.full((9, 9, 9), -1000.0)
    values[7:] = 500  # the first axis runs to the patient's right, in RAS
    picture = Image.open(io.BytesIO(tl.read(nibabel.Nifti1Image(values, np.eye(4)))._repr_png_()))
    assert [picture.getpixel((x, 100)) for x in (30, 290)] == [255, 0]


@pytest.fixture(params=["", "x.nii", "x.mha"])
def zipped(request, tmp_path):
    """An uncompressed zip of a series or an image file, with slices longer than zipfile reads ahead."""
    hu = np.tile(HU, (1, 12, 12))
    hu[3, 90, 90] = 1234
    folder = write_series(tmp_path / "in", hu, intercept=0)
    if request.param:
        folder = tl.write(tl.read(folder), tmp_path / "image" / request.param).parent
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, file.name)
    return tmp_path / "a.zip"


def test_a_scan_from_a_zip_pickles_and_leaves_the_zip_closed(zipped, tmp_path):
    scan = tl.read(zipped)
    for one in (scan, open_scan(zipped)):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(one)), scan)
    tl.write(pickle.loads(pickle.dumps(scan)), tmp_path / "out")
    assert zipped.resolve() not in [link.resolve() for link in Path("/proc/self/fd").glob("*")]
    shutil.move(zipped, tmp_path / "moved.zip")


def test_a_changed_bit_in_a_zip_is_noticed(zipped):
    marker = np.int16(1234).tobytes()
    before, _, after = zipped.read_bytes().rpartition(marker)
    zipped.write_bytes(before + np.int16(1235).tobytes() + after)
    with pytest.raises(tl.TomolensError, match="CRC"):
        tl.read(zipped)


def test_reading_dicom_leaves_pydicoms_warnings_on(tmp_path):
    code = "import sys, pydicom, tomolens; tomolens.read(sys.argv[1]); pydicom.Dataset().StudyDate = 'soon'"
    done = subprocess.run(
        [sys.executable, "-c", code, write_series(tmp_path)], capture_output=True, check=True
    )
    assert b"UserWarning" in done.stderr
