import json
import shutil
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest

import tomolens as tl
from tomolens.models.registry import METHODS, SHIPPED
from tomolens.models.runtime import OnnxFunction

TEST_PATIENTS = {"L506", "CRLM-CT-1004", *(f"LIDC-IDRI-000{number}" for number in (1, 3, 5, 6, 8))}
TEST_PATIENTS |= {"QIN-LSC-0049", "QIN-LSC-0055", "KiTS-00001", "A042359"}
# The only chest with public labels. Nothing that depends on the anatomy model's bones is scored on it.
LABELLED_CHEST = {"anatomy": {"LIDC-IDRI-0001"}}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED / "denoise", tmp_path / "model")


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.iterdir()))
def test_each_shipped_model_is_registered_credited_and_free_of_test_patients(name):
    card = tl.load_model(name, METHODS[name].task).card
    assert card.credit and card.scores and card.training_patients
    seen = TEST_PATIENTS & {*card.training_patients, *card.validation_patients}
    assert seen == LABELLED_CHEST.get(name, set())


def test_damaged_weights_are_refused(folder):
    (folder / "model.onnx").write_bytes((folder / "model.onnx").read_bytes()[:-1])
    with pytest.raises(tl.TomolensError, match="checksum"):
        tl.load_model(folder)


def test_a_newer_format_is_refused(folder):
    (folder / "card.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(tl.TomolensError, match="Upgrade"):
        tl.load_model(folder)


@pytest.mark.parametrize(("name", "cause"), [("redcnn", "neither"), ("upscale", "for the task upscale")])
def test_a_wrong_name_is_explained(name, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        tl.load_model(name, "denoise")


def test_a_method_without_weights_is_never_served(monkeypatch, tmp_path):
    monkeypatch.setattr("tomolens.models.registry.SHIPPED", tmp_path)
    with pytest.raises(tl.TomolensError, match="tomolens train red-cnn"):
        tl.load_model("red-cnn")


def test_a_scan_outside_the_models_range_gets_a_note():
    scan = tl.Scan.from_array([[0, 90], [-50, 20]], (3, 0.05, 0.05))
    assert "pixels measure 0.05 mm" in tl.denoise(scan).notes[0]


def test_a_version_1_folder_opens_whole(folder):
    stored = json.loads((folder / "card.json").read_text())
    stored |= {"format_version": 1, "preprocessing": {"multiple": 16, "halo": 48, "scale": 1}}
    stored.pop("decision", None)
    (folder / "card.json").write_text(json.dumps(stored))
    assert tl.load_model(folder).card.model_dump(mode="json", exclude_unset=True) == stored


def test_cuda_libraries_are_preloaded_and_a_fall_back_to_the_cpu_is_said(monkeypatch, caplog):
    runtime = MagicMock()
    runtime.get_available_providers.return_value = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    runtime.InferenceSession.return_value.get_providers.return_value = ["CPUExecutionProvider"]
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
    OnnxFunction(b"")(np.zeros((1, 2, 2)))
    calls = [call[0] for call in runtime.method_calls]
    assert calls.index("preload_dlls") < calls.index("InferenceSession") and "run on the CPU" in caplog.text


@pytest.mark.parametrize(
    ("provider", "alone"), [("DmlExecutionProvider", True), ("CPUExecutionProvider", False)]
)
def test_only_directml_runs_one_thread_at_a_time(monkeypatch, provider, alone):
    runtime, function = MagicMock(), OnnxFunction(b"")
    runtime.get_available_providers.return_value = [provider]
    runtime.InferenceSession.return_value.get_providers.return_value = [provider]
    runtime.InferenceSession.return_value.run = lambda *_: [[function._lock.locked()]]
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
    assert function(np.zeros((1, 2, 2))) is alone
