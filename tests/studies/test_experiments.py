import csv
import json

import pytest

import tomolens as tl
from tests.cohorts import TINY, full_dose, run, set_options, write_pairs
from tomolens.datasets.cohort import open_cohort
from tomolens.metrics.image import psnr
from tomolens.studies import papers
from tomolens.studies.experiment import Experiment
from tomolens.studies.held_out import unseen
from tomolens.studies.image_scores import Scoring, evaluate
from tomolens.studies.sweep import parse_variation, sweep


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("data"), "train/p1", "train/p2", "test/p3", "test/p4")


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "mine"
    tl.train("denoise", data, folder, settings=TINY)
    return folder


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_evaluate_scores_the_test_patients_and_writes_every_format(data, trained, tmp_path):
    done = run("evaluate", trained, "tv", "--data", data, "--out", tmp_path / "out", "--json")
    result = json.loads(done.stdout)
    assert {row["Patient"] for row in result["patients"]["rows"]} == {"p3", "p4"}
    assert "by patient" in result["intervals"]["caption"] and "-160..240" in result["summary"]["caption"]
    low, full = (tl.read(data / "test" / "p3" / f"{dose}.nii") for dose in ("low", "full"))
    first = next(row for row in result["slices"]["rows"] if row["Method"] == "tv")
    assert first["PSNR (dB)"] == pytest.approx(psnr(full.hu[0], tl.denoise(low, "tv", 1).hu[0]))
    gentler = json.loads(run("evaluate", "tv", "--data", data, "--like-dose", 2, "--json").stdout)
    first = next(row for row in gentler["slices"]["rows"] if row["Method"] == "tv" and row["Patient"] == "p3")
    assert first["PSNR (dB)"] == pytest.approx(psnr(full.hu[0], tl.denoise(low, "tv", like_dose=2).hu[0]))
    assert all((tmp_path / "out" / f"summary.{kind}").exists() for kind in ("csv", "json", "md", "tex"))


def test_a_model_is_not_tested_on_its_training_patients(data, trained):
    model, seen = tl.load_model(trained), open_cohort(data / "train")
    with pytest.raises(tl.TomolensError, match="trained on p1, p2"):
        unseen(seen, [model], None)
    assert "flatter" in unseen(seen, [model], "all")[1][0]


def test_scans_without_partners_are_scored_as_simulated(tmp_path):
    tl.write(full_dose(slices=9), tmp_path / "p1.nii")
    result = evaluate({"tv": tl.load_model("tv")}, open_cohort(tmp_path), Scoring(slices=2))
    assert len(result.comparison.slices) == 2 and any("Simulated" in note for note in result.notes)


def test_a_sweep_outlives_a_failed_run_resumes_and_spares_the_test_patients(data, tmp_path):
    experiment = Experiment(open_cohort(data), tmp_path, TINY)
    table = sweep(experiment, "denoise", {"rate": [1e-3, 1e30]}, Scoring())[1]
    assert [row[1] for row in table.rows[1:]] == ["finished", "diverged"]
    assert "p3" not in table.caption and "p4" not in table.caption
    (model,) = tmp_path.glob("runs/*/model.onnx")
    stamp = model.stat().st_mtime_ns
    done = run(
        "sweep",
        "denoise",
        "--data",
        data,
        "--out",
        tmp_path,
        "--vary",
        "rate=1e-3,1e30,2e-3",
        *set_options(TINY),
    )
    assert done.returncode == 0, done.stderr
    assert model.stat().st_mtime_ns == stamp and len(rows(tmp_path / "sweep-rate.csv")) == 4
    assert (tmp_path / "sweep-rate.png").exists() and not (tmp_path / "cache").exists()


def test_variations_as_users_type_them():
    assert parse_variation("rate=1e-4, 0.01") == ("rate", [1e-4, 0.01])
    assert parse_variation("data.kind=pairs,simulated") == ("data.kind", ["pairs", "simulated"])
    assert parse_variation("widths=[8,8],[16,16]") == ("widths", [[8, 8], [16, 16]])
    with pytest.raises(tl.TomolensError, match="key=value"):
        parse_variation("rate")


@pytest.mark.parametrize(
    ("paper", "settings", "table", "expected"),
    [
        ("edge-multistage", {"steps": 2}, "ablation", 4),
        ("msrgan", {"steps": 40, "rate": 5e-3, "batch": 2}, "comparison", 8),
        ("srcnn", {"batch": 512}, "ratios", 14),
    ],
)
def test_each_paper_is_reproduced(data, tmp_path, offline_backbones, paper, settings, table, expected):
    common = {"preset": "small", "validations": 1, "data.patch": 16 if paper == "srcnn" else 32}
    papers.reproduce(paper, Experiment(open_cohort(data), tmp_path, common | settings), Scoring(slices=1))
    assert len(rows(tmp_path / f"{table}.csv")) == expected
    statuses = {json.loads(path.read_text())["status"] for path in tmp_path.glob("runs/*/run.json")}
    assert "finished" in statuses and "unfinished" not in statuses
    assert "(failed)" not in (tmp_path / "report.html").read_text(encoding="utf-8")
