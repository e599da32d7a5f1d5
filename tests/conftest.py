import os
from pathlib import Path

import pytest
from hypothesis import settings

# Test processes run side by side, and these inputs are too small to gain from threads.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real CT data. Tests that use it skip where it is absent."""
    folder = Path(os.environ.get("TOMOLENS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real CT data")
    return folder


@pytest.fixture
def offline_backbones(monkeypatch):
    """VGG's real convolutions with random weights, so that no download is needed."""
    import timm
    import torch

    def features_only(name):
        layout = timm.models.vgg.cfgs[name.split(".")[0]]
        with torch.device("meta"):
            model = timm.models.vgg.VGG(layout)
        model.features.to_empty(device="cpu")
        for layer in model.features:
            getattr(layer, "reset_parameters", lambda: None)()
        return model.requires_grad_(False)

    monkeypatch.setattr("tomolens.networks.backbones.load_pretrained", features_only)
