from importlib.util import find_spec

import numpy as np
import pytest
from scipy import ndimage

import tomolens as tl
from tests.cohorts import full_dose, noisier
from tomolens.core.resample import transpose
from tomolens.datasets.cohort import open_cohort
from tomolens.metrics.image import psnr
from tomolens.models.registry import METHODS
from tomolens.models.tiling import run_tiled
from tomolens.simulate.noise import NoiseModel, projection_noise
from tomolens.simulate.phantom import body_phantom, disc
from tomolens.studies.quality.lesions import contrast_kept
from tomolens.tasks.denoise import Denoise

READY = [name for name, m in METHODS.items() if m.task == "denoise" and (m.function or m.shipped_folder)]


@pytest.fixture(scope="module")
def phantom():
    truth = body_phantom(1)
    return truth, tl.simulate_dose(truth)


@pytest.mark.parametrize("name", READY)
def test_every_ready_method_removes_noise(name, phantom):
    if name == "bm3d" and not find_spec("bm3d"):
        pytest.skip("needs the bm3d extra")
    truth, low = (tl.Scan.from_array(scan.hu[:, 170:266, 90:186], (3, 0.7, 0.7)) for scan in phantom)
    assert psnr(truth.hu[0], tl.denoise(low, name).hu[0]) > psnr(truth.hu[0], low.hu[0]) + 1.5


def test_strength_blends_and_zero_is_exact():
    scan = full_dose().with_hu(full_dose().hu + 0.123)
    assert np.array_equal(tl.denoise(scan, strength=0).hu, scan.hu)
    halfway = (tl.denoise(scan, strength=1).hu + scan.hu) / 2
    np.testing.assert_allclose(tl.denoise(scan, strength=0.5).hu, halfway, atol=1e-3)
    with pytest.raises(tl.TomolensError, match="between 0 and 1"):
        tl.denoise(scan, strength=50)


@pytest.mark.parametrize(
    ("model", "like_dose"), [("denoise", None), ("denoise", 2), ("denoise", 8), ("tv", 4)]
)
def test_like_dose_leaves_the_noise_of_that_dose(model, like_dose):
    water = 1050 * disc((192, 192), (96, 96), 130, 0.7) - 1000
    noise = projection_noise(water, 0.7, NoiseModel(35), np.random.default_rng(1))
    scan = tl.Scan.from_array(water + noise, (3, 0.7, 0.7))
    left = Denoise(model, like_dose=like_dose)(scan).hu[0] - water
    ratio = left[48:144, 48:144].std() / noise[48:144, 48:144].std()
    assert ratio == pytest.approx((like_dose or 4) ** -0.5, rel=0.08)


def test_the_default_keeps_more_of_a_small_lesion_than_a_blend_with_as_much_noise():
    scan = tl.Scan.from_array(
        ndimage.gaussian_filter(np.random.default_rng(0).normal(50, 50, (256, 256)), 0.6), (3, 0.7, 0.7)
    )
    default, blend = Denoise(), Denoise(strength=0.62)
    assert default(scan).hu.std() == pytest.approx(blend(scan).hu.std(), rel=0.02)
    assert contrast_kept(default, scan, 3, -40) > contrast_kept(blend, scan, 3, -40) + 0.03


def test_like_dose_is_exact_at_one_and_says_when_it_is_out_of_reach():
    scan = noisier(full_dose())
    assert np.array_equal(Denoise(like_dose=1)(scan).hu, scan.hu)
    assert "times the dose, not 16" in Denoise(like_dose=16)(scan).notes[-1]
    with pytest.raises(tl.TomolensError, match="not both"):
        Denoise(strength=1, like_dose=4)
    with pytest.raises(tl.TomolensError, match="between 1 and 16"):
        Denoise(like_dose=0.25)


def test_padding_stays_and_its_value_changes_nothing():
    results = []
    for value in (-2048, -3024):
        hu = noisier(full_dose()).hu
        hu[:, :, :20] = value
        results.append(tl.denoise(full_dose().with_hu(hu)).hu)
        assert (results[-1][:, :, :20] == value).all()
    assert np.array_equal(results[0][:, :, 20:], results[1][:, :, 20:])


@pytest.mark.parametrize("level_hu", [-800, 40, 1200, 8000])
def test_the_mean_stays_and_the_noise_falls_at_any_level(level_hu):
    hu = np.full((64, 96), -1000.0)
    hu[:, 16:] = level_hu
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 50, hu.shape), 0.5)
    error = (tl.denoise(tl.Scan.from_array(hu + noise, (3, 0.7, 0.7))).hu[0] - hu)[:, 32:]
    assert abs(error.mean() - noise[:, 32:].mean()) < 1 and error.std() < 0.75 * noise.std()


def test_a_clean_image_is_left_alone(phantom):
    assert psnr(phantom[0].hu[0], tl.denoise(phantom[0]).hu[0]) > 48


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 5, 7), (1, 38, 23)])
def test_any_size_works(shape):
    hu = np.random.default_rng(0).normal(40, 30, shape)
    assert tl.denoise(tl.Scan.from_array(hu, (3, 1, 1))).hu.shape == shape


def test_a_files_axis_order_does_not_change_the_result():
    scan = noisier(full_dose())
    sideways = tl.denoise(transpose(scan, (2, 1, 0)))
    assert np.array_equal(sideways.hu.transpose(), tl.denoise(scan).hu)


def test_tiled_and_untiled_agree(phantom):
    model, planes = tl.load_model("denoise"), phantom[1].hu[:, 100:400]
    steps = model.preprocessing
    tiled = run_tiled(model.function, planes, steps.multiple, steps.halo, tile=200)
    np.testing.assert_allclose(tiled, model.run(planes), atol=0.01)


def test_values_that_are_not_hu_are_refused():
    with pytest.raises(tl.TomolensError, match="not Hounsfield"):
        tl.denoise(full_dose().with_hu(full_dose().hu / 4000))


@pytest.mark.parametrize(("strength", "setting"), [(None, "like-dose 4"), (1, "strength 1")])
def test_the_shipped_model_still_earns_the_scores_on_its_card(shared, strength, setting):
    cohort = open_cohort(shared / "low-dose" / "test" / "L506_3mm_B30")
    score = np.mean(
        [psnr(series.full.hu[0], tl.denoise(series.low, strength=strength).hu[0]) for series in cohort]
    )
    stated = next(
        s.value for s in tl.load_model("denoise").card.scores if s.name == f"PSNR, L506 3 mm ({setting})"
    )
    assert score == pytest.approx(stated, abs=0.01)
