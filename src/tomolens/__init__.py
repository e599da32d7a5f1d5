"""Deep learning for CT. Research software, not a medical device.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tomolens.version import __version__

if TYPE_CHECKING:
    from tomolens.api import (
        denoise,
        find_anatomy,
        find_bone_lesions,
        find_nodules,
        measure,
        sharpen,
        simulate_dose,
        train,
        upscale,
        write,
    )
    from tomolens.core.errors import TomolensError
    from tomolens.core.findings import Detection, Finding, Mask
    from tomolens.core.geometry import Geometry
    from tomolens.core.scan import Scan
    from tomolens.io.masks import read_mask, write_mask
    from tomolens.io.reading import read
    from tomolens.models.card import Card
    from tomolens.models.loading import load_model
    from tomolens.models.runtime import Model
    from tomolens.studies.evaluation import Assessment, evaluate

__all__ = [
    "Assessment",
    "Card",
    "Detection",
    "Finding",
    "Geometry",
    "Mask",
    "Model",
    "Scan",
    "TomolensError",
    "__version__",
    "denoise",
    "evaluate",
    "find_anatomy",
    "find_bone_lesions",
    "find_nodules",
    "load_model",
    "measure",
    "read",
    "read_mask",
    "sharpen",
    "simulate_dose",
    "train",
    "upscale",
    "write",
    "write_mask",
]
_HOMES = {
    "Assessment": "studies.evaluation",
    "Card": "models.card",
    "TomolensError": "core.errors",
    "Detection": "core.findings",
    "Finding": "core.findings",
    "Mask": "core.findings",
    "Geometry": "core.geometry",
    "Scan": "core.scan",
    "read_mask": "io.masks",
    "write_mask": "io.masks",
    "read": "io.reading",
    "evaluate": "studies.evaluation",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tomolens' has no attribute {name!r}")
    return getattr(import_module(f"tomolens.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
