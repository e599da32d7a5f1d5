"""findings.json and findings.csv."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tomolens.core import columns
from tomolens.core.columns import Record, as_json, finding_record
from tomolens.core.findings import CANDIDATES, Detection, Finding, FollowUp
from tomolens.io.scan_code import scan_code
from tomolens.version import __version__

JSON_FILE, CSV_FILE = "findings.json", "findings.csv"
FORMAT_VERSION = 2
# The one key of `Detection.stored` that is not of findings.json. It holds whole files, by their names.
KEPT_FILES = "kept_files"
# These keep their places, for scripts that count columns.
_FIRST_COLUMNS = (
    *("label", "kind", "score", "type", "side", "x_mm", "y_mm", "z_mm", "slice_number", "instance_uid"),
    *("diameter_mm", "short_diameter_mm", "volume_mm3", "mean_hu", "picture", "statement"),
)
_CELLS = [column for column in columns.COLUMNS if column.key != "position_mm"]
COLUMNS = tuple(dict.fromkeys((*_FIRST_COLUMNS, *(column.key for column in _CELLS), "scan_code")))
_CARD_FIELDS = {"name", "task", "method", "sha256", "meant_for", "scores"}


def picture_name(finding: Finding) -> str:
    """Its path within the result's folder."""
    return f"pictures/finding-{finding.label:03}.png"


def as_record(detection: Detection) -> Record:
    """What findings.json holds."""
    cards = [card.model_dump(mode="json", include=_CARD_FIELDS) for card in detection.cards]
    return {
        "format_version": FORMAT_VERSION,
        "tomolens_version": __version__,
        "kind": detection.kind,
        "scan_code": scan_code(detection.scan),
        "summary": detection.headline,
        "reviewed": detection.reviewed,
        "conclusions": list(detection.conclusions),
        "caution": CANDIDATES,
        "statement": detection.statement,
        "min_score": detection.min_score,
        "total_volume_mm3": round(detection.total_volume_mm3, 3),
        "not_assessed_mm3": round(detection.not_assessed_mm3, 3),
        "assessment": as_json(dict(detection.assessment)),
        "coordinates": "DICOM patient coordinates (LPS), in mm",
        "slice_numbering": detection.slice_numbering,
        "notes": list(detection.notes),
        "findings": [finding_record(one) | {"picture": picture_name(one)} for one in detection.findings],
        "uncounted": [finding_record(finding) for finding, _ in detection.uncounted],
        "models": cards,
        **{key: value for key, value in detection.stored.items() if key != KEPT_FILES},
        **(_follow_up_record(detection.follow_up) if detection.follow_up else {}),
    }


def _follow_up_record(follow_up: FollowUp) -> Record:
    missing = [as_json(asdict(one)) for one in follow_up.missing]
    return {
        "days": follow_up.days,
        "gone": [one for one in missing if one["status"] == "gone"],
        "not_covered": [one for one in missing if one["status"] != "gone"],
    }


def as_rows(record: Mapping[str, Any]) -> list[Record]:
    """A row a finding, under `COLUMNS`. Each has the statement, since rows get copied without their file."""
    common = {"statement": record["statement"], "scan_code": record.get("scan_code")}
    return [
        {column.key: column.value(one) for column in _CELLS} | {"picture": one["picture"]} | common
        for one in record["findings"]
    ]


def read_record(folder: Path) -> Record | None:
    """The findings.json in a result's folder, of any version so far; None if it is absent or damaged."""
    try:
        record = json.loads((folder / JSON_FILE).read_bytes())
        as_rows(record)
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return record
