import json

import nibabel
import numpy as np
import pytest
from typer.testing import CliRunner

from tomolens.cli import app
from tomolens.core.errors import TomolensError


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def summary(*arguments):
    return json.loads(run("compare", *arguments, "--json"))["summary"]["rows"]


def save(path, offset_hu=0, orientation=((0, 1), (1, 1), (2, 1)), shift_mm=0):
    hu = np.random.default_rng(0).uniform(-100, 100, (24, 32, 3)) + offset_hu
    image = nibabel.Nifti1Image(hu.astype(np.float32), np.diag([0.7, 0.7, 3, 1]))
    image.affine[0, 3] = shift_mm
    path.parent.mkdir(exist_ok=True)
    nibabel.save(image.as_reoriented(np.array(orientation)), path)
    return path


def test_compare_matches_by_position_and_labels_by_the_end_of_the_path(tmp_path):
    reference = save(tmp_path / "full.nii")
    flipped = save(tmp_path / "a" / "x.nii", 4, ((1, -1), (0, 1), (2, -1)))
    rows = summary(reference, flipped, save(tmp_path / "b" / "x.nii", 40), f"same={reference}")
    assert [row["Method"] for row in rows] == ["a/x.nii", "b/x.nii", "same", "Reference"]
    assert [row["PSNR (dB)"] for row in rows] == pytest.approx([40, 20, "inf", None], abs=1e-3)
    assert summary(reference, flipped, "--window", -2000, 2000)[0]["PSNR (dB)"] == pytest.approx(60, abs=1e-3)


def test_the_references_axis_order_does_not_change_a_score(tmp_path):
    other = save(tmp_path / "other.nii", 30)
    plain, sagittal = save(tmp_path / "a.nii"), save(tmp_path / "b.nii", 0, ((2, 1), (0, 1), (1, 1)))
    assert summary(sagittal, other)[0]["SSIM"] == pytest.approx(summary(plain, other)[0]["SSIM"], abs=1e-5)


def test_compare_writes_its_files(tmp_path):
    text = run("compare", save(tmp_path / "a.nii"), save(tmp_path / "b.nii", 4), "--out", tmp_path / "out")
    assert float(text.split("| b.nii")[1].split("|")[1]) == 40
    assert "by slice" in text
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written >= {"report.html", "summary.csv", "intervals.tex", "slices.json", "zoom.png"}


def test_compare_writes_no_path_into_its_files(tmp_path):
    paths = [
        save(tmp_path / folder / "Roe.nii", 4 * at) for at, folder in enumerate(("Doe_A", "Doe_B", "Doe_C"))
    ]
    run("compare", *paths[:2], f"Vendor={paths[2]}", "--out", tmp_path / "out")
    texts = [
        path.read_text(encoding="utf-8") for path in (tmp_path / "out").iterdir() if path.suffix != ".png"
    ]
    assert not any("Doe_" in text or "Roe.nii" in text for text in texts)
    assert "Scan 1 has the highest PSNR: 40.00 dB, or 6.02 dB above Vendor" in "".join(texts)


def test_a_refused_comparison_leaves_nothing(tmp_path):
    reference, out = save(tmp_path / "a.nii"), tmp_path / "out"
    with pytest.raises(TomolensError, match=r"b\.nii: .*do not line up"):
        run("compare", reference, save(tmp_path / "b.nii", shift_mm=0.3), "--out", out)
    with pytest.raises(TomolensError, match="An ROI must"):
        run("compare", reference, reference, "--roi", 20, 20, 50, "--out", out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nii", "b.nii"]


def test_a_real_pair_scores_as_scikit_image_says(shared):
    from skimage.metrics import peak_signal_noise_ratio

    paths = [shared / "low-dose/test/L506_3mm_B30" / dose / "0091.nii.gz" for dose in ("full", "low")]
    expected = peak_signal_noise_ratio(
        *(nibabel.load(p).get_fdata().clip(-160, 240) for p in paths), data_range=400
    )
    assert summary(*paths)[0]["PSNR (dB)"] == pytest.approx(expected, abs=1e-4)


def test_quality_of_a_classical_filter(tmp_path):
    text = run("quality", "--model", "tv", "--dose", 0.25, "--images", 4, "--json", "--out", tmp_path / "out")
    noise = json.loads(text)["summary"]["rows"][0]
    assert noise["Measure"] == "Noise"
    assert noise["Processed"] < noise["Unprocessed"]
    assert not (tmp_path / "out" / "detectability-by-dose.png").exists()  # It would hold one point.
    assert {"report.html", "transfer.svg", "transfer.png", "detectability.csv"} <= {
        p.name for p in (tmp_path / "out").iterdir()
    }
