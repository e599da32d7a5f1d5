"""The kinds of result that the viewer lays over a scan: another image, named labels, and findings."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from tomolens.core.columns import Record
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, FollowUp, Mask
from tomolens.core.scan import Scan
from tomolens.io.masks import read_mask
from tomolens.io.names import MASK_FILE
from tomolens.io.reading import open_scan
from tomolens.io.results.review import REVIEW_FILE, Review
from tomolens.io.results.tables import JSON_FILE
from tomolens.io.results.visits import PRIOR_FOLDER, keep_follow_up, read_follow_up, without_kept_notes
from tomolens.report.planes import geometry_record, grid_record, unit, window_record

if TYPE_CHECKING:
    from tomolens.tasks.detection.review import Reviewer

_NAMES_FILE = "labels.json"
# The cosine of about one degree.
_PARALLEL = 0.9998
_CORRECTED = (
    "This result's mask was corrected in another program, and is shown as corrected. To decide on lesions "
    "that were drawn there, export the result and review the export."
)
_NO_PRIOR = (
    "This is a follow-up. Start the viewer with --prior and the earlier scan to see both visits, and to have "
    "a new or changed outline compared with it."
)


class StaleReviewError(TomolensError):
    """The review on disk is not the one that the page last saw."""


class ImageResult:
    """A processed scan. Nothing of a result is read until the page asks for it."""

    kind = "image"

    def __init__(self, path: Path, source: Scan) -> None:
        self.path, self._source = path, source

    @cached_property
    def scan(self) -> Scan:
        scan, grid = open_scan(self.path), self._source.geometry
        own = scan.geometry
        middle = grid.to_index(own.to_patient([(count - 1) / 2 for count in own.shape]))
        if (middle < -0.5).any() or (middle > [count - 0.5 for count in grid.shape]).any():
            raise TomolensError(f"{self.path} does not lie where the scan does. Is it of another scan?")
        # An image file may store the same planes along another of its axes.
        cosines = [grid.normal @ unit(normal) for normal in np.linalg.inv(own.affine[:3, :3])]
        if np.abs(cosines).max() < _PARALLEL:
            raise TomolensError(f"The slices of {self.path} are not parallel to the scan's.")
        return scan

    def record(self) -> Record:
        return {"grid": grid_record(self.scan)}


class LabelResult:
    """A mask whose labels have names, such as the parts of the body."""

    kind = "labels"

    def __init__(self, path: Path, scan: Scan) -> None:
        self.path, self._scan = path, scan

    def record(self) -> Record:
        from tomolens.report.lesions import outline_record  # SciPy is slow to import

        mask = read_mask(self.path / MASK_FILE, self._scan)
        try:
            names = dict(json.loads((self.path / _NAMES_FILE).read_bytes()))
        except (ValueError, TypeError) as error:
            raise TomolensError(f"{self.path / _NAMES_FILE} is damaged.") from error
        return {
            "labels": [
                {"label": label, "name": str(names.get(str(label), label)), "outline": outline_record(region)}
                for label, region in mask.regions.items()
            ]
        }


class FindingsResult:
    """Findings, and their review, which is kept in the result's folder and read again before each change."""

    kind = "findings"

    def __init__(self, path: Path, scan: Scan, prior: Scan | None) -> None:
        self.path, self._scan, self._prior = path, scan, prior
        self._lock = Lock()

    def record(self) -> Record:
        from tomolens.report.lesions import limits_of, mask_record

        with self._lock:
            review, detection = self._stored_review(), self._detection
            return self._table(review) | {
                "review": review.model_dump(mode="json", exclude={"result"}),
                "window": window_record(detection.lesion.window),
                "limits": [*limits_of(detection), *detection.notes, *self._remarks()],
                "not_assessed": mask_record(detection.not_assessed),
                "prior": self._follow_up and _prior_record(self._follow_up),
            }

    def save(self, review: Review, revision: str) -> Record:
        """Keep a review if it fits and nobody else has changed the last. Returns the table that it gives."""
        with self._lock:
            if revision != _revision(self._stored_review()):
                raise StaleReviewError("The review was changed in another window. Reload this page.")
            record = self._table(review)
            review.model_copy(update={"result": self._blank.result}).write(self.path / REVIEW_FILE)
            return record

    def reviewed(self) -> Detection:
        """The findings as the stored review leaves them."""
        with self._lock:
            return self._apply(self._stored_review())

    @cached_property
    def _detection(self) -> Detection:
        from tomolens.tasks.detection.results import read_detection

        return read_detection(self.path, self._scan)

    @cached_property
    def _blank(self) -> Review:
        return Review.blank(self._detection)

    @cached_property
    def _corrected(self) -> Mask | None:
        from tomolens.tasks.detection.results import corrected_mask

        return corrected_mask(self.path, self._detection)

    @cached_property
    def _follow_up(self) -> FollowUp | None:
        return read_follow_up(self.path, self._prior, self._detection.lesion) if self._prior else None

    @cached_property
    def _reviewer(self) -> "Reviewer":
        from tomolens.tasks.detection.review import Reviewer

        return Reviewer(self._detection)

    def _remarks(self) -> list[str]:
        lacks_prior = not self._prior and (self.path / PRIOR_FOLDER).is_dir()
        return [_CORRECTED] * bool(self._corrected) + [_NO_PRIOR] * lacks_prior

    def _stored_review(self) -> Review:
        path = self.path / REVIEW_FILE
        return Review.read(path) if path.exists() else self._blank

    def _apply(self, review: Review) -> Detection:
        from tomolens.tasks.detection.corrections import apply_corrections
        from tomolens.tasks.detection.follow_up import follow_again

        if self._corrected:
            detection = apply_corrections(self._detection, self._corrected, review)
        else:
            detection = self._reviewer.apply(review)
        if not self._follow_up:
            return keep_follow_up(detection, self.path, self._reviewer.job.assess)
        return follow_again(self._reviewer.job, without_kept_notes(detection), self._follow_up)

    def _table(self, review: Review) -> Record:
        from tomolens.report.lesions import lesion_table

        # With nothing decided, the result is shown as it was written, which needs no model to run.
        self._reviewer.check(review)
        detection = self._apply(review) if review.decisions or self._corrected else self._detection
        follow_up = detection.follow_up or self._follow_up
        table = lesion_table(detection, detection.lesions) | {
            "earlier": follow_up and _earlier_record(follow_up)
        }
        return {"table": table, "revision": _revision(review)}


Result = ImageResult | LabelResult | FindingsResult


def open_result(path: Path, scan: Scan, prior: Scan | None = None) -> Result:
    """By the files that `path` holds."""
    if (path / JSON_FILE).is_file():
        return FindingsResult(path, scan, prior)
    return LabelResult(path, scan) if (path / _NAMES_FILE).is_file() else ImageResult(path, scan)


def _revision(review: Review) -> str:
    return hashlib.sha256(review.model_dump_json(exclude={"result"}).encode()).hexdigest()[:16]


def _prior_record(follow_up: FollowUp) -> Record:
    from tomolens.report.findings import prior_title

    prior, alignment = follow_up.prior, follow_up.alignment
    return {
        "title": prior_title(follow_up.days),
        "grid": grid_record(prior.scan),
        "shift_grid": geometry_record(alignment.grid),
        "shifts_mm": alignment.shifts_mm.reshape(3, -1).astype(float).round(1).tolist(),
    }


def _earlier_record(follow_up: FollowUp) -> Record:
    """What a corrected match can change of the earlier visit."""
    from tomolens.report.lesions import outline_record

    return {
        "outlines": [outline_record(region) for region in follow_up.prior.regions],
        "gone": [
            {"label": one.prior_label, "position_mm": one.position_mm}
            for one in follow_up.missing
            if one.status == "gone"
        ],
    }
