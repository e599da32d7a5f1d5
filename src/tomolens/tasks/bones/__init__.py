"""Bone lesions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tomolens.tasks.base import DetectorJob

if TYPE_CHECKING:
    from tomolens.core.findings import Detection
    from tomolens.core.scan import Scan


@dataclass(frozen=True)
class Bones(DetectorJob):
    """Find and outline lytic, sclerotic and mixed bone lesions."""

    types = ("lytic", "sclerotic", "mixed")
    limits = ("It both misses real lesions and reports healthy bone, so check every finding.",)

    def __call__(self, scan: "Scan") -> "Detection":
        from tomolens.tasks.bones.inference import find_bone_lesions

        return find_bone_lesions(scan, self.model, self.min_score)
