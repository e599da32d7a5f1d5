"""A detection as JSON that restores it exactly: its record with its outlines.

A result's folder keeps it as findings.json and outlines.json, and a review carries a copy. The mask files
cannot serve, since people correct them in place, and they hold neither faint candidates nor uneven slices.
"""

import base64
import json
import math
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveInt, ValidationError

from tomolens.core.columns import Record
from tomolens.core.concepts import LesionKind
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Finding, Lesion, Mask
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.core.scan import Scan
from tomolens.core.settings import problems, read_versioned
from tomolens.io.results.tables import FORMAT_VERSION, JSON_FILE, as_record
from tomolens.io.scan_code import scan_code
from tomolens.io.sources import Numbering

OUTLINES_FILE = "outlines.json"
MOST_LABELS = 2**16 - 1
_STORED = {"models", "days", "gone", "not_covered"}
_MEASURES = ("diameter_mm", "volume_mm3", "mean_hu")


class Outline(BaseModel):
    """A region: the index of its block's first voxel, the block's shape, and its bits, deflated."""

    corner: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    bits: str

    @classmethod
    def of(cls, region: Region) -> Self:
        bits = base64.b64encode(zlib.compress(np.packbits(region.inside).tobytes()))
        slices, rows, columns = region.inside.shape
        return cls(corner=region.corner, shape=(slices, rows, columns), bits=bits.decode())

    def region(self, geometry: Geometry) -> Region:
        size = math.prod(self.shape)
        if any(a + b > end for a, b, end in zip(self.corner, self.shape, geometry.shape, strict=True)):
            raise TomolensError("An outline of the result reaches beyond the scan.")
        try:
            packed = zlib.decompressobj().decompress(base64.b64decode(self.bits), size // 8 + 1)
            inside = np.unpackbits(np.frombuffer(packed, np.uint8))[:size].reshape(self.shape)
            return Region.around(inside.view(bool), self.corner)
        except (ValueError, IndexError, zlib.error) as error:
            raise TomolensError("An outline of the result is damaged.") from error


def _with_nan(record: Any) -> Any:
    """JSON has no NaN, so a point's measures are stored as null."""
    if not isinstance(record, dict):
        return record
    return record | {key: math.nan for key in _MEASURES if record.get(key, 0) is None}


_Findings = tuple[Annotated[Finding, BeforeValidator(_with_nan)], ...]


class Snapshot(BaseModel):
    """The keys of findings.json and outlines.json that a detection is restored from."""

    format_version: int = Field(le=FORMAT_VERSION)
    kind: str
    scan_code: str | None = None
    statement: str
    min_score: float | None
    notes: tuple[str, ...]
    assessment: dict[str, Any] = {}
    reviewed: bool = False
    conclusions: tuple[str, ...] = ()
    findings: _Findings
    uncounted: _Findings = ()
    models: list[Record] = []
    days: float | None = None
    gone: list[Record] = []
    not_covered: list[Record] = []
    outlines: dict[int, Outline] = {}
    not_assessed: Outline | None = None

    @classmethod
    def parse(cls, record: Record, name: str) -> Self:
        """`name` says where the record is from, for the message if it is damaged."""
        try:
            snapshot = cls.model_validate(record)
        except ValidationError as error:
            raise TomolensError(f"{name} is damaged. {problems(error)}.") from error
        labels = [one.label for one in (*snapshot.findings, *snapshot.uncounted)]
        if len({label for label in labels if 0 < label <= MOST_LABELS}) < len(labels):
            raise TomolensError(f"{name} is damaged: its labels repeat or are out of range.")
        return snapshot

    @classmethod
    def read(cls, folder: Path) -> Self:
        """That of a result's folder. One of format version 1 has no outlines and no scan code."""
        if not (folder / JSON_FILE).is_file():
            raise TomolensError(f"{folder} is not a result with findings: it has no {JSON_FILE}.")
        record = _read(folder / JSON_FILE)
        if record["format_version"] > 1:
            if not (folder / OUTLINES_FILE).is_file():
                raise TomolensError(f"{folder} has lost its {OUTLINES_FILE}.")
            record |= _read(folder / OUTLINES_FILE)
        return cls.parse(record, str(folder / JSON_FILE))

    def detection(self, scan: Scan, kind: LesionKind) -> Detection:
        """On `scan`, which must be the one that it was made from."""
        if self.scan_code not in (None, code := scan_code(scan)):
            raise TomolensError(
                f"These findings are of another scan: its code is {self.scan_code}, not {code}."
            )
        if lost := [one.label for one in self.findings if one.label not in self.outlines]:
            raise TomolensError(f"The result has lost the outline of finding {lost[0]}.")
        regions = {label: one.region(scan.geometry) for label, one in self.outlines.items()}
        numbering = Numbering(scan)

        def renumber(finding: Finding) -> Finding:
            slice_number, instance_uid = numbering.at(finding.position_mm)
            return replace(finding, slice_number=slice_number, instance_uid=instance_uid)

        return Detection(
            scan=scan,
            lesion=kind,
            findings=tuple(map(renumber, self.findings)),
            regions=tuple(regions[one.label] for one in self.findings),
            statement=self.statement,
            min_score=self.min_score,
            slice_numbering=numbering.meaning,
            notes=self.notes,
            not_assessed=self._not_assessed(scan.geometry),
            assessment=self.assessment,
            reviewed=self.reviewed,
            conclusions=self.conclusions,
            uncounted=tuple(Lesion(renumber(one), regions.get(one.label)) for one in self.uncounted),
            stored=self.model_dump(include=_STORED, exclude_unset=True),
        )

    def _not_assessed(self, geometry: Geometry) -> Mask | None:
        if self.not_assessed is None:
            return None
        region, labels = self.not_assessed.region(geometry), np.zeros(geometry.shape, np.uint8)
        labels[region.box] = region.inside
        return Mask(labels, geometry, {1: "Not assessed"})


def outlines_record(detection: Detection) -> Record:
    """What outlines.json holds."""
    regions = {str(finding.label): region for finding, region in detection.lesions if region}
    record: Record = {
        "format_version": FORMAT_VERSION,
        "outlines": {label: Outline.of(region).model_dump(mode="json") for label, region in regions.items()},
    }
    if detection.not_assessed is not None:
        region = Region.around(detection.not_assessed.labels > 0)
        record["not_assessed"] = Outline.of(region).model_dump(mode="json")
    return record


def snapshot_record(detection: Detection) -> Record:
    """Both files in one, less the slices' UIDs, since it goes into a report that is mailed."""
    record = as_record(detection) | outlines_record(detection)
    for key in ("findings", "uncounted"):
        record[key] = [finding | {"instance_uid": None} for finding in record[key]]
    return record


def _read(path: Path) -> Record:
    try:
        return json.loads(read_versioned(path, FORMAT_VERSION))
    except ValueError as error:
        raise TomolensError(f"{path} is damaged: it is not the JSON that Tomolens wrote.") from error
