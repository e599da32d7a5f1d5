import numpy as np
import pytest

import tomolens as tl
from tests.cohorts import full_dose, noisier, write_pairs
from tomolens.core.arrays import block_means
from tomolens.datasets.cohort import open_cohort
from tomolens.simulate.noise import NoiseModel, projection_noise
from tomolens.tasks.denoise.noise_sources import DenoiseData
from tomolens.tasks.denoise.patches import NoisyPatches
from tomolens.tasks.upscale.pixel_data import SharpPatches, UpscaleData, filter_twice
from tomolens.tasks.upscale.slice_data import SliceData, ThinPatches


def batch(sampler_type, settings, root, size=16):
    sampler = sampler_type(open_cohort(root / "data"), settings, root / "cache")
    return sampler, sampler.batch(np.random.default_rng(0), size)


def test_pairs_come_from_the_cache_on_a_second_use(tmp_path):
    write_pairs(tmp_path / "data", "p1")
    _, first = batch(NoisyPatches, DenoiseData(patch=96, twins=2), tmp_path)
    stamps = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}
    _, again = batch(NoisyPatches, DenoiseData(patch=96, twins=2), tmp_path)
    assert stamps == {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}
    assert np.array_equal(first["input"], again["input"])
    assert (first["input"] - first["target"]).std() == pytest.approx(25, rel=0.1)
    np.testing.assert_allclose(first["input"][1] - first["input"][0], first["lesion"][1], atol=1e-3)


@pytest.mark.parametrize("dose", [0.4, 0.08])
def test_a_simulated_target_keeps_the_same_share_of_noise_at_any_dose(tmp_path, dose):
    rng, water = np.random.default_rng(0), np.zeros((128, 128), np.float32)
    hu = [projection_noise(water, 1.0, NoiseModel(15), rng) for _ in range(6)]
    tl.write(tl.Scan.from_array(hu, (3, 1, 1)), tmp_path / "data" / "p1.nii")
    _, drawn = batch(NoisyPatches, DenoiseData(dose=(dose, dose, dose)), tmp_path, 32)
    assert np.sum(drawn["input"] * drawn["target"]) / np.sum(drawn["input"] ** 2) == pytest.approx(
        0.2, abs=0.04
    )


def test_self_supervision_skips_what_changes_between_slices(tmp_path):
    scan = noisier(tl.Scan.from_array(np.zeros((2, 64, 64)), (3, 1, 1)))
    scan.hu[1, :32] += 300
    tl.write(scan, tmp_path / "data" / "p1_low_dose.nii")
    sampler, drawn = batch(NoisyPatches, DenoiseData(flips=False), tmp_path)
    assert "self-supervised" in sampler.description
    assert not drawn["weight"][:, :, :32].any() and drawn["weight"][:, :, 40:].mean() > 0.9
    assert (drawn["input"] - drawn["target"])[:, :, 40:].std() == pytest.approx(25 * 2**0.5, rel=0.1)


def test_self_supervision_needs_near_neighbours(tmp_path):
    tl.write(full_dose(slice_mm=10.0), tmp_path / "data" / "p1.nii")
    with pytest.raises(tl.TomolensError, match="neighbouring slices"):
        batch(NoisyPatches, DenoiseData(kind="self-supervised"), tmp_path)


def test_upscaling_inputs_are_their_targets_shrunk(tmp_path):
    tl.write(full_dose(slices=24, slice_mm=1.0), tmp_path / "data" / "p1.nii")
    _, pixels = batch(SharpPatches, UpscaleData(varied=0.7), tmp_path)
    np.testing.assert_allclose(pixels["input"], block_means(pixels["target"], 4), atol=1e-2)
    _, slices = batch(ThinPatches, SliceData(overlap=0.5, varied=0.5), tmp_path)
    np.testing.assert_allclose(slices["input"][:, 2], slices["target"].mean(axis=1), atol=1e-2)


def test_the_srcnn_degradation_is_two_2x2_means_and_does_not_shift():
    hu = np.random.default_rng(0).normal(size=(9, 9)).astype(np.float32)
    expected = hu
    for _ in range(2):
        expected = (expected[1:, 1:] + expected[1:, :-1] + expected[:-1, 1:] + expected[:-1, :-1]) / 4
    np.testing.assert_allclose(filter_twice(hu)[1:-1, 1:-1], expected, atol=1e-6)
