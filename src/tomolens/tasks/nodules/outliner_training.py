"""The nodule outliner's data and validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tomolens.core.arrays import spread
from tomolens.core.errors import TomolensError
from tomolens.core.parallel import ordered_map
from tomolens.core.regions import Region
from tomolens.datasets.cohort import Data, data_paths
from tomolens.datasets.splits import Split, patients_of
from tomolens.models.card import Score
from tomolens.models.runtime import Model
from tomolens.tasks.detection.measuring import diameters_mm
from tomolens.tasks.nodules.crops import CROPS_FILE, Crop, open_crops
from tomolens.tasks.nodules.outline import BLOCK, outline
from tomolens.tasks.nodules.outliner_data import OutlineBlocks, OutlineData
from tomolens.training.task_data import Scores, TaskData
from tomolens.training.validation import Check, Verdict

_QUICK_CROPS, _FINAL_CROPS = 30, 200


def outline_scores(model: Model, cohort: list[Crop], whose: str = "") -> list[Score]:
    """Each nodule is outlined from its readers' centre, as a finding is, and compared on its own grid."""

    def compared(crop: Crop) -> tuple[float, float]:
        scan, truth = crop.scan, Region.around(crop.mask)
        region = outline(model, scan, scan.geometry.to_patient(truth.indices.mean(0)))
        long_mm = diameters_mm(truth, scan.geometry)[0]
        if region is None:
            return 0.0, long_mm
        return region.dice(truth), abs(diameters_mm(region, scan.geometry)[0] - long_mm)

    dice, errors_mm = np.transpose(list(ordered_map(compared, cohort)))
    method = (
        f"{len(cohort)} crops of {len(patients_of(cohort))} {whose}patients, against the readers' outlines."
    )
    return [
        Score(name="Mean Dice", value=dice.mean(), method=method),
        Score(name="Median error of the long diameter", value=np.median(errors_mm), unit="mm", method=method),
    ]


@dataclass(frozen=True)
class _Validation:
    crops: list[Crop]
    whose: str

    def check(self, model: Model) -> Check:
        dice = self._scores(model, _QUICK_CROPS)[0].value
        return Check({"dice": dice}, f"Dice {dice:.3f}")

    def conclude(self, model: Model) -> Verdict:
        scores = self._scores(model, _FINAL_CROPS)
        return Verdict(scores, f"Dice {scores[0].value:.3f}", scores[0].value)

    def _scores(self, model: Model, most: int) -> list[Score]:
        return outline_scores(model, spread(self.crops, most), self.whose)


class _OutlineTaskData(TaskData):
    settings = OutlineData

    def open(self, data: Data) -> list[Crop]:
        for path in data_paths(data):
            if not (path / CROPS_FILE).is_file():
                raise TomolensError(
                    f"The outliner learns from outlined crops, and {path} has no {CROPS_FILE}."
                )
        return [crop for path in data_paths(data) for crop in open_crops(path)]

    def sampler(
        self, cohort: list[Crop], settings: Any, cache: Path, parent: Model | None = None
    ) -> OutlineBlocks:
        return OutlineBlocks(cohort, settings, BLOCK)

    def validation(self, split: Split[Crop], settings: Any, cache: Path) -> _Validation:
        whose = "validation " if split.validation else "training (not held out) "
        return _Validation(split.validation or split.train, whose)

    def score(self, models: Mapping[str, Model], cohort: list[Crop]) -> Scores:
        from tomolens.tasks.nodules.outliner_scores import OutlinerScores

        scores = OutlinerScores(models, cohort)
        return Scores(scores.overview(), scores.details(), scores.figures)


OUTLINE = _OutlineTaskData()
