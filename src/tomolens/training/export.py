"""A trained network as files that run without PyTorch."""

import copy
import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.io.output import write_atomically
from tomolens.models.card import Preprocessing
from tomolens.models.runtime import Model, OnnxFunction
from tomolens.networks.base import Network

_AGREEMENT_HU = 0.25


def preprocessing_of(network: Network) -> Preprocessing:
    return Preprocessing(multiple=network.multiple, halo=network.halo, scale=network.scale)


def as_model(network: Network, name: str, task: str) -> Model:
    """A snapshot of the network behind the interface of an exported model."""
    frozen = copy.deepcopy(network).eval().requires_grad_(False)
    device = next(frozen.parameters()).device

    def function(planes: Hu) -> Hu:
        return frozen(torch.from_numpy(np.array(planes[None])).to(device))[0].cpu().numpy()

    return Model(name, task, function, preprocessing_of(network))


def to_onnx(network: Network) -> bytes:
    """The graph, for any slice size. Refused unless it agrees with PyTorch at a size it was not traced at."""
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    side = -(-32 // network.multiple) * network.multiple
    rng = np.random.default_rng(0)
    probe = rng.normal(40, 60, (network.channels, 2 * side, 3 * side)).astype(np.float32)
    graph, axes = io.BytesIO(), {2: "rows", 3: "columns"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter is many times quicker than the newer one, and stores no source paths.
        torch.onnx.export(
            network,
            (torch.from_numpy(probe[None, :, :side, :side]),),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=["hu"],
            output_names=["result"],
            dynamic_axes={"hu": axes, "result": {2: "result_rows", 3: "result_columns"}},
        )
    expected = as_model(network, "", "").function(probe)
    error_hu = np.abs(OnnxFunction(graph.getvalue())(probe) - expected).max()
    if not error_hu <= max(_AGREEMENT_HU, 1e-4 * np.abs(expected).max()):
        raise TomolensError(f"The ONNX export differs from PyTorch by {error_hu:.3g} HU.")
    return graph.getvalue()


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    plain = {key: value.detach().cpu().contiguous().clone() for key, value in tensors.items()}
    write_atomically(path, safetensors.torch.save(plain, metadata))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return file.get_tensors(), file.metadata() or {}
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise TomolensError(f"{path} is missing or damaged.") from error
