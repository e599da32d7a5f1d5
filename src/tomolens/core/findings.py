"""What a detector returns: labelled voxels, and a record of each finding."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any, Literal, NamedTuple

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.change import Alignment, Change, Missing, Position
from tomolens.core.columns import shown_columns
from tomolens.core.concepts import Concept, LesionKind
from tomolens.core.errors import TomolensError, several
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.core.resample import voxel_mm3
from tomolens.core.scan import Scan

CANDIDATES = "Findings are candidates for a reader to review, never a diagnosis or an all-clear."

ReviewStatus = Literal["accepted", "rejected"]
Edit = Literal["added", "outline", "type"]


@dataclass(frozen=True, eq=False, repr=False)
class Mask:
    """Whole-number labels, (slice, row, column), on a scan's grid. 0 is background."""

    labels: Array
    geometry: Geometry
    names: Mapping[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.labels.shape != self.geometry.shape:
            raise TomolensError(
                f"The mask has shape {self.labels.shape}, but its geometry has {self.geometry.shape}."
            )

    @cached_property
    def regions(self) -> dict[int, Region]:
        """The voxels of each label."""
        from scipy import ndimage  # slow to import

        if not self.labels.any():
            return {}
        whole = Region.around(self.labels > 0)
        labels = self.labels[whole.box]
        return {
            label: Region.around(labels[box] == label, np.add(whole.corner, [part.start for part in box]))
            for label, box in enumerate(ndimage.find_objects(labels), 1)
            if box
        }

    def __repr__(self) -> str:
        return f"Mask(shape={self.geometry.shape}, labelled_voxels={np.count_nonzero(self.labels)})"


@dataclass(frozen=True)
class Finding:
    """One candidate lesion.

    Attributes:
        label: Its value in the mask. A review or a correction does not change it.
        kind: What it is taken for, such as "nodule".
        position_mm: Its centre, LPS.
        diameter_mm: Its long diameter in the axial plane.
        score: The detector's score, 0 to 1. None for a lesion that a reader added.
        short_diameter_mm: Its width across the long diameter, on the same slice.
        type: Such as "solid" or "lytic".
        side: The patient's "left" or "right", where the detector says.
        slice_number: The source slice nearest its centre; `Detection.slice_numbering` says how they count.
        instance_uid: That slice's SOP Instance UID, for a scan from DICOM.
        mean_diameter_mm: The mean of the long and the short diameter.
        solid_diameter_mm: The mean diameter of its solid part, where its detector tells one.
        volume_uncertainty_mm3: Half the width of the volume's 95% interval, where that is known.
        location: Such as "right upper lobe".
        lung_rads, lung_rads_rule: A suggested Lung-RADS category, and the rule that gave it.
        site: The code of its location, for DICOM. Without one, that of the whole organ is written.
        change: How it compares with a prior scan.
        prior_match: Where a reader says that it lay in the prior scan, LPS, or "new".
        tracking_uid: Names this lesion through reviews, corrections and later visits.
        review_status: "accepted" or "rejected", once a reader has decided.
        edits: What a reader did: "added" it, or changed its "outline" or its "type".
        note: A reader's own words.
    """

    label: int
    kind: str
    position_mm: Position
    diameter_mm: float
    score: float | None
    volume_mm3: float
    mean_hu: float
    short_diameter_mm: float | None = None
    type: str = ""
    side: str | None = None
    slice_number: int | None = None
    instance_uid: str | None = None
    mean_diameter_mm: float | None = None
    solid_diameter_mm: float | None = None
    volume_uncertainty_mm3: float | None = None
    location: str | None = None
    lung_rads: str | None = None
    lung_rads_rule: str | None = None
    site: Concept | None = None
    change: Change | None = None
    prior_match: Position | Literal["new"] | None = None
    tracking_uid: str | None = None
    review_status: ReviewStatus | None = None
    edits: tuple[Edit, ...] = ()
    note: str = ""


class Lesion(NamedTuple):
    """A finding with its voxels. One that is only a point so far has no region, and its measures are NaN."""

    finding: Finding
    region: Region | None


class Point(NamedTuple):
    """A place, LPS, that may hold a lesion and has no outline yet. `diameter_mm` is a guess at its size."""

    position_mm: Position
    score: float | None = None
    diameter_mm: float | None = None


@dataclass(frozen=True, eq=False)
class Proposal:
    """A lesion that a detector has outlined on the scan's own grid, before it is measured.

    `measures` are fields of its `Finding` that the detector knows better than the outline shows them.
    """

    region: Region
    score: float
    type: str
    side: str | None = None
    measures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class FollowUp:
    """The prior visit, `days` earlier, and those of its findings that have no match now."""

    prior: "Detection"
    days: float | None
    alignment: Alignment
    missing: tuple[Missing, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """The lesions of one kind in one scan, as a detector found them or a reader left them.

    Attributes:
        lesion: What was sought.
        findings: Those that count, in the order of their labels. A detector labels by falling score.
        regions: Each finding's voxels. They do not overlap.
        statement: How the model learned and its measured sensitivity, to be shown with every result.
        min_score: The threshold that was used. None if a reader gave all the lesions.
        slice_numbering: What `Finding.slice_number` counts.
        notes: What a user should know about this scan and its findings. Never names a patient.
        not_assessed: Where the detector could not judge, such as around metal. None if nowhere.
        cards: The `Card` of each model that took part, the detector's first.
        assessment: What follows for the whole scan, such as its category, under its keys in findings.json.
        conclusions: The same in sentences.
        uncounted: Faint candidates under the threshold, and findings that a reader rejected. They are in no
            total, mask or DICOM object, and are kept so that a reader can accept them.
        reviewed: Whether a reader gave, corrected or reviewed the findings.
        follow_up: How the scan compares with a prior one.
        stored: For a result that was read back, the keys of its findings.json that cannot be made again.
    """

    scan: Scan
    lesion: LesionKind
    findings: tuple[Finding, ...]
    regions: tuple[Region, ...]
    statement: str
    min_score: float | None
    slice_numbering: str
    notes: tuple[str, ...] = ()
    not_assessed: Mask | None = None
    cards: tuple[Any, ...] = ()
    assessment: Mapping[str, Any] = field(default_factory=dict)
    conclusions: tuple[str, ...] = ()
    uncounted: tuple[Lesion, ...] = ()
    reviewed: bool = False
    follow_up: FollowUp | None = None
    stored: Mapping[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """What a finding is called, such as "nodule"."""
        return self.lesion.name

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        """The findings with their regions, and the uncounted too, in the order of their labels."""
        counted = map(Lesion, self.findings, self.regions)
        return tuple(sorted((*counted, *self.uncounted), key=lambda lesion: lesion.finding.label))

    @cached_property
    def mask(self) -> Mask:
        """Each finding's voxels hold its label."""
        highest = max((finding.label for finding in self.findings), default=0)
        labels = np.zeros(self.scan.geometry.shape, np.min_scalar_type(highest))
        for finding, region in zip(self.findings, self.regions, strict=True):
            labels[region.box][region.inside] = finding.label
        return Mask(labels, self.scan.geometry, {one.label: name_of(one) for one in self.findings})

    @property
    def total_volume_mm3(self) -> float:
        return float(sum(finding.volume_mm3 for finding in self.findings))

    @cached_property
    def not_assessed_mm3(self) -> float:
        if self.not_assessed is None:
            return 0.0
        counts = [np.count_nonzero(plane) for plane in self.not_assessed.labels]
        return float(counts @ voxel_mm3(self.scan.geometry))

    @property
    def model(self) -> str:
        """The detector's name."""
        if self.stored.get("models"):
            return str(self.stored["models"][0].get("name"))
        if self.min_score is None:
            return "measure"
        return self.cards[0].name if self.cards else f"{self.kind} detector"

    @property
    def caveat(self) -> str:
        """What goes with every result, however few its findings."""
        return f"{CANDIDATES} {self.statement}".strip()

    @property
    def headline(self) -> str:
        """The count and the total volume, and what a reader has decided."""
        count, total = len(self.findings), f"{self.total_volume_mm3:,.0f} mm³ in all"
        if self.min_score is None:
            return f"{several(count, self.kind)} from a reader, {total}."
        if self.reviewed:
            return f"{several(count, f'{self.kind} finding')} after review, {total}{self._decisions()}."
        least = f"with a score of {self.min_score:.3g} or more"
        if not count:
            return f"No {self.kind} candidates {least}."
        if followed := sum(one.score is None or one.score < self.min_score for one in self.findings):
            count, least = count - followed, f"{least}, and {followed} followed from the earlier scan"
        return f"{several(count, f'{self.kind} candidate')} {least}, {total}."

    def table(self) -> list[list[str]]:
        """A row of headings, then the findings rounded for the eye. Empty columns are left out."""
        columns = [(column.heading, *cells) for column, cells in shown_columns(self.findings)]
        return [list(row) for row in zip(*columns, strict=True)]

    def __str__(self) -> str:
        return "\n".join([self.headline, *self._table_lines(), *self._footer()])

    def __repr__(self) -> str:
        return "\n".join([str(self), *self._note_lines()])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(self.table())
            for tag in ["td" if number else "th"]
        )
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        below = "".join(f"<p>{escape(line)}</p>" for line in (*self._footer(), *self._note_lines()))
        return f"<p><b>{escape(self.headline)}</b></p><table>{table}</table>{below}"

    def _table_lines(self) -> list[str]:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]

    def _decisions(self) -> str:
        counts = Counter(map(_decision_on, self.findings))
        counts["rejected and not counted"] = sum(one.review_status == "rejected" for one, _ in self.uncounted)
        said = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        return said and f": {said}"

    def _footer(self) -> list[str]:
        lines = list(self.conclusions)
        if faint := sum(finding.review_status is None for finding, _ in self.uncounted):
            lines.append(f"Not counted: {several(faint, 'faint candidate')} under the threshold.")
        if self.findings:
            lines.append(f"Slice is {self.slice_numbering}.")
        return [*lines, self.caveat]

    def _note_lines(self) -> list[str]:
        return [f"Note: {note}" for note in self.notes]


def _decision_on(finding: Finding) -> str:
    if finding.edits:
        return "added" if "added" in finding.edits else "changed"
    return finding.review_status or "left as found"


def name_of(finding: Finding) -> str:
    """Such as "Nodule 2"."""
    return f"{finding.kind.capitalize()} {finding.label}"
