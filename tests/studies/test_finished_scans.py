import numpy as np
import pytest
from scipy import ndimage

from tomolens.core.arrays import block_means
from tomolens.core.errors import TomolensError
from tomolens.core.resample import transpose
from tomolens.core.scan import Scan
from tomolens.simulate.phantom import body_phantom
from tomolens.studies.comparison import REFERENCE
from tomolens.studies.comparison.finished import compare_scans


def ramp(shape, spacing_mm, origin_mm):
    """Linear in the patient's coordinates, so that any right averaging gives the same values."""
    scan = Scan.from_array(np.zeros(shape), spacing_mm, origin_mm)
    return scan.with_hu(scan.geometry.to_patient(np.moveaxis(np.indices(shape), 0, -1)) @ (1, -1.5, 4))


@pytest.mark.parametrize("seed", range(4))
def test_scans_of_other_thickness_and_pixels_are_compared_where_they_overlap(seed):
    rng = np.random.default_rng(seed)
    thin = ramp((14, 60, 64), (1, 0.5, 0.5), rng.uniform(0, 2, 3))
    thick = ramp((6, 40, 44), (3, 0.9, 0.9), rng.uniform(-4, -2, 3))
    for reference, other in ((thin, thick), (thick, transpose(thin, (0, 2, 1)))):
        result = compare_scans(reference, {"other": other})
        assert result.mean("other", "rmse_hu") < 0.5
        assert "slices of 3 mm" in result.conclusion()[-1] and "pixels of 0.9 mm" in result.conclusion()[-1]


def test_a_thick_coarse_copy_equals_its_source_on_the_coarser_grid():
    hu = np.random.default_rng(0).normal(40, 30, (6, 64, 64))
    thick = Scan.from_array(block_means(hu.reshape(2, 3, 64, 64).mean(axis=1), 2), (3, 1, 1), (0.25, 0.25, 1))
    assert compare_scans(Scan.from_array(hu, (1, 0.5, 0.5)), {"thick": thick}).mean("thick", "rmse_hu") < 1e-3


def test_scans_that_are_shifted_or_apart_are_refused():
    scan = ramp((4, 32, 32), (2, 1, 1), (0, 0, 0))
    for other in (ramp((4, 32, 32), (2, 1, 1), (0.5, 0, 0)), ramp((4, 32, 32), (3, 1, 1), (0, 0, 50))):
        with pytest.raises(TomolensError, match="do not line up"):
            compare_scans(scan, {"other": other})


def test_the_waxiest_image_wins_on_psnr_and_the_conclusion_says_so():
    truth = body_phantom(1)
    first, second = np.random.default_rng(0).normal(0, 15, (2, *truth.hu.shape))
    waxy = truth.with_hu(truth.hu + ndimage.gaussian_filter(second, 1))
    result = compare_scans(
        truth.with_hu(truth.hu + first), {"waxy": waxy, "real": truth.with_hu(truth.hu + second)}
    )
    assert [result.mean(name, "noise_hu") for name in (REFERENCE, "real")] == pytest.approx([15, 15], rel=0.1)
    highest, texture, nearest = result.conclusion()
    assert highest.startswith("waxy has the highest") and "looks waxy" in texture and "of real" in nearest
    zoomed = result.closeups[0][1].zoom.of(truth.hu[0])
    assert zoomed.max() < 300 and np.mean(zoomed > 0) > 0.95
