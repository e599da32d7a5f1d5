"""Bone lesions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tomolens.tasks.anatomy import AnatomyOption
from tomolens.tasks.base import DetectorJob

if TYPE_CHECKING:
    from tomolens.core.findings import Detection, Proposal
    from tomolens.core.regions import Region
    from tomolens.core.scan import Scan


@dataclass(frozen=True)
class Bones(DetectorJob):
    """Find and outline lytic, sclerotic and mixed bone lesions."""

    types = ("lytic", "sclerotic", "mixed")
    limits = (
        "It misses most real lesions that are faint, so the burden is too low until a reader adds them.",
        "It also reports some healthy bone, so check every finding. It does not judge what is malignant.",
    )

    anatomy: AnatomyOption = None

    def __call__(self, scan: "Scan") -> "Detection":
        from tomolens.tasks.bones.inference import find_bone_lesions

        return find_bone_lesions(scan, self.model, self.min_score, self.anatomy)

    def outline(
        self, scan: "Scan", position_mm: tuple[float, float, float], diameter_mm: float | None = None
    ) -> "Proposal":
        from tomolens.tasks.bones.inference import outline_bone_lesion

        return outline_bone_lesion(scan, position_mm, diameter_mm, self.model, self.anatomy)

    def describe(self, scan: "Scan", region: "Region") -> "Proposal":
        from tomolens.tasks.bones.inference import describe_bone_lesion

        return describe_bone_lesion(scan, region, self.model, self.anatomy)

    def assess(self, detection: "Detection") -> "Detection":
        from tomolens.tasks.bones.burden import with_burden

        return with_burden(detection, self.anatomy)
