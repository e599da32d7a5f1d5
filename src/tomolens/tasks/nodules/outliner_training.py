"""The nodule outliner's data and validation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Array, spread
from tomolens.core.errors import TomolensError
from tomolens.core.parallel import track
from tomolens.core.regions import Annotation
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid
from tomolens.datasets.cohort import Data
from tomolens.datasets.labelled import Labelled
from tomolens.datasets.splits import Split
from tomolens.models.runtime import Model
from tomolens.tasks.detection.patches import cached_arrays, cached_hu
from tomolens.tasks.nodules.candidates import THICKEST_MM
from tomolens.tasks.nodules.cohort import Cohort, open_cohort, scans_and_crops
from tomolens.tasks.nodules.crops import CROPS_FILE, Crop
from tomolens.tasks.nodules.outliner_data import OutlineBlocks, OutlineData
from tomolens.tasks.nodules.outliner_scores import (
    OutlinerScores,
    crop_scores,
    phantom_scores,
    phantoms_in,
)
from tomolens.tasks.nodules.phantom import chest_phantom
from tomolens.tasks.nodules.phantom_study import Phantom, read_phantom
from tomolens.tasks.nodules.real_lesions import RealLesion, lesions_in
from tomolens.tasks.nodules.sites import find_sites
from tomolens.tasks.nodules.uncertainty import fit_uncertainty
from tomolens.training.task_data import Scores, TaskData
from tomolens.training.validation import Check, Verdict

_QUICK_CROPS, _FINAL_CROPS = 30, 200
_MOST_BACKGROUNDS, _MOST_VALIDATED = 40, 4
_FEWEST_SITES, _MARGIN_MM = 5000, 40.0


@dataclass(frozen=True)
class _Validation:
    scans: list[Labelled]
    crops: list[Crop]
    whose: str
    phantoms_per_scan: int

    def check(self, model: Model) -> Check:
        dice = crop_scores(model, spread(self.crops, _QUICK_CROPS), self.whose)[0].value
        return Check({"dice": dice}, f"Dice {dice:.3f}")

    def conclude(self, model: Model) -> Verdict:
        scores = crop_scores(model, spread(self.crops, _FINAL_CROPS), self.whose)
        readings = [read_phantom(model, phantom) for phantom in self._phantoms()]
        errors = np.array([one.error / (1 + one.error) for one in readings])
        return Verdict(
            scores + phantom_scores(readings, f"scans of {self.whose}patients"),
            f"Dice {scores[0].value:.3f}",
            scores[0].value,
            calibration=fit_uncertainty([one.conditions for one in readings], errors),
        )

    def _phantoms(self) -> Iterator[Phantom]:
        return phantoms_in(spread(self.scans, _MOST_VALIDATED), self.phantoms_per_scan)


class _OutlineTaskData(TaskData):
    settings = OutlineData

    def open(self, data: Data) -> Cohort:
        cohort = open_cohort(data)
        if not scans_and_crops(cohort)[1]:
            raise TomolensError(
                f"The outliner needs outlined crops, and no folder of the data has a {CROPS_FILE}."
            )
        return cohort

    def usable(self, cohort: Cohort, settings: OutlineData) -> Cohort:
        return [
            one for one in cohort if isinstance(one, Crop) or one.best.geometry.coarsest_mm <= THICKEST_MM
        ]

    def sampler(
        self, cohort: Cohort, settings: OutlineData, cache: Path, parent: Model | None = None
    ) -> OutlineBlocks:
        scans, crops = scans_and_crops(cohort)
        chosen = spread(scans, _MOST_BACKGROUNDS)
        backgrounds = [
            cached_arrays(cache, f"outline {series.fingerprint}", partial(_background_of, series))
            for series in track(chosen, "Preparing", len(chosen))
        ]
        backgrounds = [one for one in backgrounds if len(one["sites"])] or [
            cached_arrays(
                cache, "outline phantom", lambda: _background(chest_phantom(60, 300, 1.25, False), [])
            )
        ]
        real = [RealLesion.from_crop(crop) for crop in crops]
        return OutlineBlocks(
            backgrounds, real + [one for series in chosen for one in lesions_in(series)], settings
        )

    def validation(self, split: Split[Labelled | Crop], settings: OutlineData, cache: Path) -> _Validation:
        scans, crops = scans_and_crops(split.validation)
        if crops:
            return _Validation(scans, crops, "validation ", settings.phantoms_per_scan)
        return _Validation([], scans_and_crops(split.train)[1], "training (not held out) ", 0)

    def score(self, models: Mapping[str, Model], cohort: Cohort) -> Scores:
        scores = OutlinerScores(models, *scans_and_crops(cohort))
        return Scores(scores.overview(), scores.details(), scores.figures)


def _background_of(series: Labelled) -> dict[str, Array]:
    return _background(series.load(), series.marks or [])


def _background(scan: Scan, annotations: Sequence[Annotation]) -> dict[str, Array]:
    """The lungs on the scan's own grid, as `hu` and its `affine`, and their `sites` if there are enough."""
    sites = find_sites(scan, annotations)
    if len(sites) < _FEWEST_SITES:
        return {"sites": sites[:0]}
    own = on_grid(scan, as_acquired(scan).geometry.spacing_mm)
    indices, margin = own.geometry.to_index(sites[:, :3]), _MARGIN_MM / np.array(own.geometry.spacing_mm)
    start, stop = np.maximum(indices.min(0) - margin, 0).astype(int), (indices.max(0) + margin).astype(int)
    affine = own.geometry.affine.copy()
    affine[:3, 3] = own.geometry.to_patient(start)
    return {"hu": cached_hu(own.hu[tuple(map(slice, start, stop))]), "affine": affine, "sites": sites}


OUTLINE = _OutlineTaskData()
