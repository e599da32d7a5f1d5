"""The bone metastasis FCN's data: slices with lesions, from patients with no implant."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.core.parallel import track
from tomolens.datasets.labelled import Labelled
from tomolens.datasets.sampling import Sample
from tomolens.datasets.splits import Split, patients_of
from tomolens.metrics.segmentation import PixelTally
from tomolens.models.runtime import Model
from tomolens.tasks.anatomy.metal import METAL_HU
from tomolens.tasks.bones.detector_training import BoneTaskData
from tomolens.tasks.bones.fcn_data import LesionSlices, SliceData, any_outlined, lesion_slices
from tomolens.tasks.detection.validation import DetectionValidation
from tomolens.training.validation import Check

_IMAGES = 32

log = logging.getLogger(__name__)


class PixelValidation(DetectionValidation):
    """Watches the pixels, as the paper does. The threshold is still set on whole scans."""

    @cached_property
    def _images(self) -> Sample:
        return self.sampler.batch(np.random.default_rng(0), _IMAGES)

    def check(self, model: Model) -> Check:
        tally = PixelTally()
        for hu, target in zip(self._images["input"], self._images["target"], strict=True):
            tally.add(model.run(hu), target > 0)
        figures = {name: getattr(tally.confusion, name) for name in ("sensitivity", "specificity", "dice")}
        return Check(figures, "pixel " + ", ".join(f"{name} {value:.3f}" for name, value in figures.items()))


class FcnTaskData(BoneTaskData):
    settings = SliceData  # type: ignore[assignment]

    def __init__(self) -> None:
        # By fingerprint, since each run of an experiment asks again and the answer takes every slice.
        self._metal_ml: dict[str, float] = {}

    def usable(self, cohort: list[Labelled], settings: Any) -> list[Labelled]:
        cohort = super().usable(cohort, settings)
        unread = [series for series in cohort if series.fingerprint not in self._metal_ml]
        for series in track(unread, "Looking for metal", len(unread)):
            scan = series.best
            voxels = sum(np.count_nonzero(scan.slice(index) > METAL_HU) for index in range(len(scan)))
            self._metal_ml[series.fingerprint] = voxels * float(np.prod(scan.geometry.spacing_mm)) / 1000
        implanted = patients_of(one for one in cohort if self._metal_ml[one.fingerprint] >= settings.metal_ml)
        why = f"{settings.metal_ml:g} ml or more of metal or undiluted contrast"
        if implanted == patients_of(cohort):
            raise TomolensError(
                f"Every patient has {why}, and is left out. Raise data.metal_ml to keep them."
            )
        if implanted:
            log.warning("Note: left out, for %s: %s.", why, ", ".join(implanted))
        return [series for series in cohort if series.patient not in implanted]

    def sampler(
        self, cohort: list[Labelled], settings: Any, cache: Path, parent: Model | None = None
    ) -> LesionSlices:
        return LesionSlices(
            lesion_slices(cohort, settings.inserted, cache), settings, not any_outlined(cohort)
        )

    def validation(self, split: Split[Labelled], settings: Any, cache: Path) -> PixelValidation:
        plain = {"flips": False, "offsets_hu": [0]} | ({"inserted": 0} if any_outlined(split.train) else {})
        return PixelValidation(**vars(super().validation(split, settings.model_copy(update=plain), cache)))


FCN = FcnTaskData()
