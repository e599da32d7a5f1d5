"""Lungs, lobes and bones: finding them, and saying where in them a finding lies."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tomolens.tasks.base import Job, ModelOption, Option

if TYPE_CHECKING:
    from tomolens.core.scan import Scan
    from tomolens.models.runtime import Model
    from tomolens.tasks.anatomy.inference import AnatomyChoice, AnatomyMask

    AnatomyOption = AnatomyChoice
else:
    AnatomyOption = Annotated[
        Path | None,
        Option(
            "LABELS",
            "This scan's anatomy from TotalSegmentator or `tomolens anatomy`: a label map or a folder.",
            one_scan=True,
        ),
    ]

NAMES_FILE = "labels.json"


@dataclass(frozen=True)
class FindAnatomy(Job):
    """Label the lobes of the lungs and the parts of the skeleton."""

    limits = (
        "Lobes are least certain near the fissures, and where the scan shows only part of a lung.",
        "It learned from no scan of the head, so the skull gets the name of another bone.",
    )

    model: ModelOption = None

    def models(self) -> "list[Model]":
        from tomolens.models.loading import load_model

        return [load_model(self.model, "anatomy")]

    def __call__(self, scan: "Scan") -> "AnatomyMask":
        from tomolens.tasks.anatomy.inference import find_anatomy

        return find_anatomy(scan, self.model)

    def write(self, scan: "Scan", staged: Path, report: bool = True, label: str = "") -> "AnatomyMask":
        from tomolens.io.masks import save_mask
        from tomolens.io.names import MASK_FILE, image_suffix
        from tomolens.io.writing import image_notes, provenance_of
        from tomolens.report.page import REPORT_FILE
        from tomolens.tasks.anatomy.inference import as_mask, label_scan
        from tomolens.tasks.anatomy.page import write_report

        scan = self.check(scan)
        anatomy = label_scan(scan, *self.models())
        mask = as_mask(anatomy, scan)
        path = staged if image_suffix(staged) else staged / MASK_FILE
        save_mask(mask, path, provenance_of(scan)._replace(processing=""))
        if path != staged:
            (staged / NAMES_FILE).write_text(json.dumps(mask.names, indent=1) + "\n", encoding="utf-8")
            if report:
                write_report(
                    staged / REPORT_FILE,
                    f"{self.task.title}: {label}" if label else self.task.title,
                    anatomy,
                    (*mask.notes, *self.limits),
                )
        return replace(mask, notes=(*mask.notes, *image_notes(scan.geometry, path)))
