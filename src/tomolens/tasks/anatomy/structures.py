"""The structures that have names, and how TotalSegmentator's finer ones map to them."""

import re
from collections.abc import Mapping

import numpy as np

from tomolens.core.arrays import Array

LOBES = (
    "lung_upper_lobe_left",
    "lung_lower_lobe_left",
    "lung_upper_lobe_right",
    "lung_middle_lobe_right",
    "lung_lower_lobe_right",
)
BONES = (
    "spine",
    "rib_left",
    "rib_right",
    "sternum",
    "shoulder_girdle_left",
    "shoulder_girdle_right",
    "pelvis",
    "limb",
    "skull",
)
# What the network gives, by label.
NAMES = dict(enumerate((*LOBES, *BONES), 1))
# Training labels may also say only which tissue a voxel is, or leave it out of the loss.
TRAINING_NAMES = dict(enumerate((*LOBES, *BONES, "lung", "bone", "ignored"), 1))
LABELS = {name: label for label, name in TRAINING_NAMES.items()}

_GROUPS = {
    r"vertebrae_S1|sacrum|hip_(left|right)": "pelvis",
    r"vertebrae(_[CTL]\d+)?": "spine",
    r"rib_(left|right)_\d+": r"rib_\1",
    r"(?:scapula|clavicula)_(left|right)": r"shoulder_girdle_\1",
    r"(humerus|femur|patella|tibia|fibula|ulna|radius|(meta)?(tarsal|carpal)|phalanges_(feet|hand))"
    r"(_left|_right)?": "limb",
    r"lung_(left|right)": "lung",
}
_WORDS = {"clavicula": "clavicle", "hip": "hip bone"}


def group_of(name: str) -> str | None:
    """The one of `TRAINING_NAMES` that a structure belongs to. None if it is neither lung nor bone."""
    if name in LABELS:
        return name
    matches = ((re.fullmatch(pattern, name), group) for pattern, group in _GROUPS.items())
    return next((match.expand(group) for match, group in matches if match), None)


def is_lung(name: str) -> bool:
    return group_of(name) in (*LOBES, "lung")


def is_bone(name: str) -> bool:
    return group_of(name) in (*BONES, "bone")


def group_structures(labels: Array, names: Mapping[int, str]) -> Array:
    """A label map with any names, renumbered as in `TRAINING_NAMES`."""
    groups = (group_of(names.get(label, "")) for label in range(int(labels.max()) + 1))
    return np.array([LABELS.get(group or "", 0) for group in groups], np.uint8)[labels]


def lookup(*names: str) -> Array:
    """A table that takes each label of `TRAINING_NAMES` to whether it has one of these names."""
    return np.array([False, *(name in names for name in TRAINING_NAMES.values())])


IS_LUNG, IS_BONE = lookup(*LOBES, "lung"), lookup(*BONES, "bone")


def side_of(name: str) -> str | None:
    """The patient's "left" or "right", if the name says."""
    return next((side for side in ("left", "right") if side in name.split("_")), None)


def in_words(name: str) -> str:
    """As a report would put it: "right upper lobe", "left lung", "T7" or "rib 5, left"."""
    side = side_of(name)
    words = [_WORDS.get(word, word) for word in name.split("_") if word not in (side, "vertebrae")] or [
        "spine"
    ]
    if is_lung(name):
        return " ".join([side, *(words[1:] or words)] if side else words)
    return " ".join(words) + (f", {side}" if side else "")
