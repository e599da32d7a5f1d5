import numpy as np
import pytest

from tests.dicom_factory import body_hu
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu, why_not_hu

HU = body_hu((4, 32, 32))
NOISE = np.random.default_rng(0).normal(size=HU.shape)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ((HU + 1024) / 4096, "normalised"),
        ((HU - HU.mean()) / HU.std() + NOISE / 3, "standardised"),
        (((HU + 160) / 400 * 255).clip(0, 255).round(), "8-bit"),
        ((HU > 0) * 3, "mask"),
        (HU + 1024, "not been subtracted"),
        (np.where(np.arange(32) < 3, -2000, HU + 1024), "not been subtracted"),
        (HU - 1024, "twice"),
        (HU + 32768, "denser"),
    ],
)
def test_other_scales_are_refused_with_their_cause(values, cause):
    with pytest.raises(TomolensError, match=cause):
        require_hu(Scan.from_array(values, (2, 0.7, 0.7)))


@pytest.mark.parametrize(
    "values",
    [
        HU,
        np.where(np.arange(32) < 12, -2048, HU),
        (50 + 12 * NOISE).round(),
        (15 * NOISE).round(),
        1000 + 60 * NOISE,
        np.where(HU > 0, 1000, 45) + 10 * NOISE,
        400 + 300 * np.abs(NOISE),
        -1000 + 5 * NOISE,
    ],
    ids=["body", "padded", "liver", "water", "cortex", "bone in muscle", "marrow", "air"],
)
def test_real_ct_and_small_crops_pass(values):
    assert why_not_hu(Scan.from_array(values, (2, 0.7, 0.7))) is None


@pytest.mark.parametrize("peak", [12, 500, 2500], ids=["PET", "MR", "bright MR"])
def test_other_modalities_in_an_image_file_are_refused(peak):
    magnitude = np.abs(np.where(HU > 0, peak * (1 + NOISE / 10), peak * NOISE / 50))
    assert "MR" in why_not_hu(Scan.from_array(magnitude, (5, 8, 8)))
    assert why_not_hu(Scan.from_array(50 + 5 * NOISE, (5, 8, 8))) is None
