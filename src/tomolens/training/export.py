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

# In HU or logits.
_AGREEMENT = 0.25


def preprocessing_of(network: Network) -> Preprocessing:
    return Preprocessing(**{key: getattr(network, key) for key in Preprocessing.model_fields})


def as_model(network: Network, name: str, task: str) -> Model:
    """A snapshot of the network behind the interface of an exported model."""
    frozen = copy.deepcopy(network).eval().requires_grad_(False)
    device = next(frozen.parameters()).device

    def function(planes: Hu) -> Hu:
        return frozen(torch.from_numpy(np.array(planes[None])).to(device))[0].cpu().numpy()

    return Model(name, task, function, preprocessing_of(network))


def to_onnx(network: Network) -> bytes:
    """The graph, for any size. Refused unless it agrees with PyTorch at a size that it was not traced at."""
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    side = network.side or -(-32 // network.multiple) * network.multiple
    shape = (
        (side, side) if network.side else (side + network.multiple, 2 * side, 3 * side)[-network.dimensions :]
    )
    rng = np.random.default_rng(0)
    probe = rng.normal(40, 60, (network.channels, *shape)).astype(np.float32)
    expected = as_model(network, "", "").function(probe)
    graph, axes = io.BytesIO(), dict(enumerate(("slices", "rows", "columns")[-len(shape) :], 2))
    result_axes = {number: f"result_{name}" for number, name in axes.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter is many times quicker than the newer one, and stores no source paths.
        torch.onnx.export(
            network.for_export(),
            (torch.from_numpy(probe[None, :, *[slice(side)] * len(shape)]),),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=["hu"],
            output_names=["result"],
            dynamic_axes={} if network.side else {"hu": axes, "result": result_axes},
        )
    error = np.abs(OnnxFunction(graph.getvalue())(probe) - expected).max()
    if not error <= max(_AGREEMENT, 1e-4 * np.abs(expected).max()):
        raise TomolensError(f"The ONNX export differs from PyTorch by {error:.3g}.")
    return graph.getvalue()


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    plain = {key: value.detach().cpu().contiguous().clone() for key, value in tensors.items()}
    write_atomically(path, safetensors.torch.save(plain, metadata))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copied, or they would keep the file mapped, and Windows could not replace it.
            return {key: one.clone() for key, one in file.get_tensors().items()}, file.metadata() or {}
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise TomolensError(f"{path} is missing or damaged.") from error
