import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

import tomolens as tl
from tests.cohorts import TINY, full_dose, noisier, set_options, write_pairs
from tomolens.metrics.image import psnr
from tomolens.service.jobs import make_job
from tomolens.training.learner import Learner
from tomolens.training.recipe import load_recipe, parse_settings

COMMAND = ["-m", "tomolens", "train", "denoise"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folders = ("train/Smith^Anna", "train/p2", "validation/p3", "test/p4")
    return write_pairs(tmp_path_factory.mktemp("data"), *folders)


def train(data, out, recipe="denoise", overwrite=False, **settings):
    changes = {key.replace("__", "."): value for key, value in settings.items()}
    return tl.train(
        recipe, data, out, settings=(TINY if recipe == "denoise" else {}) | changes, overwrite=overwrite
    )


def weights(run):
    return np.concatenate([array.ravel() for array in load_file(run / "weights.safetensors").values()])


def test_a_run_learns_from_a_normal_dose_scan_alone(tmp_path):
    tl.write(full_dose(slices=1, size=384), tmp_path / "data" / "p1.nii")
    model = train(tmp_path / "data", tmp_path / "run", steps=80, rate=0.01, batch=4, data__soften=0)
    full = full_dose(50, slices=1, size=384)
    low = noisier(full)
    assert psnr(full.hu[0], tl.denoise(low, model, 1).hu[0]) > psnr(full.hu[0], low.hu[0]) + 1


def test_a_run_leaves_a_model_with_no_names_or_images(data, tmp_path):
    model = train(data, tmp_path)
    assert "p2" in model.card.training_patients and len(model.card.training_patients) == 2
    assert model.card.validation_patients == ["p3"]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"curves.csv", "curves.png", "tensorboard"} <= {path.name for path in tmp_path.iterdir()}
    assert not any(path.suffix == ".npy" or b"Smith" in path.read_bytes() for path in files)
    assert not any(str(data).encode() in path.read_bytes() for path in files)


def test_a_killed_run_resumes_to_the_same_result(data, tmp_path):
    settings = TINY | {"steps": 60, "checkpoint_seconds": 0}
    command = [sys.executable, *COMMAND, "--data", data, "--out", tmp_path / "killed", *set_options(settings)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "killed" / "checkpoint.safetensors").exists():
            time.sleep(0.005)
        process.kill()
    with pytest.raises(tl.TomolensError, match="not a finished model"):
        tl.load_model(tmp_path / "killed")
    assert (tmp_path / "killed" / "checkpoint.safetensors").exists()
    for name in ("killed", "straight"):
        train(data, tmp_path / name, steps=60)
    assert np.array_equal(weights(tmp_path / "killed"), weights(tmp_path / "straight"))


def test_a_gan_resumes_to_the_same_result(data, tmp_path, monkeypatch):
    settings = {
        "preset": "small",
        "steps": 4,
        "checkpoint_seconds": 0,
        "updates__network__losses__vgg__weight": 0,
    }
    train(data, tmp_path / "straight", "wgan-vgg", **settings)
    step = Learner.step
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Learner, "step", lambda self, n, *rest: sys.exit() if n == 2 else step(self, n, *rest))
        train(data, tmp_path / "stopped", "wgan-vgg", **settings)
    train(data, tmp_path / "stopped", "wgan-vgg", **settings)
    assert np.array_equal(weights(tmp_path / "stopped"), weights(tmp_path / "straight"))


def test_two_processes_under_torchrun_share_one_run(data, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    options = ["--data", data, "--out", tmp_path / "two", *set_options(TINY | {"device": "cpu", "batch": 4})]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    subprocess.run(
        [sys.executable, *launcher, *COMMAND, *options], check=True, timeout=300, env=os.environ | loopback
    )
    assert "on 2 x cpu" in tl.load_model(tmp_path / "two").card.training
    # The leader draws the same patches as this run, so only the other's gradients can make a difference.
    train(data, tmp_path / "one", batch=2)
    assert not np.allclose(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-4)


def test_fine_tuning_starts_from_the_parent_and_inherits_its_patients(data, tmp_path):
    train(data, tmp_path / "parent", steps=8)
    other = tmp_path / "other"
    tl.write(full_dose(77), other / "p9.nii")
    child = train(
        other, tmp_path / "child", start_from=str(tmp_path / "parent"), rate=1e-9, seed=5, keep="last"
    )
    np.testing.assert_allclose(weights(tmp_path / "child"), weights(tmp_path / "parent"), atol=1e-6)
    assert {"p2", "p9"} <= set(child.card.training_patients)
    with pytest.raises(tl.TomolensError, match="trained on the test patients p2"):
        train(data, tmp_path / "leak", start_from=str(tmp_path / "parent"), split__test=["p2"])


@pytest.mark.parametrize(("rate", "is_better"), [(0.02, True), (3.0, False)])
def test_fine_tuning_must_beat_its_start(data, tmp_path, caplog, rate, is_better):
    caplog.set_level("INFO")
    parent = train(data, tmp_path / "parent", steps=1, rate=1e-6)
    child = train(
        data, tmp_path / "child", start_from=str(tmp_path / "parent"), rate=rate, steps=30 if is_better else 2
    )
    assert (child.card != parent.card) == is_better and "which it started from: PSNR" in caplog.text
    assert "held out" not in caplog.text
    if not is_better:
        assert (
            tl.load_model(tmp_path / "child" / "fine-tuned").card.scores[0].value
            < parent.card.scores[0].value
        )


def test_a_run_says_when_nothing_was_held_out(data, tmp_path, caplog):
    train(data / "train", tmp_path)
    assert "no patient was held out" in caplog.text


def test_an_interrupted_overwrite_keeps_the_model_and_resumes(data, tmp_path, monkeypatch):
    before, curves, step = train(data, tmp_path).card, (tmp_path / "curves.csv").read_bytes(), Learner.step
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Learner, "step", lambda self, n, *rest: sys.exit() if n == 2 else step(self, n, *rest))
        train(data, tmp_path, seed=1, checkpoint_seconds=0, overwrite=True)
    assert tl.load_model(tmp_path).card == before and (tmp_path / "curves.csv").read_bytes() == curves
    monkeypatch.setattr(Learner, "step", lambda self, n, *rest: step(self, n, *rest) if n >= 2 else 1 / 0)
    assert train(data, tmp_path, seed=1, overwrite=True).card.recipe["seed"] == 1


def test_a_run_with_a_methods_name_is_the_one_that_is_meant(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped, own = tl.load_model("denoise").card, train(data, "denoise").card
    assert tl.load_model("denoise").card == make_job("denoise", {"model": "denoise"}).models()[0].card == own
    assert tl.load_model("shipped:denoise").card == tl.load_model(None, "denoise").card == shipped
    assert load_recipe("denoise", {"start_from": "denoise"}).start_from == "./denoise"
    assert load_recipe("denoise").start_from == "denoise"


def test_a_slurm_job_of_several_tasks_is_one_process(data, tmp_path, monkeypatch):
    for name, value in {"NTASKS": "4", "JOB_NAME": "job", "NTASKS_PER_NODE": "4", "PROCID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert "on 1 x " in train(data, tmp_path).card.training


def test_a_time_budget_runs_the_whole_schedule_in_mixed_precision(data, tmp_path):
    train(data, tmp_path, minutes=0.02, clock="cpu", precision="bf16", schedule=[[0, 1], [1, 0]])
    rows = [line.split(",") for line in (tmp_path / "curves.csv").read_text("utf-8-sig").splitlines()]
    rates = [float(value) for name, _, value in rows if name == "rate"]
    assert rates == sorted(rates, reverse=True) and rates[-1] < rates[0]


def test_a_file_that_fails_during_validation_does_not_cost_the_run(data, tmp_path, monkeypatch):
    def unreadable(*_):
        raise tl.TomolensError("A slice is truncated.")

    with monkeypatch.context() as patch, pytest.raises(tl.TomolensError, match="truncated"):
        patch.setattr("tomolens.training.image_data.ImageValidation.check", unreadable)
        train(data, tmp_path, validations=2, checkpoint_seconds=0)
    assert (tmp_path / "checkpoint.safetensors").exists()
    assert "4 steps" in train(data, tmp_path).card.training


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"rate": 1e12, "updates__network__optimiser": "sgd"}, "diverged"),
        ({"modules__network__widths": [1, 1]}, "blank"),
    ],
)
def test_failures_are_named_and_leave_no_model(data, tmp_path, settings, status):
    with pytest.raises(tl.TomolensError, match=status):
        train(data, tmp_path, "srcnn", **{"preset": "small", "steps": 6, "rate": 0.5, **settings})
    assert json.loads((tmp_path / "run.json").read_text())["status"] == status
    assert not (tmp_path / "card.json").exists()


def test_other_runs_and_users_files_are_not_overwritten(data, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tl.TomolensError, match="holds no run"):
        train(data, tmp_path, overwrite=True)
    train(data, tmp_path / "run")
    (tmp_path / "run" / "notes.txt").write_text("mine")
    with pytest.raises(tl.TomolensError, match="differs in seed"):
        train(data, tmp_path / "run", seed=1)
    with pytest.raises(tl.TomolensError, match="multiple of 8"):
        train(data, tmp_path / "run", data__patch=50, overwrite=True)
    assert tl.load_model(tmp_path / "run").card.recipe["steps"] == 4
    train(data, tmp_path / "run", seed=1, overwrite=True)
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"
    with pytest.raises(tl.TomolensError, match="inside the input"):
        train(data, data / "run")


@pytest.mark.parametrize(
    "key", ["lr", "data__size", "modules__network__depth", "updates__network__losses__error__power"]
)
def test_an_unknown_key_fails_before_anything_is_written(data, tmp_path, key):
    with pytest.raises(tl.TomolensError, match=f"{key.replace('__', '.')}: no such setting"):
        train(data, tmp_path / "run", **{key: 1})
    assert not (tmp_path / "run").exists()


def test_a_users_recipe_changes_a_registered_one(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        '\ufeffmethod = "red-cnn"\r\npreset = "small"\r\nepochs = 2\r\nbatch = 3\r\n', encoding="utf-8"
    )
    recipe = load_recipe(path, parse_settings(["modules.network.width = 8", "data.flips=False"]))
    assert (recipe.epochs, recipe.minutes, recipe.batch, recipe.rate) == (2, None, 3, 1e-3)
    assert recipe.modules["network"].model_extra == {"width": 8} and recipe.data["flips"] is False
