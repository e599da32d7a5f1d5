"""The nodule detector's data, its mined mistakes, and its validation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Array, spread
from tomolens.core.errors import TomolensError, list_names
from tomolens.core.parallel import track
from tomolens.datasets.cohort import Data
from tomolens.datasets.labelled import Labelled
from tomolens.datasets.splits import Split, patients_of
from tomolens.models.loading import load_model
from tomolens.models.runtime import Model
from tomolens.tasks.detection.backgrounds import Background
from tomolens.tasks.detection.patches import Cached, cached_arrays
from tomolens.tasks.detection.validation import MOST_SEARCHED, DetectionValidation, Searched
from tomolens.tasks.nodules.backgrounds import annotation_rows, background_arrays, insert_nodules
from tomolens.tasks.nodules.candidates import THICKEST_MM, Chest, candidates
from tomolens.tasks.nodules.cohort import Cohort, open_cohort, scans_and_crops
from tomolens.tasks.nodules.crops import Crop
from tomolens.tasks.nodules.detector_data import NoduleData, NoduleVolumes
from tomolens.training.task_data import TaskData

# LUNA16 has 1,186 nodules in 888 scans.
_NODULES_PER_SCAN = 1.34
_SEEDED_SLICES_MM = (1.25, 2.5)
_DOUBTFUL_MM = 12.0


class NoduleTaskData(TaskData):
    settings = NoduleData

    def open(self, data: Data) -> Cohort:
        cohort = open_cohort(data)
        if not scans_and_crops(cohort)[0]:
            raise TomolensError(
                "The nodule detector needs whole chest scans beside the crops: add another --data."
            )
        return cohort

    def usable(self, cohort: Cohort, settings: NoduleData) -> Cohort:
        """A scan that nobody labelled is of use only with crops to blend into it."""
        scans, crops = scans_and_crops(cohort)
        thin = [
            one for one in scans if one.best.geometry.coarsest_mm <= THICKEST_MM and (crops or one.labelled)
        ]
        if not thin:
            raise TomolensError(
                f"The data has no scan with slices of at most {THICKEST_MM} mm"
                + ("." if crops else " and nodule labels: LIDC's XML, LUNA16's annotations.csv, or masks.")
            )
        return [*thin, *crops]

    def sampler(
        self, cohort: Cohort, settings: NoduleData, cache: Path, parent: Model | None = None
    ) -> NoduleVolumes:
        scans, crops = scans_and_crops(cohort)
        mined = set(spread(range(len(scans)), MOST_SEARCHED))
        backgrounds = [
            _background(series, settings, cache, parent if number in mined else None)
            for number, series in enumerate(track(scans, "Preparing", len(scans)))
        ]
        backgrounds = [background for background in backgrounds if len(background.arrays["anywhere"])]
        if not backgrounds:
            raise TomolensError(
                f"No lungs were found in the scans of {list_names(patients_of(scans)) or 'this split'}."
            )
        return NoduleVolumes(backgrounds, crops, settings)

    def validation(
        self, split: Split[Labelled | Crop], settings: NoduleData, cache: Path
    ) -> DetectionValidation:
        (scans, crops), (trained, trained_crops) = (
            scans_and_crops(split.validation),
            scans_and_crops(split.train),
        )
        scans = [series for series in scans if series.labelled]
        whose = "validation" if scans else "training (not held out)"
        scans = spread(scans or [series for series in trained if series.labelled] or trained, MOST_SEARCHED)
        marked = (
            crops
            or trained_crops
            or any(annotation.counts for series in scans for annotation in series.marks or ())
        )
        sampler = self.sampler([*(scans if marked else trained), *(crops or trained_crops)], settings, cache)
        # Enough scans bring enough nodules of their own.
        blended = [] if len(scans) >= 20 else crops
        origin = "Trained on real nodules" + (
            ", most of them blended into other patients' lungs." if trained_crops else "."
        )
        return DetectionValidation(
            sampler,
            partial(_searches, scans, blended, settings),
            f"{len(scans)} {whose} scans"
            + (" with other patients' nodules blended in (simulated)" if blended else ""),
            origin,
            mix=(1.0, 1.0),
            lesions_per_scan=_NODULES_PER_SCAN,
            false_per_scan=settings.false_per_scan,
        )


def _background(series: Labelled, settings: NoduleData, cache: Path, parent: Model | None) -> Background:
    def prepare() -> dict[str, Array]:
        chest = Chest.of(series.load(), settings.voxel_mm)
        return background_arrays(chest.grid, chest.region)

    def detect() -> dict[str, Array]:
        assert parent is not None
        positions_mm, logits = candidates(
            parent, load_model(None, "nodule-patches"), Chest.of(series.load(), settings.voxel_mm)
        )
        return {"positions_mm": positions_mm, "logits": logits}

    key = f"nodules {series.fingerprint} {settings.voxel_mm}"
    arrays = cached_arrays(cache, key, prepare)
    background = Background(
        arrays, series.voxel_mm[0], annotations=annotation_rows(series.marks or [], arrays["affine"])
    )
    if parent is None:
        return background
    found = cached_arrays(cache, f"{key} {parent.identity}", detect)
    is_read = series.labels and (settings.complete_labels or series.labels.form in ("LIDC", "LUNA16"))
    return _with_mistakes(background, found, bool(is_read), np.array(settings.voxel_mm))


def _with_mistakes(background: Background, found: Cached, is_read: bool, voxel_mm: Array) -> Background:
    """A scan that nobody read for nodules may hold some, so what both networks believe in is ignored."""
    inverse, logits = np.linalg.inv(background.arrays["affine"]), found["logits"]
    places, annotations = found["positions_mm"] @ inverse[:3, :3].T + inverse[:3, 3], background.annotations
    if not is_read:
        believed = places[(logits[:, 0] > -1) & (logits[:, 1] > -1)]
        doubtful = np.column_stack([believed, np.tile([_DOUBTFUL_MM, 0], (len(believed), 1))])
        annotations = np.vstack([annotations, doubtful])
    distances_mm = np.linalg.norm((places[:, None] - annotations[:, :3]) * voxel_mm, axis=2)
    return replace(
        background,
        annotations=annotations,
        mistakes=places[(distances_mm > annotations[:, 3] / 2 + 3).all(1)],
    )


def _searches(
    scans: Sequence[Labelled], crops: Sequence[Crop], settings: NoduleData, model: Model
) -> Iterator[Searched]:
    classifier, rng = load_model(None, "nodule-patches"), np.random.default_rng(0)
    for series in track(scans, "Validating", len(scans)):
        scan, annotations = series.load(), series.marks or []
        thicknesses_mm = sorted({max(mm, series.voxel_mm[0]) for mm in _SEEDED_SLICES_MM})
        versions = (
            (insert_nodules(scan, mm, annotations, crops, rng) for mm in thicknesses_mm)
            if crops
            else [(scan, [])]
        )
        for version, added in versions:
            yield Searched(
                [*annotations, *added], *candidates(model, classifier, Chest.of(version, settings.voxel_mm))
            )


NODULES = NoduleTaskData()
