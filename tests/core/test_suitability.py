"""Input that a model cannot serve gets a note, or a refusal where its measures would be wrong."""

import nibabel
import numpy as np
import pytest

import tomolens as tl
from tests.dicom_factory import write_series
from tomolens.core.concepts import BONE, LUNG
from tomolens.core.grids import with_slices
from tomolens.core.scan import Derivation
from tomolens.core.suitability import check_input


def trunk_hu():
    """A noisy disc, 70% as wide as the image, whose bone spreads over every density."""
    rng, radius = np.random.default_rng(0), np.hypot(*np.mgrid[-1:1:64j, -1:1:64j])
    hu = np.select([radius < 0.3, radius < 0.7], [rng.uniform(-900, 1700, (4, 64, 64)), 40], -1000)
    return np.rint(hu + rng.normal(0, 10, hu.shape))


def trunk(hu=None, pixel_mm=7.0):
    return tl.Scan.from_array(trunk_hu() if hu is None else hu, (5, pixel_mm, pixel_mm))


def test_an_adults_scan_gets_no_note_though_the_scanner_clips_air():
    assert check_input(trunk(np.maximum(trunk_hu(), -1000)), BONE).notes == ()


@pytest.mark.parametrize(("ends", "refused_in"), [((-160, 240), (LUNG, BONE)), ((-1000, 400), (BONE,))])
def test_values_clipped_to_a_window(ends, refused_in):
    scan = trunk(trunk_hu().clip(*ends))
    for window in (None, LUNG, BONE):
        if window in refused_in:
            with pytest.raises(tl.TomolensError, match=f"clipped .*above {ends[1]} HU"):
                check_input(scan, window)
        else:
            assert f"above {ends[1]} HU" in check_input(scan, window).notes[0]


@pytest.mark.parametrize(
    ("tags", "whom"),
    [
        ({"BodyPartExamined": "HEAD"}, "a head"),
        ({"PatientAge": "003M"}, "a child"),
        ({"PatientBirthDate": "19900615"}, "a child"),
        ({"PatientAge": "000Y"}, None),
        ({"PatientAge": "060Y"}, None),
    ],
)
def test_a_head_or_a_child_by_the_header(tmp_path, tags, whom):
    scan = tl.read(write_series(tmp_path, trunk_hu(), spacing_mm=(5, 7, 7), **tags))
    assert [f"scan of {whom}." in note for note in check_input(scan).notes] == [True] * bool(whom)
    assert check_input(scan, for_model=False).notes == ()


def test_a_small_body_needs_no_header():
    assert "mm across" in check_input(trunk(pixel_mm=3.0)).notes[0]
    assert check_input(trunk(trunk_hu()[:, 16:48, 16:48], pixel_mm=3.0)).notes == ()  # a small field


@pytest.mark.parametrize("out", ["series", "x.nii.gz", "x.nrrd"])
def test_our_own_processing_is_known_after_writing(tmp_path, out):
    scan = tl.read(write_series(tmp_path / "in", trunk_hu(), spacing_mm=(12, 7, 7)))
    thin = scan.derive(scan.hu.repeat(4, 0), Derivation("thin slices", "."), with_slices(scan.geometry, 16))
    result = thin.derive(thin.hu, Derivation("denoised", "."))
    for one in (result, tl.read(tl.write(result, tmp_path / out))):
        assert one.acquired_mm == 12
        denoised, thick = check_input(one).notes
        assert "already denoised" in denoised and "12 mm" in thick


def test_an_identity_affine_is_noted_and_stays_so(tmp_path):
    nibabel.save(nibabel.Nifti1Image(trunk_hu().T, np.eye(4)), tmp_path / "x.nii")
    scan = tl.read(tmp_path / "x.nii")
    for one in (scan, tl.read(tl.write(scan, tmp_path / "y.mha")), tl.read(scan.to_sitk())):
        assert "placeholders" in one.notes[0]
    stated = tl.Scan.from_array(trunk_hu(), (1, 1, 1))
    assert tl.read(tl.write(stated, tmp_path / "z.nii")).notes == ()
