"""The shipped outliner on balls whose size and density are known, drawn without the project's simulators."""

import numpy as np
import pytest
from scipy import ndimage

import tomolens as tl
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.models.card import Preprocessing
from tomolens.tasks.nodules import Nodules
from tomolens.tasks.nodules.uncertainty import Conditions, fit_uncertainty, relative_uncertainty

LUNG_HU, PIXEL_MM, CENTRE_MM = -850, 0.7, (0.2, -0.3, 0.4)


def lung_with(*balls, slice_mm=1.25, centre_mm=CENTRE_MM, wall_mm=None, vessel=False, seed=0):
    """`balls` are (diameter, HU), the outermost first. A wall begins `wall_mm` to the left of the middle."""
    voxel_mm, fine = np.array([slice_mm, PIXEL_MM, PIXEL_MM]), 4 if balls[0][0] < 16 else 1
    shape = 2 * np.ceil((12 + 0.9 * balls[0][0]) / voxel_mm).astype(int)
    z, y, x = np.ix_(
        *(
            (np.arange(n * fine) + 0.5 - n * fine / 2) * mm / fine
            for n, mm in zip(shape, voxel_mm, strict=True)
        )
    )
    distances = np.sqrt((x - centre_mm[0]) ** 2 + (y - centre_mm[1]) ** 2 + (z - centre_mm[2]) ** 2)
    hu = np.full(distances.shape, LUNG_HU, np.float32)
    if vessel:
        hu[np.broadcast_to(np.hypot(x - balls[0][0] / 2, z - y / 3) < 1.2, hu.shape)] = 40
    if wall_mm is not None:
        hu[:, :, x.ravel() > wall_mm] = 20
    for diameter_mm, value_hu in balls:
        hu[distances < diameter_mm / 2] = value_hu
    hu = hu.reshape(np.column_stack([shape, [fine] * 3]).ravel()).mean((1, 3, 5))
    noise = np.random.default_rng(seed).normal(0, 35, hu.shape)
    return tl.Scan.from_array(
        ndimage.gaussian_filter(hu + noise, (0.2, 0.6, 0.6)), voxel_mm, ((1 - shape) / 2 * voxel_mm)[::-1]
    )


def measure(scan, **options):
    proposal = Nodules(**options).outline(scan, (0, 0, 0))
    return proposal, proposal.measures


def ball_mm3(diameter_mm):
    return np.pi / 6 * diameter_mm**3


@pytest.mark.parametrize("slice_mm", [1.25, 2.5])
@pytest.mark.parametrize("diameter_mm", [5, 8, 15, 50])
def test_a_ball_has_its_true_size_and_density(diameter_mm, slice_mm):
    scan = lung_with((diameter_mm, 30), slice_mm=slice_mm)
    proposal, found = measure(scan)
    assert found["volume_mm3"] == pytest.approx(ball_mm3(diameter_mm), rel=0.1)
    assert found["mean_diameter_mm"] == pytest.approx(diameter_mm, rel=0.03, abs=0.5)
    assert found["mean_hu"] == pytest.approx(30, abs=30 if diameter_mm > 2 * slice_mm else 150)
    assert (proposal.type, found["solid_diameter_mm"]) == ("solid", found["mean_diameter_mm"])
    voxel_mm3 = np.prod(scan.geometry.spacing_mm)
    assert proposal.region.size * voxel_mm3 == pytest.approx(found["volume_mm3"], abs=voxel_mm3)


@pytest.mark.parametrize("neighbour", [{"vessel": True}, {"wall_mm": 4.0}])
def test_what_it_touches_is_left_out_and_makes_it_less_sure(neighbour):
    free, touching = (measure(lung_with((8, 30), **options))[1] for options in ({}, neighbour))
    assert touching["volume_mm3"] == pytest.approx(ball_mm3(8), rel=0.12)
    assert touching["volume_uncertainty_mm3"] > free["volume_uncertainty_mm3"] > 0


def test_a_shift_and_new_noise_hardly_change_a_volume():
    rng = np.random.default_rng(0)
    scans = (lung_with((6, 30), centre_mm=rng.uniform(-0.6, 0.6, 3), seed=seed) for seed in range(4))
    volumes_mm3 = [measure(scan)[1]["volume_mm3"] for scan in scans]
    assert max(volumes_mm3) < 1.08 * min(volumes_mm3)


@pytest.mark.parametrize(
    ("balls", "kind", "solid_mm"),
    [
        ([(8, 1000)], "calcified", 8),
        ([(12, -600)], "ground-glass", 0),
        ([(14, -600), (6, 30)], "part-solid", 6),
        ([(32, -550), (12, 30)], "part-solid", 12),
        ([(30, 30), (18, -980)], "solid", 30),
    ],
)
def test_types_and_the_solid_part(balls, kind, solid_mm):
    proposal, found = measure(lung_with(*balls))
    assert proposal.type == kind and found["solid_diameter_mm"] == pytest.approx(solid_mm, abs=1.5)
    assert found["volume_mm3"] == pytest.approx(ball_mm3(balls[0][0]), rel=0.2)
    if kind != "part-solid":
        assert found["mean_hu"] == pytest.approx(balls[0][1], abs=60)


def test_a_drawn_outline_keeps_its_size_and_gets_a_type():
    scan = lung_with((14, -600), (6, 30))
    proposal = Nodules().describe(scan, Region.around(scan.hu > -720))
    assert proposal.type == "part-solid" and "volume_mm3" not in proposal.measures
    assert proposal.measures["solid_diameter_mm"] == pytest.approx(6, abs=1.5)


def test_the_order_of_a_files_axes_changes_no_measure():
    scan = lung_with((9, 30), slice_mm=2.5)
    turned = tl.Scan(
        Geometry.from_affine(scan.hu.T.shape, scan.geometry.affine[:, [2, 1, 0, 3]], space="LPS"),
        scan.hu.T.copy(),
    )
    for name in ("volume_mm3", "diameter_mm", "mean_hu"):
        assert measure(turned)[1][name] == pytest.approx(measure(scan)[1][name], rel=0.01, abs=0.1)


def test_only_the_part_within_the_scan_counts():
    whole = lung_with((12, 30), centre_mm=(0, 0, 0))
    half = tl.Scan.from_array(
        whole.hu[: len(whole) // 2], whole.geometry.spacing_mm, whole.geometry.positions_mm[0]
    )
    assert measure(half)[1]["volume_mm3"] == pytest.approx(ball_mm3(12) / 2, rel=0.12)
    with pytest.raises(tl.TomolensError, match="outside the scan"):
        Nodules().outline(half, (0, 0, 200))


def test_an_outliner_with_one_output_still_gives_a_type_but_no_uncertainty():
    steps = Preprocessing(voxel_mm=(1.25, 0.6, 0.6))
    old = tl.Model("old", "nodule-outline", lambda block: (block + 400) / 30, steps)
    proposal, found = measure(lung_with((10, 900)), model=old)
    assert proposal.type == "calcified" and found["volume_uncertainty_mm3"] is None


def test_a_fitted_uncertainty_covers_new_errors_at_each_size():
    rng = np.random.default_rng(0)
    conditions = [
        Conditions(mm, rng.choice([1.25, 2.5]), rng.random(), rng.random()) for mm in rng.uniform(4, 30, 4000)
    ]
    sizes_mm = np.array([one.diameter_mm for one in conditions])
    calibration = fit_uncertainty(conditions, rng.normal(0, 1.5 / sizes_mm))
    held = np.abs(rng.normal(0, 1.5 / sizes_mm)) < [
        relative_uncertainty(calibration, one) for one in conditions
    ]
    assert 0.9 < held[sizes_mm < 10].mean() < 0.98 and 0.92 < held[sizes_mm > 20].mean() < 0.98
    assert fit_uncertainty(conditions[:20], sizes_mm[:20]) == {}
