import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

import tomolens as tl
from tests.dicom_factory import write_series
from tests.phantoms import NOISE_GAIN, PIXEL_MM, SLICE_MM, f50_per_mm, phantom_scan
from tomolens.cli import app
from tomolens.core.errors import TomolensError
from tomolens.core.resample import transpose
from tomolens.simulate.phantom import body_phantom, disc
from tomolens.studies.quality.scanned.regions import Regions, RegionsFile
from tomolens.studies.quality.scanned.study import find_regions, measure_phantoms

CONTRASTS_HU = [-1000, -120, 150, 900]


def measured(*scans, **settings):
    return measure_phantoms(scans, **settings).as_json()


def blur(scan):
    return scan.with_hu(ndimage.gaussian_filter(scan.hu, 1, axes=(1, 2)))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"centre_mm": (-11.3, 14.6), "blur_mm": 0.45, "noise_hu": 5},
        {"centre_mm": (6.2, -9.1), "tilt_deg": 3, "blur_mm": 0.5},
        {"insert_mm": 12.2, "tilt_deg": -2, "background_hu": 95, "blur_mm": 0.8, "noise_hu": 4},
    ],
)
def test_known_blur_and_noise_are_recovered_within_five_percent(settings):
    truth = {"noise_hu": 8, "blur_mm": 0.6, "background_hu": 0} | settings
    (scan,) = measured(phantom_scan(**settings))["scans"]
    assert (
        scan["regions"]["noise"]["last_slice"]
        <= 8
        < min(one["first_slice"] for one in scan["regions"]["inserts"])
    )
    assert scan["noise_hu"] == pytest.approx(truth["noise_hu"], rel=0.02)
    assert [one["contrast_hu"] for one in scan["inserts"]] == pytest.approx(CONTRASTS_HU, abs=1.5)
    means_hu = [one["mean_hu"] - truth["background_hu"] for one in scan["inserts"]]
    assert means_hu == pytest.approx(CONTRASTS_HU, abs=1.5)
    expected = [f50_per_mm(truth["blur_mm"])] * 4
    assert [one["f50_per_mm"] for one in scan["inserts"]] == pytest.approx(expected, rel=0.05)


def test_the_index_equals_that_of_a_matched_filter_on_pixels():
    lesion = ndimage.gaussian_filter(
        10 * disc((256, 256), (128, 128), 5, PIXEL_MM / 4), 0.6 / (PIXEL_MM / 4)
    )[::4, ::4]
    rating_sd = 8 * np.linalg.norm(np.fft.fft2(lesion, (256, 256), norm="ortho") * NOISE_GAIN)
    (scan,) = measured(phantom_scan())["scans"]
    assert scan["d_prime_npw"] == pytest.approx(np.sum(lesion**2) / rating_sd, rel=0.05)
    assert scan["d_prime_npw_eye"] < scan["d_prime_npw"] <= 1.02 * scan["d_prime_hotelling"]


def test_intervals_are_as_wide_as_the_spread_between_scans():
    sections = ((6, 60, ()), (6, 60, (150,)))
    regions = [find_regions(phantom_scan(sections))]
    scans = [measured(phantom_scan(sections, seed=seed), regions=regions)["scans"][0] for seed in range(12)]
    for records, key in (
        (scans, "noise_hu"),
        (scans, "d_prime_npw"),
        ([s["inserts"][0] for s in scans], "f50_per_mm"),
    ):
        stated_sd = np.mean([np.ptp(record[f"{key}_interval"]) for record in records]) / 3.92
        assert 0.55 < stated_sd / np.std([record[key] for record in records], ddof=1) < 1.8, key


def test_a_reconstruction_with_half_the_variance_needs_half_the_dose():
    doses, noises_hu = [10, 10, 2.5], [8, 8 / math.sqrt(2), 8 * math.sqrt(2)]
    scans = [phantom_scan(noise_hu=noise_hu, seed=seed) for seed, noise_hu in enumerate(noises_hu)]
    result = measured(*scans, names=["FBP", "Vendor", "Vendor"], doses=doses)
    assert [one["share"] for one in result["equal_doses"]] == pytest.approx([0.5] * 3, rel=0.1)
    assert all(one["measured"] and one["verdict"] == "dose saved" for one in result["equal_doses"])
    assert result["conclusion"][0].startswith("With Vendor, the dose can come down to")
    assert "upper limit" in result["conclusion"][-1]


def test_a_blur_saves_no_dose_although_it_lowers_the_noise():
    result = measured(phantom_scan(), process=blur)
    (scan,) = result["scans"]
    assert scan["processed"]["noise_hu"] < 0.6 * scan["noise_hu"]
    assert scan["processed"]["inserts"][0]["f50_per_mm"] == pytest.approx(f50_per_mm(0.6, PIXEL_MM), rel=0.02)
    assert result["equal_doses"][0]["share"] == pytest.approx(1, abs=0.06)
    assert result["conclusion"][0].startswith("No dose is saved")


def test_a_process_that_keeps_inserts_but_dims_faint_lesions_is_not_credited():
    def dim(scan):
        return scan.with_hu(
            np.where(np.abs(ndimage.gaussian_filter(scan.hu, 2, axes=(1, 2))) < 25, scan.hu / 3, scan.hu)
        )

    result = measured(phantom_scan(), process=dim)
    (scan,) = result["scans"]
    assert scan["processed"]["d_prime_npw"] > 2 * scan["d_prime_npw"]
    assert [one["share"] for one in result["equal_doses"]] == pytest.approx([1] * 3, abs=0.02)


def test_noise_is_taken_at_the_diameter_of_the_inserts_and_not_among_faint_targets():
    sections = ((10, 55, ()), (8, 80, (8, 8, 8)), (7, 80, CONTRASTS_HU), (7, 80, ()))
    assert find_regions(phantom_scan(sections)).noise.first_slice > 25


def test_either_section_alone_is_enough():
    (water,) = measured(phantom_scan(((1, 80, ()),)))["scans"]
    assert (
        water["noise_hu"] == pytest.approx(8, rel=0.05) and not water["inserts"] and not water["d_prime_npw"]
    )
    (rods,) = measured(phantom_scan(((1, 90, (-1000, 900)),)))["scans"]
    assert rods["noise_hu"] == pytest.approx(8, rel=0.05) and len(rods["inserts"]) == 2


def test_a_files_axis_order_and_an_upscaler_leave_the_values():
    def doubled(scan):
        return tl.Scan.from_array(scan.hu.repeat(2, 1).repeat(2, 2), (SLICE_MM, PIXEL_MM / 2, PIXEL_MM / 2))

    (scan,) = measured(transpose(phantom_scan(), (2, 1, 0)), process=doubled)["scans"]
    assert [scan["noise_hu"], scan["processed"]["noise_hu"]] == pytest.approx([8, 8], rel=0.02)
    assert [one["contrast_hu"] for one in scan["processed"]["inserts"]] == pytest.approx(CONTRASTS_HU, abs=2)


def test_the_manuals_python_example_runs(monkeypatch):
    scans = {
        "catphan/": phantom_scan(((4, 60, ()), (3, 60, (900,)))),
        "chest/": phantom_scan(((1, 80, (-850,)),)),
    }
    monkeypatch.setattr(tl, "read", scans.__getitem__)
    manual = (Path(__file__).parents[2] / "docs" / "quality.md").read_text(encoding="utf-8")
    names = {}
    exec(manual.split("```python")[1].split("```")[0], names)
    assert "too small to test the model" in names["scanned"].conclusion()[-1]


def test_refusals_name_the_cause():
    with pytest.raises(TomolensError, match="scan 1: No slice shows a round object"):
        measured(body_phantom(2, 256))
    speckled = phantom_scan(((2, 80, ()),))
    speckled.hu[:, 40:216:14, 40:216:14] += 2000 * (speckled.hu[:, 40:216:14, 40:216:14] > -500)
    with pytest.raises(TomolensError, match="neither a uniform section nor round inserts"):
        measured(speckled)
    outside = Regions(
        inserts=[{"first_slice": 1, "last_slice": 1, "row": 3, "column": 90, "diameter_mm": 12}]
    )
    with pytest.raises(TomolensError, match="leaves the image"):
        measured(speckled, regions=[outside])
    with pytest.raises(TomolensError, match="for each of the 1"):
        measured(speckled, doses=[1, 2])


def test_the_command_reads_doses_draws_its_regions_and_takes_them_back(tmp_path):
    def run(*arguments):
        done = CliRunner().invoke(app, ["quality", *map(str, arguments), "--json"], catch_exceptions=False)
        return json.loads(done.stdout)

    for name, ctdi_mgy in (("Jane Doe", 12), ("low", 3)):
        hu = phantom_scan(noise_hu=8 * (12 / ctdi_mgy) ** 0.5).hu
        write_series(tmp_path / name, hu, spacing_mm=(SLICE_MM, PIXEL_MM, PIXEL_MM), CTDIvol=ctdi_mgy)
    out = tmp_path / "out"
    result = run(
        "--phantom", tmp_path / "Jane Doe", "--phantom", tmp_path / "low", "--like-dose", 2, "--out", out
    )
    assert (result["dose_unit"], [scan["dose"] for scan in result["scans"]]) == ("mGy", [12, 3])
    assert result["scans"][1]["processed"]["noise_hu"] == pytest.approx(16 / 2**0.5, rel=0.12)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "Jane Doe" not in page and page.index("Conclusion") < page.index("<table")
    assert all(
        f'href="{name}"' in page for name in ("regions-2.png", "detectability-by-dose.svg", "dose.csv")
    )

    moved = RegionsFile.read(out / "regions.json").model_dump()
    del moved["scans"][1], moved["scans"][0]["inserts"][2:]
    moved["scans"][0]["inserts"][0]["row"] += 4
    moved["scans"][0]["inserts"][1] |= {"row": 128, "column": 128, "diameter_mm": 12}
    (tmp_path / "moved.json").write_text(json.dumps(moved))
    again = run("--phantom", tmp_path / "Jane Doe", "--regions", tmp_path / "moved.json")
    nudged, empty = again["scans"][0]["inserts"]
    assert nudged["f50_per_mm"] == pytest.approx(result["scans"][0]["inserts"][0]["f50_per_mm"], rel=0.005)
    assert empty["mean_hu"] == pytest.approx(0, abs=2) and empty["f50_per_mm"] is None
    assert "no round edge" in again["notes"][0]
