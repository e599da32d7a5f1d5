"""Running a model with ONNX Runtime."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import NotFiniteError, TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import in_worker, thread_count
from tomolens.models.card import NETWORK_FILE, Card, Decision, Preprocessing
from tomolens.models.tiling import run_tiled

_CUDA, _DIRECTML = "CUDAExecutionProvider", "DmlExecutionProvider"
# Core ML is left out: it computes in half precision, which cannot hold HU.
_GPU_PROVIDERS = {
    _CUDA: {"use_tf32": "0"},
    "ROCMExecutionProvider": {},
    _DIRECTML: {},
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """A trained network, or a filter that needs no training. `tl.load_model` and `tl.train` give one.

    Attributes:
        name: Its name.
        task: The kind of model, such as "denoise".
        function: Maps HU, channels first, to HU or logits.
        card: What it learned from and how it scored. A filter has none.
    """

    name: str
    task: str
    function: Callable[[Hu], Hu] = field(repr=False)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    card: Card | None = field(default=None, repr=False)
    decision: Decision | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        raw = self.function.raw if isinstance(self.function, _FiniteOnly) else self.function
        object.__setattr__(self, "function", _FiniteOnly(raw, self.name))

    @classmethod
    def from_folder(cls, folder: Path) -> "Model":
        card = Card.read(folder)
        path = folder / NETWORK_FILE
        graph = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(graph).hexdigest() != card.sha256:
            raise TomolensError(f"{path} is missing or damaged: it does not match the checksum in its card.")
        return cls(card.name, card.task, OnnxFunction(graph), card.preprocessing, card, card.decision)

    @property
    def identity(self) -> str:
        """The name, with enough of the checksum to tell two trainings apart."""
        return f"{self.name} {self.card.sha256[:8]}" if self.card else self.name

    def run(self, planes: Hu) -> Hu:
        """(channel, row, column) HU of any size to the same, enlarged by the model's scale."""
        steps = self.preprocessing
        return run_tiled(self.function, planes, steps.multiple, steps.halo, steps.scale)

    @property
    def caveats(self) -> tuple[str, ...]:
        if self.card and self.card.recipe.get("preset") == "small":
            risk = "" if self.decision else ", and may shift HU"
            return (f"{self.name} is a narrow, briefly trained form of its paper's network{risk}.",)
        return ()

    def notes_for(self, geometry: Geometry) -> tuple[str, ...]:
        """The caveats, and each way in which a scan lies well outside what the model was trained on."""
        if self.card is None:
            return ()
        checks = (
            ("pixels", max(geometry.pixel_mm), self.card.meant_for.pixel_mm),
            ("slices", geometry.thickness_mm, self.card.meant_for.thickness_mm),
        )
        return self.caveats + tuple(
            f"The {what} measure {mm:.3g} mm; {self.name} was trained on {least:.3g} to {most:.3g} mm."
            for what, mm, (least, most) in checks
            if mm and not least / 1.5 <= mm <= most * 1.5
        )


@dataclass(frozen=True)
class _FiniteOnly:
    """NaN is under every threshold, so without this a broken detector would report a healthy scan."""

    raw: Callable[[Hu], Hu]
    name: str

    def __call__(self, values: Hu) -> Hu:
        result = self.raw(values)
        if not np.isfinite(result).all():
            raise NotFiniteError(f"The model {self.name} gave values that are not numbers.")
        return result


class OnnxFunction:
    """An ONNX graph with one input, as a thread-safe function on one unbatched array."""

    def __init__(self, graph: bytes) -> None:
        self._graph = graph
        self._sessions: dict[int, Any] = {}
        self._lock = Lock()

    def __call__(self, planes: Hu) -> Hu:
        # A slice a core is faster than all cores on a slice, and lets files be read and written meanwhile.
        threads = 1 if in_worker() else thread_count()
        with self._lock:
            if threads not in self._sessions:
                self._sessions[threads] = _open_session(self._graph, threads)
        session, batch = self._sessions[threads], np.ascontiguousarray(planes[None], dtype=np.float32)
        # DirectML allows only one thread in a session at a time.
        with self._lock if _DIRECTML in session.get_providers() else nullcontext():
            return session.run(None, {"hu": batch})[0][0]


def _open_session(graph: bytes, threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # It would keep a further block for each size of input, and saves no time.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    available = onnxruntime.get_available_providers()
    gpus = [(name, settings) for name, settings in _GPU_PROVIDERS.items() if name in available]
    if _CUDA in available:
        onnxruntime.preload_dlls()  # finds the CUDA and cuDNN libraries that pip installed
    session = onnxruntime.InferenceSession(graph, options, providers=[*gpus[:1], "CPUExecutionProvider"])
    if gpus and gpus[0][0] not in session.get_providers():
        _say_gpu_failed(gpus[0][0])
    return session


@cache
def _say_gpu_failed(provider: str) -> None:
    _log.warning("Note: ONNX Runtime could not start its %s, so models run on the CPU.", provider)
