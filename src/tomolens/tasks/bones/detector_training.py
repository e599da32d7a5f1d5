"""The bone lesion detector's data, its mined mistakes, and its validation."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Array, spread
from tomolens.core.errors import TomolensError, several
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import track
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Data
from tomolens.datasets.labelled import Labelled, open_labelled
from tomolens.datasets.sampling import Sampler
from tomolens.datasets.splits import Split, patients_of
from tomolens.models.runtime import Model
from tomolens.tasks.bones.backgrounds import IGNORED, LESION, background_arrays
from tomolens.tasks.bones.candidates import candidates, centres_mm, lesion_logits
from tomolens.tasks.bones.detector_data import BoneData, BoneVolumes
from tomolens.tasks.bones.simulated_scans import with_lesions
from tomolens.tasks.bones.skeleton import Skeleton
from tomolens.tasks.detection.backgrounds import Background
from tomolens.tasks.detection.patches import cached_arrays
from tomolens.tasks.detection.validation import MOST_SEARCHED, DetectionValidation, Searched
from tomolens.training.task_data import TaskData

_MISTAKES_PER_SCAN, _SIMULATED_PER_SCAN = 120, 30

log = logging.getLogger(__name__)


class BoneTaskData(TaskData):
    """A network of another shape needs only its own `settings` and `sampler`."""

    settings = BoneData

    def open(self, data: Data) -> list[Labelled]:
        """A box is no outline to learn from, so a scan that is labelled with boxes can only validate."""
        return [
            replace(series, split="validation")
            if series.labels and series.labels.form == "boxes" and series.split != "test"
            else series
            for series in open_labelled(data, "bone lesion")
        ]

    def usable(self, cohort: list[Labelled], settings: BoneData) -> list[Labelled]:
        """Beside outlined scans, one without a mask is more likely unread than clean."""
        forms = {series.labels and series.labels.form for series in cohort}
        if forms == {"boxes"}:
            raise TomolensError(
                "The data has only boxes, which can validate but not teach. Add scans with masks."
            )
        if "mask" not in forms:
            if not settings.inserted:
                raise TomolensError("The data has no masks, and with data.inserted=0 no lesion is simulated.")
            log.info("Note: the data has no masks, so its scans count as clean and get simulated lesions.")
            return cohort
        if unread := [series.name for series in cohort if not series.labelled]:
            log.warning(
                "Note: left out, for want of a mask: %s. A clean scan needs an empty one.", ", ".join(unread)
            )
        return [series for series in cohort if series.labelled]

    def sampler(
        self, cohort: list[Labelled], settings: BoneData, cache: Path, parent: Model | None = None
    ) -> Sampler:
        mined = spread(range(len(cohort)), min(len(cohort), MOST_SEARCHED)) if settings.mined_share else []
        backgrounds = [
            _background(series, settings, cache, parent if number in mined else None)
            for number, series in enumerate(track(cohort, "Preparing", len(cohort)))
        ]
        backgrounds = [background for background in backgrounds if len(background.arrays["bone"])]
        if not backgrounds:
            raise TomolensError(f"No bone was found in the scans of {', '.join(patients_of(cohort))}.")
        if not (settings.inserted or any(len(background.arrays["lesions"]) for background in backgrounds)):
            raise TomolensError("Every mask is empty, and with data.inserted=0 no lesion is simulated.")
        return BoneVolumes(backgrounds, settings)

    def validation(self, split: Split[Labelled], settings: BoneData, cache: Path) -> DetectionValidation:
        scans = split.validation or split.train
        scans = [scans[k] for k in spread(range(len(scans)), min(len(scans), MOST_SEARCHED))]
        real = any(series.marks for series in scans)
        whose = "validation" if split.validation else "training (not held out)"
        counted = several(len(scans), f"{whose} scan")
        outlined = sum(len(series.marks or ()) for series in split.train)
        origin = "Trained on simulated lesions only."
        if outlined:
            # The shipped weights, which a run starts from by default, learned from simulated ones.
            origin = f"Trained on {several(outlined, 'outlined lesion')}"
            origin += " and on simulated ones." if settings.inserted else ", perhaps after simulated ones."
        # Boxes and empty masks give the quick checks no lesion to look at.
        drawn = any(annotation.region for series in scans for annotation in series.marks or ())
        watched = settings.model_copy(update={"inserted": 0 if drawn else max(settings.inserted, 1)})
        return DetectionValidation(
            self.sampler(scans, watched, cache),
            partial(_searches, scans, 0 if real else _SIMULATED_PER_SCAN),
            f"{counted} with {'real' if real else 'simulated'} lesions",
            origin if real else f"{origin} Its sensitivity on real lesions was not measured.",
            false_per_scan=settings.false_per_scan,
        )


def _background(series: Labelled, settings: BoneData, cache: Path, parent: Model | None) -> Background:
    def prepare() -> dict[str, Array]:
        return background_arrays(
            Skeleton.of(series.load(), settings.voxel_mm), series.marks or [], series.best.geometry
        )

    def mistakes(parent: Model) -> dict[str, Array]:
        hu, region = arrays["hu"].astype(np.float32), arrays["labels"] != IGNORED
        grid = Scan(Geometry.from_affine(hu.shape, arrays["affine"]), hu)
        skeleton = Skeleton(grid, settings.voxel_mm, region, np.zeros_like(region), region)
        found = [one.region for one in candidates(lesion_logits(parent, grid, skeleton), skeleton)]
        false = [one for one in found if arrays["labels"][one.box][one.inside].max() < LESION]
        return {"places": np.reshape([one.indices.mean(0) for one in false[:_MISTAKES_PER_SCAN]], (-1, 3))}

    key = f"bones in the anatomy {series.fingerprint} {settings.voxel_mm}"
    arrays, places = cached_arrays(cache, key, prepare), np.empty((0, 3))
    if parent:
        places = cached_arrays(cache, f"{key} {parent.identity}", partial(mistakes, parent))["places"].copy()
    return Background(arrays, series.voxel_mm[0], places)


def _searches(scans: Sequence[Labelled], simulated: int, model: Model) -> Iterator[Searched]:
    rng = np.random.default_rng(0)
    for series in track(scans, "Validating", len(scans)):
        scan = series.load()
        scan, annotations = with_lesions(scan, simulated, rng) if simulated else (scan, series.marks or [])
        skeleton = Skeleton.of(scan, model.preprocessing.voxel_mm)
        found = candidates(lesion_logits(model, scan, skeleton), skeleton)
        yield Searched(
            annotations, centres_mm(found, skeleton), np.reshape([one.logit for one in found], (-1, 1))
        )


BONES = BoneTaskData()
