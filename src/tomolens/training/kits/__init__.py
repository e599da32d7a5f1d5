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
# Methods that learn from other data than the rest of their task. They open the same cohort.
_OWN_HOMES = {"bone-fcn": "bone_fcn:FCN"}


def kit_for(task: str, method: str = "") -> Kit:
    return resolve_name(f"{__name__}.{_OWN_HOMES.get(method, _HOMES[task])}")
