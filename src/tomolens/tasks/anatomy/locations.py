"""Where a finding lies, in a report's words and as a DICOM code."""

from dataclasses import dataclass

from tomolens.core.concepts import Concept
from tomolens.tasks.anatomy.structures import group_of, in_words, is_lung, side_of

# Keywords of pydicom's SNOMED CT dictionary, by the start of a structure's name or else by its group.
# A lobe's side is stated beside its code, as its laterality.
_KEYWORDS = {
    "lung_upper": "UpperLobeOfLung",
    "lung_middle": "MiddleLobeOfRightLung",
    "lung_lower": "LowerLobeOfLung",
    "lung": "Lung",
    "spine": "Spine",
    "rib": "Rib",
    "sternum": "Sternum",
    "scapula": "Scapula",
    "clavicula": "Clavicle",
    "shoulder_girdle": "PectoralGirdle",
    "sacrum": "Sacrum",
    "vertebrae_S1": "Sacrum",
    "pelvis": "BoneStructureOfPelvis",
    "humerus": "Humerus",
    "femur": "Femur",
    "limb": "Extremity",
    "skull": "Skull",
    "bone": "Bone",
}


@dataclass(frozen=True)
class Location:
    """The lobe or the bone that a finding lies in.

    Attributes:
        structure: Its name among the anatomy's labels, such as "lung_upper_lobe_right".
        uncertain: Whether the finding is so near a fissure that it may lie in the next lobe.
    """

    structure: str
    uncertain: bool = False

    @property
    def text(self) -> str:
        """Such as "right upper lobe", "rib, left" or "T7"."""
        return in_words(self.structure) + (" (uncertain: near a fissure)" if self.uncertain else "")

    @property
    def side(self) -> str | None:
        """The patient's "left" or "right". None for a structure that has no side, or none in its name."""
        return side_of(self.structure)

    @property
    def site(self) -> Concept:
        """Its SNOMED CT code. A code cannot express doubt, so an uncertain lobe is coded as the lung."""
        from pydicom.sr.codedict import codes  # slow to import

        name = "lung" if self.uncertain and is_lung(self.structure) else self.structure
        keyword = _keyword(name) or _keyword(group_of(name) or "") or "Bone"
        code = getattr(codes.SCT, f"{name.removeprefix('vertebrae_')}Vertebra", None)
        code = code or getattr(codes.SCT, keyword)
        return Concept(code.value, code.scheme_designator, code.meaning)


def _keyword(name: str) -> str | None:
    return next((keyword for start, keyword in _KEYWORDS.items() if name.startswith(start)), None)
