"""What a detector returns: labelled voxels, and a record of each finding."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.concepts import LesionKind
from tomolens.core.errors import TomolensError, several
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.core.resample import voxel_mm3
from tomolens.core.scan import Scan

CANDIDATES = "Findings are candidates for a reader to review, never a diagnosis or an all-clear."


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

    def __repr__(self) -> str:
        return f"Mask(shape={self.geometry.shape}, labelled_voxels={np.count_nonzero(self.labels)})"


@dataclass(frozen=True)
class Finding:
    """One candidate lesion.

    Attributes:
        label: Its value in the mask.
        kind: What it is taken for, such as "nodule".
        position_mm: Its centre, LPS.
        diameter_mm: Its long diameter in the axial plane.
        score: The model's confidence, 0 to 1.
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
    """

    label: int
    kind: str
    position_mm: tuple[float, float, float]
    diameter_mm: float
    score: float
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


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """All that a search of one scan gave.

    Attributes:
        lesion: What was sought.
        findings: By falling score, labelled from 1.
        regions: Each finding's voxels. They do not overlap.
        statement: How the model learned and its measured sensitivity, to be shown with every result.
        min_score: The threshold that was kept.
        slice_numbering: What `Finding.slice_number` counts.
        notes: What a user should know about this scan and this search. Never names a patient.
        not_assessed: Where the detector could not judge, such as around metal. None if nowhere.
        cards: The `Card` of each model that took part, the detector's first.
        assessment: What follows for the whole scan, such as its category, under its keys in findings.json.
        conclusions: The same in sentences.
    """

    scan: Scan
    lesion: LesionKind
    findings: tuple[Finding, ...]
    regions: tuple[Region, ...]
    statement: str
    min_score: float
    slice_numbering: str
    notes: tuple[str, ...] = ()
    not_assessed: Mask | None = None
    cards: tuple[Any, ...] = ()
    assessment: Mapping[str, Any] = field(default_factory=dict)
    conclusions: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """What a finding is called, such as "nodule"."""
        return self.lesion.name

    @cached_property
    def mask(self) -> Mask:
        """Each finding's voxels hold its label."""
        labels = np.zeros(self.scan.geometry.shape, np.min_scalar_type(len(self.findings)))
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
        return self.cards[0].name if self.cards else f"{self.kind} detector"

    @property
    def caveat(self) -> str:
        """What goes with every result, however few its findings."""
        return f"{CANDIDATES} {self.statement}".strip()

    @property
    def headline(self) -> str:
        count, least = len(self.findings), f"with a score of {self.min_score:.3g} or more"
        if not count:
            return f"No {self.kind} candidates {least}."
        return f"{several(count, f'{self.kind} candidate')} {least}, {self.total_volume_mm3:,.0f} mm³ in all."

    def table(self) -> list[list[str]]:
        """A row of headings, then the findings rounded for the eye. Empty columns are left out."""
        columns = {
            "No.": [str(one.label) for one in self.findings],
            "Score": [f"{one.score:.2f}" for one in self.findings],
            "Type": [one.type for one in self.findings],
            "Side": [one.side or "" for one in self.findings],
            "Slice": [str(one.slice_number) for one in self.findings],
            "Long (mm)": [f"{one.diameter_mm:.1f}" for one in self.findings],
            "Short (mm)": [f"{one.short_diameter_mm:.1f}" for one in self.findings],
            "Volume (mm³)": [f"{one.volume_mm3:.0f}" for one in self.findings],
            "Mean HU": [str(round(one.mean_hu)) for one in self.findings],
            "LPS (mm)": [", ".join(f"{mm:z.1f}" for mm in one.position_mm) for one in self.findings],
        }
        kept = [(heading, *cells) for heading, cells in columns.items() if any(cells)]
        return [list(row) for row in zip(*kept, strict=True)]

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

    def _footer(self) -> list[str]:
        return [*([f"Slice is {self.slice_numbering}."] if self.findings else []), self.caveat]

    def _note_lines(self) -> list[str]:
        return [f"Note: {note}" for note in self.notes]


def name_of(finding: Finding) -> str:
    """Such as "Nodule 2"."""
    return f"{finding.kind.capitalize()} {finding.label}"
