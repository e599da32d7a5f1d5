"""Lung nodules."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tomolens.tasks.anatomy import AnatomyOption
from tomolens.tasks.base import DetectorJob

if TYPE_CHECKING:
    from tomolens.core.findings import Detection, Proposal
    from tomolens.core.regions import Region
    from tomolens.core.scan import Scan
    from tomolens.models.runtime import Model


@dataclass(frozen=True)
class Nodules(DetectorJob):
    """Find and measure lung nodules and masses in a chest scan."""

    types = ("solid", "part-solid", "ground-glass", "calcified")
    limits = (
        "It looks for nodules and masses of 3 to 80 mm in the lungs only.",
        "It does not judge whether one is malignant.",
    )

    anatomy: AnatomyOption = None

    def models(self) -> "list[Model]":
        from tomolens.tasks.nodules.inference import nodule_models

        return list(nodule_models(self.model).values())

    def __call__(self, scan: "Scan") -> "Detection":
        from tomolens.tasks.nodules.inference import find_nodules

        return find_nodules(scan, self.model, self.min_score, self.anatomy)

    def outline(
        self, scan: "Scan", position_mm: tuple[float, float, float], diameter_mm: float | None = None
    ) -> "Proposal":
        from tomolens.tasks.nodules.inference import outline_nodule

        return outline_nodule(scan, position_mm, diameter_mm, self.model)

    def describe(self, scan: "Scan", region: "Region") -> "Proposal":
        from tomolens.tasks.nodules.inference import describe_nodule

        return describe_nodule(scan, region, self.model)

    def assess(self, detection: "Detection") -> "Detection":
        from tomolens.tasks.nodules.inference import assess_nodules

        return assess_nodules(detection, self.anatomy)
