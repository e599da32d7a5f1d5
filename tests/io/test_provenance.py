"""What is known about a scan is still known after it has been written and read again."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from tests.dicom_factory import body_hu, ct_slices, multi_frame, save, write_series
from tomolens.core.scan import Derivation, Scan
from tomolens.core.units import why_not_hu
from tomolens.io.masks import read_mask
from tomolens.io.reading import read, survey
from tomolens.io.writing import write

HU = body_hu((3, 16, 20))
SUFFIXES = (".nii.gz", ".nrrd", ".mha")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_image_file_says_how_it_was_processed(tmp_path, suffix):
    scan = Scan.from_array(HU, (2, 1, 1))
    for name, label in (("a", "denoised"), ("b", "upscaled"), ("c", "é\n" * 99)):
        scan = read(write(scan.derive(HU, Derivation(label, "")), tmp_path / f"{name}{suffix}"))
    assert survey(tmp_path / f"b{suffix}").scans[0].description == "denoised upscaled"
    assert sitk.ReadImage(tmp_path / f"c{suffix}").GetSize() == HU.shape[::-1]
    assert (scan.notes, why_not_hu(scan)) == ((), None)


@pytest.mark.parametrize("suffix", ["", *SUFFIXES])
def test_converting_does_not_make_other_units_into_hu(tmp_path, suffix):
    scan = read(save([multi_frame(ct_slices(HU), rescale_type="US")], tmp_path / "in"))
    assert "header says so" in why_not_hu(read(write(scan, tmp_path / f"out{suffix}")))


def test_a_nifti_with_no_orientation_gains_none_and_takes_itk_masks(tmp_path):
    image = nibabel.Nifti1Image(HU.T, None)
    image.header.set_zooms((0.7, 0.8, 2))
    nibabel.save(image, tmp_path / "x.nii")
    scan = read(tmp_path / "x.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "x.nii") > 50, tmp_path / "mask.nrrd")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.nrrd", scan).labels, HU > 50)
    for suffix in SUFFIXES:
        again = read(write(scan, tmp_path / f"out{suffix}"))
        assert "no orientation" in again.notes[0]
        assert again.geometry.matches(scan.geometry)
    np.testing.assert_allclose(*(nibabel.load(tmp_path / name).affine for name in ("x.nii", "out.nii.gz")))


def test_lossy_compression_is_noted_after_decompression(tmp_path):
    scan = read(write_series(tmp_path / "in", HU, LossyImageCompression="01"))
    assert "lossy" in read(write(scan, tmp_path / "out")).notes[0]
