"""What can be scored against known lesions: a model's search, or a table of someone else's candidates."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection
from tomolens.core.regions import Region
from tomolens.core.scan import Scan
from tomolens.datasets.label_tables import read_submission
from tomolens.datasets.labelled import Labelled
from tomolens.models.runtime import Model
from tomolens.tasks import TASKS
from tomolens.tasks.base import DetectorJob
from tomolens.tasks.detection.requirements import decision_of


@dataclass(frozen=True)
class Candidates:
    """One scan's (n, 3) LPS positions and (n,) scores. `refusal` says why a scan was not searched."""

    positions_mm: Array = field(default_factory=lambda: np.empty((0, 3)))
    scores: Array = field(default_factory=lambda: np.empty(0))
    regions: Sequence[Region] = ()
    seconds: float | None = None
    refusal: str = ""


@dataclass(frozen=True)
class Detector:
    """Attributes:
    min_score: Its default threshold, if it has one.
    origin: How it was made.
    models: All that take part, each of which may have trained on a patient.
    """

    search: Callable[[Labelled], Candidates]
    min_score: float | None
    origin: str
    models: Sequence[Model] = ()


def model_detector(model: Model) -> Detector:
    """The detection that the command of this model's task runs with it, with no threshold."""
    decision, kind = decision_of(model), TASKS[model.task].job
    assert issubclass(kind, DetectorJob)
    job = kind(min_score=0.0, model=model)
    return Detector(partial(search_scan, job), decision.min_score, decision.statement, job.models())


def search_scan(find: Callable[[Scan], Detection], series: Labelled) -> Candidates:
    scan = series.best.load()  # outside the `try`, since a damaged file is no fault of the detector
    start = time.perf_counter()
    try:
        detection = find(scan)
    except TomolensError as error:
        return Candidates(refusal=str(error))
    seconds = time.perf_counter() - start
    positions_mm = np.reshape([finding.position_mm for finding in detection.findings], (-1, 3))
    scores = np.array([finding.score for finding in detection.findings])
    return Candidates(positions_mm, scores, detection.regions, seconds)


def submission_detector(table: Path, cohort: Sequence[Labelled]) -> Detector:
    """Candidates in LUNA16's form, which must be about some of `cohort`."""
    rows = read_submission(table)
    known = rows.keys() & {series.uid for series in cohort}
    if not known:
        raise TomolensError(
            f"{table.name} has no row for any labelled scan. Its seriesuid must be a DICOM series' UID, "
            "or the name of one of LUNA16's files."
        )

    def search(series: Labelled) -> Candidates:
        if (own := rows.get(series.uid or "")) is None:
            return Candidates(refusal="The table has no row for it.")
        return Candidates(own[:, :3], own[:, 3])

    origin = (
        f"A table of candidates in {len(rows)} series, {len(known)} of them labelled in the data. "
        "Whether its maker trained on them cannot be checked."
    )
    return Detector(search, None, origin)
