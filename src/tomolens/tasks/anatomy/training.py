"""The anatomy network's task data: scans with label maps, and its scores on those that are held out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Array, spread
from tomolens.core.errors import TomolensError, several
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import track
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid
from tomolens.datasets.cohort import Data
from tomolens.datasets.labelled import Labelled, open_labelled
from tomolens.datasets.splits import Split
from tomolens.models.card import Score
from tomolens.models.runtime import Model
from tomolens.report.blocks import Table
from tomolens.tasks.anatomy.inference import label_grid
from tomolens.tasks.anatomy.label_files import read_labels
from tomolens.tasks.anatomy.regridding import labels_on
from tomolens.tasks.anatomy.sampling import AnatomyData, AnatomyPatches
from tomolens.tasks.anatomy.structures import BONES, IS_BONE, IS_LUNG, LABELS, LOBES, group_structures, lookup
from tomolens.tasks.detection.patches import Cached, cached_arrays, cached_hu
from tomolens.training.task_data import Scores, TaskData
from tomolens.training.validation import Check, TrainingFailed, Verdict

# Patches are centred on one voxel in so many.
_EVERY = 101
_MOST_VALIDATED = 6


def agreement(found: Array, truth: Array) -> dict[str, float]:
    """Scores from 0 to 1 of one label map against another, for the tissues that `truth` has.

    Both are numbered as in `structures.TRAINING_NAMES`.
    """
    count = len(IS_LUNG)
    pairs = np.bincount((truth.astype(np.uint16) * count + found).ravel(), minlength=count**2)
    pairs = pairs.reshape(count, count)
    pairs[LABELS["ignored"]] = 0
    scores = {}
    for name, tissue in (("Lung Dice", IS_LUNG), ("Skeleton Dice", IS_BONE)):
        if pairs[tissue].any():
            scores[name] = 2 * pairs[tissue][:, tissue].sum() / (pairs[tissue].sum() + pairs[:, tissue].sum())
    for name, among in (
        ("Lung in the correct lobe", lookup(*LOBES)),
        ("Bone correctly named", lookup(*BONES)),
    ):
        # Of the voxels that both take for this tissue, since the Dice scores judge the rest.
        if (both := pairs[among][:, among]).any():
            scores[name] = both.trace() / both.sum()
    return {name: float(score) for name, score in scores.items()}


@dataclass(frozen=True)
class AnatomyValidation:
    volumes: Sequence[Cached]
    whose: str

    def check(self, model: Model) -> Check:
        scores = _mean_scores(model, self.volumes[:1])
        return Check(scores, _summary(scores))

    def conclude(self, model: Model) -> Verdict:
        scores = _mean_scores(model, self.volumes)
        if not any(scores.values()):
            raise TrainingFailed("blank", "it finds no lung and no bone")
        method = f"Mean over {several(len(self.volumes), f'{self.whose} scan')}, on the network's grid"
        listed = [Score(name=name, value=round(value, 3), method=method) for name, value in scores.items()]
        return Verdict(listed, _summary(scores), float(np.mean([*scores.values()])))


class AnatomyTaskData(TaskData):
    settings = AnatomyData

    def open(self, data: Data) -> list[Labelled]:
        """The scans that have a label map."""
        cohort = [one for one in open_labelled(data, "anatomy") if one.labels and one.labels.form == "mask"]
        if not cohort:
            raise TomolensError(
                "No scan in the data has a label map. Give each one, as X_mask.nii.gz for X.nii.gz, "
                "or list both in a scans.csv with the columns patient, scan and mask."
            )
        return cohort

    def sampler(
        self, cohort: list[Labelled], settings: AnatomyData, cache: Path, parent: Model | None = None
    ) -> AnatomyPatches:
        return AnatomyPatches(_cached(cohort, settings, cache), settings)

    def validation(self, split: Split[Labelled], settings: AnatomyData, cache: Path) -> AnatomyValidation:
        scans = split.validation or split.train
        scans = spread(scans, min(len(scans), _MOST_VALIDATED if split.validation else 2))
        whose = "validation" if split.validation else "training (not held out)"
        return AnatomyValidation(_cached(scans, settings, cache), whose)

    def score(self, models: Mapping[str, Model], cohort: list[Labelled]) -> Scores:
        rows = []
        for series in track(cohort, "Scoring", len(cohort)):
            for name, model in models.items():
                assert model.preprocessing.voxel_mm
                scores = _scores(model, _arrays(series, model.preprocessing.voxel_mm))
                rows += [(name, series.name, measure, value) for measure, value in scores.items()]
        means = [
            (*key, float(np.mean(values)), len(values))
            for key in dict.fromkeys((name, measure) for name, _, measure, _ in rows)
            for values in [[value for name, _, measure, value in rows if (name, measure) == key]]
        ]
        caption = (
            "On the network's grid. Names are judged where both the model and the labels have the tissue."
        )
        summary = Table(
            "summary", "Agreement with the labels", ("Model", "Measure", "Mean", "Scans"), means, caption
        )
        return Scores(
            [summary], [Table("scans", "Each scan", ("Model", "Scan", "Measure", "Value"), rows)], list
        )


def _cached(cohort: Sequence[Labelled], settings: AnatomyData, cache: Path) -> list[Cached]:
    return [
        cached_arrays(
            cache,
            f"anatomy {series.fingerprint} {settings.voxel_mm}",
            partial(_arrays, series, settings.voxel_mm),
        )
        for series in track(cohort, "Preparing", len(cohort))
    ]


def _arrays(series: Labelled, voxel_mm: tuple[float, float, float]) -> dict[str, Array]:
    assert series.labels
    grid, mask = on_grid(series.load(), voxel_mm), read_labels(series.labels.file, series.best)
    labels = group_structures(labels_on(grid.geometry, mask), mask.names)
    if not (IS_LUNG | IS_BONE)[labels].any():
        raise TomolensError(
            f"{series.labels.file} holds no lobe and no bone. docs/anatomy.md lists their names."
        )
    return {
        "hu": cached_hu(grid.hu),
        "affine": grid.geometry.affine,
        "labels": labels,
        "complete": np.array([not (labels == LABELS["ignored"]).any()]),
        "lobes": np.argwhere(IS_LUNG[labels])[::_EVERY],
        "bones": np.argwhere(IS_BONE[labels])[::_EVERY],
    }


def _scores(model: Model, volume: Cached | Mapping[str, Array]) -> dict[str, float]:
    hu = volume["hu"].astype(np.float32)
    grid = Scan(Geometry.from_affine(hu.shape, volume["affine"], space="LPS"), hu)
    return agreement(label_grid(grid, model).labels, volume["labels"])


def _mean_scores(model: Model, volumes: Sequence[Cached]) -> dict[str, float]:
    each = [_scores(model, volume) for volume in volumes]
    names = dict.fromkeys(name for scores in each for name in scores)
    return {name: float(np.mean([scores[name] for scores in each if name in scores])) for name in names}


def _summary(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name[0].lower()}{name[1:]} {value:.2f}" for name, value in scores.items())


ANATOMY = AnatomyTaskData()
