"""All that training and evaluation know about each task. Needs no PyTorch."""

from pkgutil import resolve_name

from tomolens.training.kits.base import Kit

_HOMES = {
    "denoise": "images:DENOISE",
    "upscale": "images:UPSCALE",
    "upscale-slices": "images:UPSCALE_SLICES",
    "nodules": "nodules:NODULES",
    "nodule-outline": "nodule_outline:OUTLINE",
    "nodule-patches": "nodule_patches:PATCHES",
    "bones": "bones:BONES",
}


def kit_for(task: str) -> Kit:
    return resolve_name(f"{__name__}.{_HOMES[task]}")
