"""The mass detector's data and validation: real chests on a coarse grid, with large tumours inserted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import Field

from tomolens.core.arrays import Array, spread
from tomolens.core.errors import TomolensError, several
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import track
from tomolens.core.regions import Annotation
from tomolens.core.scan import Scan
from tomolens.datasets.cache import release_files
from tomolens.datasets.labelled import Labelled
from tomolens.datasets.splits import Split
from tomolens.metrics.froc import Froc, match
from tomolens.models.runtime import Model
from tomolens.report.blocks import Cell, Table
from tomolens.tasks.detection.backgrounds import Background
from tomolens.tasks.detection.patches import cached_arrays
from tomolens.tasks.detection.requirements import decision_of
from tomolens.tasks.detection.validation import MOST_SEARCHED, DetectionValidation, Searched
from tomolens.tasks.nodules.backgrounds import annotation_rows, background_arrays
from tomolens.tasks.nodules.candidates import Chest, mass_candidates, mass_search_space
from tomolens.tasks.nodules.cohort import Cohort, scans_and_crops
from tomolens.tasks.nodules.compositing import insert_lesion
from tomolens.tasks.nodules.crops import Crop
from tomolens.tasks.nodules.detector_data import NoduleData, NoduleVolumes
from tomolens.tasks.nodules.detector_training import NoduleTaskData
from tomolens.tasks.nodules.lesions import random_lesion
from tomolens.tasks.nodules.real_lesions import RealLesion, SourceLesion, lesions_in, sources_among
from tomolens.training.task_data import Scores

_INSERTED_MM = (16.0, 85.0)
# Between the air outside the body, and tissue.
_AERATED_HU = (-965, -600)
# Scores are calibrated for patients who were referred, of whom one in three has a mass.
_MASSES_PER_SCAN = 0.33
_SURE = 0.5
_COPIES, _MASSES_PER_COPY = 8, 2


class MassData(NoduleData):
    """`simulated_share` is of the inserted masses. The others are real nodules and tumours, enlarged."""

    voxel_mm: tuple[float, float, float] = (4.5, 3.0, 3.0)
    inserted: int = Field(default=1, ge=0)
    real_share: float = Field(default=0.08, ge=0, le=1)
    mined_share: float = Field(default=0.3, ge=0, le=1)
    sizes_mm: tuple[float, float] = (13.0, 150.0)
    simulated_share: float = Field(default=0.55, ge=0, le=1)
    false_per_scan: float = Field(default=0.25, ge=0)


class MassVolumes(NoduleVolumes):
    def __init__(
        self,
        backgrounds: Sequence[Background],
        crops: Sequence[Crop],
        real: Sequence[RealLesion],
        settings: NoduleData,
    ) -> None:
        super().__init__(backgrounds, crops, settings)
        self._sources: list[SourceLesion] = sources_among(real)
        # The largest need least enlarging, and look most like a cancer.
        shares = np.array([one.diameter_mm**2 for one in self._sources])
        self._source_shares = shares / shares.sum()
        self.description = (
            f"{several(len(backgrounds), 'scan')} with {several(len(self.lesions), 'large lesion')}, and "
            f"inserted masses: simulated ones and {several(len(self._sources), 'enlarged real lesion')}"
        )

    def insert_masses(
        self, rng: np.random.Generator, hu: Array, region: Array, taken: Array, count: int
    ) -> Array:
        """Changes `hu` in place, and gives the new annotations' rows. `taken` are (n, 4) rows to avoid."""
        places = np.argwhere((region > 0) & (hu > _AERATED_HU[0]) & (hu < _AERATED_HU[1]))
        rows = np.empty((0, 4))
        for _ in range(count):
            draw = random_lesion
            if self._sources and rng.random() > self.settings.simulated_share:
                draw = self._sources[rng.choice(len(self._sources), p=self._source_shares)].lesion
            diameter_mm = float(np.exp(rng.uniform(*np.log(_INSERTED_MM))))
            row = insert_lesion(rng, hu, self.voxel_mm, places, np.vstack([taken, rows]), diameter_mm, draw)
            rows = rows if row is None else np.vstack([rows, row])
        return np.column_stack([rows, np.ones(len(rows))])

    def _with_lesions(
        self,
        rng: np.random.Generator,
        hu: Array,
        weight: Array,
        annotations: Array,
        spot: Array,
        thickness_mm: float,
    ) -> Array:
        taken = np.vstack([annotations[annotations[:, 4] > 0, :4], [*spot, 0.0]])
        return np.vstack([annotations, self.insert_masses(rng, hu, weight, taken, self.settings.inserted)])


class _MassTaskData(NoduleTaskData):
    settings = MassData

    def sampler(
        self, cohort: Cohort, settings: NoduleData, cache: Path, parent: Model | None = None
    ) -> MassVolumes:
        scans, crops = scans_and_crops(cohort)
        backgrounds = [_background(one, settings, cache) for one in track(scans, "Preparing", len(scans))]
        backgrounds = [one for one in backgrounds if len(one.arrays["anywhere"])]
        if not backgrounds:
            raise TomolensError("No lungs were found in the scans of this split.")
        if parent:
            backgrounds = [_with_mistakes(one, parent) for one in backgrounds]
        real = [
            *map(RealLesion.from_crop, crops),
            *(one for series in spread(scans, MOST_SEARCHED) for one in lesions_in(series)),
        ]
        return MassVolumes(backgrounds, crops, real, settings)

    def validation(
        self, split: Split[Labelled | Crop], settings: NoduleData, cache: Path
    ) -> DetectionValidation:
        (scans, crops), (trained, trained_crops) = (
            scans_and_crops(split.validation),
            scans_and_crops(split.train),
        )
        chosen = spread(scans or trained, MOST_SEARCHED)
        sampler = self.sampler([*chosen, *(crops or trained_crops)], settings, cache)
        whose = "validation" if scans else "training (not held out)"
        return DetectionValidation(
            sampler,
            partial(_searches, sampler),
            f"{len(sampler.backgrounds)} {whose} scans with masses inserted (simulated)",
            "Trained on simulated masses, and on real nodules and tumours that were enlarged.",
            lesions_per_scan=_MASSES_PER_SCAN,
            false_per_scan=settings.false_per_scan,
        )

    def score(self, models: Mapping[str, Model], cohort: Cohort) -> Scores:
        rows: list[list[Cell]] = []
        with TemporaryDirectory() as cache:
            sampler = self.sampler(cohort, MassData(), Path(cache))
            for name, model in models.items():
                decision, searches = decision_of(model), list(_searches(sampler, model))
                froc = Froc(
                    [
                        match(one.positions_mm, decision.scores(one.logits), one.annotations)
                        for one in searches
                    ]
                )
                found, masses, false = froc.at_threshold(_SURE)
                rows.append([name, found, masses, false / len(searches)])
            release_files()
        caption = (
            f"Simulated masses in {several(len(sampler.backgrounds), 'scan')}, at a threshold of {_SURE}."
        )
        return Scores(
            [
                Table(
                    "summary",
                    "Masses",
                    ["Method", "Found", "Masses", "False positives a scan"],
                    rows,
                    caption,
                )
            ],
            [],
            list,
        )


def _background(series: Labelled, settings: NoduleData, cache: Path) -> Background:
    def prepare() -> dict[str, Array]:
        chest = Chest.of(series.load(), NoduleData().voxel_mm)
        return background_arrays(*mass_search_space(chest, settings.voxel_mm))

    arrays = cached_arrays(cache, f"masses {series.fingerprint} {settings.voxel_mm}", prepare)
    # A reader's dot beside a hilum must not hide that hilum from the loss.
    large = [one for one in series.marks or [] if one.counts or one.region]
    return Background(arrays, series.voxel_mm[0], annotations=annotation_rows(large, arrays["affine"]))


def _grid(background: Background) -> Scan:
    hu = background.arrays["hu"].astype(np.float32)
    return Scan(Geometry.from_affine(hu.shape, background.arrays["affine"]), hu)


def _with_mistakes(background: Background, parent: Model) -> Background:
    grid, rows = _grid(background), background.annotations
    places = grid.geometry.to_index(mass_candidates(parent, grid, background.arrays["region"] > 0)[0])
    distances_mm = np.linalg.norm((places[:, None] - rows[:, :3]) * grid.geometry.spacing_mm, axis=2)
    return replace(background, mistakes=places[(distances_mm > rows[:, 3] + 5).all(1)])


def _searches(sampler: MassVolumes, model: Model) -> Iterator[Searched]:
    rng = np.random.default_rng(0)
    for background in track(sampler.backgrounds, "Validating", len(sampler.backgrounds)):
        region, own = background.arrays["region"] > 0, background.annotations.copy()
        own[:, 4] *= own[:, 3] >= sampler.settings.sizes_mm[0]
        for _ in range(max(_COPIES * 4 // max(len(sampler.backgrounds), 4), 1)):
            grid = _grid(background)
            rows = np.vstack([own, sampler.insert_masses(rng, grid.hu, region, own[:, :4], _MASSES_PER_COPY)])
            annotations = [
                Annotation(tuple(grid.geometry.to_patient(row[:3]).tolist()), row[3], bool(row[4]))
                for row in rows
            ]
            yield Searched(annotations, *mass_candidates(model, grid, region))


MASSES = _MassTaskData()
