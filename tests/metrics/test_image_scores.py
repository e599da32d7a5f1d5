import math

import numpy as np
import pytest
from scipy import ndimage
from skimage import metrics

from tomolens.core.errors import TomolensError
from tomolens.metrics.conventions import CONVENTIONS, choose_convention
from tomolens.metrics.fsim import fsim
from tomolens.metrics.image import psnr, rmse_hu, ssim

MEASURES = (psnr, ssim, rmse_hu, fsim)


def pair(shape=(130, 61)):
    rng = np.random.default_rng(0)
    reference = 40 + 1200 * ndimage.gaussian_filter(rng.normal(size=shape), 2)
    return reference.astype(np.float32), (reference + rng.normal(0, 25, shape)).astype(np.float32)


def test_the_window_alone_changes_psnr():
    flat = np.zeros((16, 16))
    assert psnr(flat, flat + 4) == pytest.approx(40)
    assert psnr(flat, flat + 20, CONVENTIONS["wide"]) == pytest.approx(40)
    assert rmse_hu(flat, flat + 900) == 240


def test_srcnn_takes_its_peak_from_the_output():
    flat = np.full((16, 16), -34.0)
    assert psnr(flat, flat + 10, CONVENTIONS["srcnn"]) == pytest.approx(40)
    assert -100 < psnr(flat, flat - 990, CONVENTIONS["srcnn"]) < 0


def test_a_users_window_gives_wangs_ssim():
    x, y = (np.clip(image.astype(float), -100, 300) + 100 for image in pair())
    expected = metrics.structural_similarity(
        x, y, data_range=400, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(*pair(), choose_convention(window_hu=(-100, 300))) == pytest.approx(expected, abs=1e-5)


def test_red_cnn_ssim_is_on_hu_with_zeros_beyond_the_border():
    x, y = (np.pad(np.clip(image.astype(float), -160, 240), 5) for image in pair())
    expected = metrics.structural_similarity(
        x, y, data_range=400, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(*pair()) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("suffix", "level", "width"), [("", 50, 400), ("-chest", -600, 1500), ("-head", 40, 80)]
)
def test_ldct_benchmark_is_scikit_image_on_a_dicom_window(suffix, level, width):
    convention = CONVENTIONS[f"ldct-benchmark{suffix}"]
    a, b = pair()
    x, y = (np.clip((image.astype(float) - (level - 0.5)) / (width - 1) + 0.5, 0, 1) for image in (a, b))
    assert psnr(a, b, convention) == pytest.approx(metrics.peak_signal_noise_ratio(x, y, data_range=1))
    assert ssim(a, b, convention) == pytest.approx(
        metrics.structural_similarity(x, y, data_range=1), abs=1e-5
    )
    assert rmse_hu(a, b, convention) == pytest.approx(math.sqrt(metrics.mean_squared_error(a, b)))


@pytest.mark.parametrize("shape", [(48, 61), (387, 400)])
def test_fsim_agrees_with_piq(shape):
    piq, torch = pytest.importorskip("piq"), pytest.importorskip("torch")
    x, y = (torch.from_numpy(np.clip(image, -160, 240) + 160)[None, None] for image in pair(shape))
    expected = piq.fsim(x, y, data_range=400, chromatic=False).item()
    assert fsim(*pair(shape)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("image", [pair()[0], np.full((20, 20), -1000)])
def test_equal_slices_score_perfectly(image):
    assert [measure(image, image) for measure in MEASURES] == [math.inf, 1, 0, 1]


@pytest.mark.parametrize("convention", CONVENTIONS.values(), ids=list(CONVENTIONS))
def test_padding_scores_as_air_whatever_its_marker(convention):
    def scores(*fills):
        images = pair()
        for image, fill in zip(images, fills, strict=True):
            image[:9] = fill
        return [measure(*images, convention) for measure in MEASURES]

    assert scores(-3024, -1024) == scores(-1024, -2048) == scores(-2048, 0) == scores(-1000, -1000)


def test_an_output_of_padding_is_not_excused():
    assert psnr(pair()[0], np.full((130, 61), -2048)) < 10


def test_refusals_name_the_cause():
    with pytest.raises(TomolensError, match="one size"):
        psnr(np.zeros((8, 8)), np.zeros((8, 9)))
    with pytest.raises(TomolensError, match="11x11"):
        ssim(np.zeros((8, 8)), np.zeros((8, 8)), CONVENTIONS["wide"])
    with pytest.raises(TomolensError, match="lowest and highest"):
        choose_convention(window_hu=(400, 40))
    with pytest.raises(TomolensError, match="Choose from red-cnn"):
        choose_convention("lung")
    with pytest.raises(TomolensError, match="not both"):
        choose_convention("wide", (0, 80))
