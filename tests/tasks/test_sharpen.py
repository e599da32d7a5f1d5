import numpy as np
import pytest
from scipy import ndimage
from scipy.special import ndtr

import tomolens as tl
from tests.cohorts import TINY, full_dose, run
from tomolens.simulate.noise import NoiseModel, gaussian_kernel, projection_noise

SPACING_MM = (3, 0.7, 0.7)
RADIUS = np.hypot(*(np.indices((96, 96)) - 47.3))


def disc(blur, noise_blur, contrast_hu=600):
    hu = (40 + contrast_hu * ndtr((16 - RADIUS) / blur)).astype(np.float32)
    noise = NoiseModel(12, gaussian_kernel(noise_blur))
    return tl.Scan.from_array(hu + projection_noise(hu, 0.7, noise, np.random.default_rng(0)), SPACING_MM)


def error_hu(scan, blur):
    return np.abs(scan.hu[0] - 40 - 600 * ndtr((16 - RADIUS) / blur))[np.abs(RADIUS - 16) < 2].mean()


def test_a_soft_edge_gets_sharper_with_the_same_noise_and_means():
    soft = disc(0.75, 0.7)
    sharp = tl.sharpen(soft)
    assert sharp.geometry.matches(soft.geometry)
    assert error_hu(sharp, 0.4) < 0.6 * error_hu(soft, 0.4)
    assert sharp.hu[0][RADIUS > 24].std() == pytest.approx(soft.hu[0][RADIUS > 24].std(), rel=0.01)
    for flat in (RADIUS < 8, RADIUS > 24):
        assert sharp.hu[0][flat].mean() == pytest.approx(soft.hu[0][flat].mean(), abs=1)
    rim = (RADIUS > 13.5) & (RADIUS < 14.8)
    assert sharp.hu[0][rim].mean() - 640 < 0.04 * 600


def test_a_sharp_scan_is_left_nearly_alone():
    sharp = disc(0.3, 0.1)
    assert np.abs(tl.sharpen(sharp).hu - sharp.hu).mean() < 1


def test_strength_blends_and_padding_stays():
    hu = disc(0.75, 0.7).hu
    hu[:, :, :10] = -2048
    scan = tl.Scan.from_array(hu, SPACING_MM)
    whole = tl.sharpen(scan).hu
    assert np.array_equal(tl.sharpen(scan, strength=0).hu, hu) and (whole[:, :, :10] == -2048).all()
    np.testing.assert_allclose(tl.sharpen(scan, strength=0.5).hu, (whole + hu) / 2, atol=1e-3)
    with pytest.raises(tl.TomolensError, match="between 0 and 1"):
        tl.sharpen(scan, strength=2)


def test_upscale_can_sharpen_first(tmp_path):
    scan = disc(0.75, 0.7)
    assert (
        run("upscale", tl.write(scan, tmp_path / "in.nii"), tmp_path / "out.nii", "--sharpen").returncode == 0
    )
    np.testing.assert_allclose(tl.read(tmp_path / "out.nii").hu, tl.upscale(tl.sharpen(scan)).hu, atol=1)


def test_srcnn_serves_both_commands():
    scan = full_dose(slices=1)
    assert tl.sharpen(scan, "srcnn").hu.shape == (1, 64, 64)
    assert tl.upscale(scan, model="srcnn").hu.shape == (1, 128, 128)


def test_it_learns_from_two_kernels_of_one_acquisition(tmp_path):
    sharp = full_dose(slices=2, size=128)
    soft = tl.Scan(sharp.geometry, ndimage.gaussian_filter(sharp.hu, (0, 0.9, 0.9)))
    for name, scan in (("soft", soft), ("sharp", sharp)):
        tl.write(scan, tmp_path / "data" / "p1" / f"{name}.nii")
    model = tl.train(
        "sharpen", tmp_path / "data", tmp_path / "run", settings=TINY | {"steps": 60, "rate": 0.02}
    )
    assert "1 real pair" in model.card.training
    before, after = (np.mean(np.square(one.hu - sharp.hu)) for one in (soft, tl.sharpen(soft, model)))
    assert after < 0.8 * before
