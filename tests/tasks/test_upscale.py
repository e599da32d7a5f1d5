from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tomolens as tl
from tests.cohorts import full_dose
from tests.dicom_factory import write_series
from tomolens.core.arrays import block_means
from tomolens.core.grids import section, slice_edges_mm
from tomolens.core.resample import transpose
from tomolens.datasets.cohort import open_cohort
from tomolens.metrics.image import psnr
from tomolens.models.registry import METHODS
from tomolens.tasks.upscale.pixel_data import UpscaleData, upscaling_case
from tomolens.tasks.upscale.slice_interpolation import resampling_weights

READY = [name for name, m in METHODS.items() if m.task == "upscale" and (m.function or m.shipped_folder)]


def thicken(thin, thick):
    """`thin` averaged over the slices of `thick`, by way of its running sum."""
    sums = np.concatenate([np.zeros_like(thin.hu[:1]), np.cumsum(thin.hu, axis=0, dtype=float)])
    edges = slice_edges_mm(thick.geometry)
    at = (edges - edges[0]) / (edges[-1] - edges[0]) * len(thin)
    below = np.minimum(at.astype(int), len(thin) - 1)
    integral = sums[below] + (at - below)[:, None, None] * thin.hu[below]
    return np.diff(integral, axis=0) / np.diff(at)[:, None, None]


@pytest.mark.parametrize("scale", [2, 4])
def test_shrinking_the_output_returns_the_input_and_its_padding(scale):
    scan = full_dose(size=61)
    scan.hu[:, :6] = -3024
    result = tl.upscale(scan, scale)
    assert (result.hu[:, : 6 * scale] == -3024).all()
    np.testing.assert_allclose(block_means(result.hu, scale), scan.hu, atol=0.01)


@pytest.mark.parametrize("slice_mm", [0.6, 1.0, 1.25, 2.0, 3.0, 4.4])
def test_thin_slices_average_to_the_thick_ones_at_any_ratio(slice_mm):
    scan = full_dose(slices=8, slice_mm=5.0)
    thin = tl.upscale(scan, slice_mm=slice_mm)
    assert len(thin) == round(40 / slice_mm) and thin.geometry.size == scan.geometry.size
    assert np.abs(thicken(thin, scan) - scan.hu).mean() < 0.5


@given(st.integers(3, 12), st.floats(1.5, 8))
def test_resampling_keeps_a_constant_and_follows_a_ramp(old, ratio):
    count = round(old * ratio)
    weights = resampling_weights(np.arange(old + 1.0), count)
    np.testing.assert_allclose(weights @ np.ones(4 * old), 1)
    ramp = weights @ ((np.arange(4 * old) + 0.5) / 4)
    np.testing.assert_allclose(ramp, (np.arange(count) + 0.5) * old / count, atol=0.2)


def test_a_hole_is_never_filled():
    whole = full_dose(slices=16, slice_mm=5.0)
    kept = [0, 1, 2, 3, 12, 13, 14, 15]
    thin = tl.upscale(tl.Scan(section(whole.geometry, kept), whole.hu[kept]), slice_mm=2.5)
    assert len(thin) == 16 and thin.geometry.gaps_mm.max() == pytest.approx(42.5)
    assert any("holes" in note for note in thin.notes)


def test_both_directions_reach_dicom_with_their_geometry(tmp_path):
    scan = tl.read(write_series(tmp_path / "in", full_dose().hu, spacing_mm=(5, 0.8, 0.8)))
    result = tl.upscale(scan, 2, 2.5)
    back = tl.read(tl.write(result, tmp_path / "out"))
    assert back.geometry.matches(result.geometry) and back.geometry.thickness_mm == 2.5
    np.testing.assert_allclose(back.geometry.spacing_mm, (2.5, 0.4, 0.4))
    np.testing.assert_allclose(back.hu, result.hu, atol=0.51)


def test_a_sagittally_stored_file_is_thinned_along_its_thick_axis():
    scan = replace(full_dose(), geometry=replace(full_dose().geometry, thickness_mm=None))
    assert tl.upscale(transpose(scan, (2, 1, 0)), slice_mm=1.5).hu.shape == (64, 64, 6)


@pytest.mark.parametrize("name", READY)
def test_every_ready_method_enlarges(name):
    sharp = full_dose(slices=1, size=256)
    low = tl.Scan.from_array(block_means(sharp.hu, 4), (3, 5.6, 5.6))
    assert np.abs(tl.upscale(low, 4, model=name).hu - sharp.hu).mean() < 30
    assert tl.upscale(low, model=name).hu.shape == (1, 128, 128)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scale": 3}, "2 or 4"),
        ({"slice_mm": 3}, "less than that"),
        ({"slice_mm": 1e-9}, "at least"),
        ({"slice_mm": 1, "model": "bicubic"}, "needs `scale`"),
        ({"model": "tv"}, "no upscaler"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        tl.upscale(full_dose(), **settings)


def test_the_shipped_model_still_earns_the_gain_on_its_card(shared):
    gains = []
    for series in open_cohort(shared / "low-dose" / "test" / "L506_3mm_B30"):
        case = upscaling_case(series, UpscaleData())
        ours, cubic = (tl.upscale(case.input, 4, model=name).hu[0] for name in (None, "bicubic"))
        gains.append(psnr(case.reference.hu[0], ours) - psnr(case.reference.hu[0], cubic))
    stated = next(s.value for s in tl.load_model("upscale").card.scores if s.name == "Gain over bicubic")
    assert np.mean(gains) == pytest.approx(stated, abs=0.01)
