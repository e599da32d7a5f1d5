"""findings.json and findings.csv."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tomolens.core.findings import CANDIDATES, Detection, Finding
from tomolens.version import __version__

JSON_FILE, CSV_FILE = "findings.json", "findings.csv"
FORMAT_VERSION = 1
COLUMNS = (
    *("label", "kind", "score", "type", "side", "x_mm", "y_mm", "z_mm", "slice_number", "instance_uid"),
    *("diameter_mm", "short_diameter_mm", "volume_mm3", "mean_hu", "picture", "statement"),
)
_CARD_FIELDS = {"name", "task", "method", "sha256", "meant_for", "scores"}

Record = dict[str, Any]


def picture_name(finding: Finding) -> str:
    """Its path within the result's folder."""
    return f"pictures/finding-{finding.label:03}.png"


def as_record(detection: Detection) -> Record:
    """What findings.json holds."""
    return {
        "format_version": FORMAT_VERSION,
        "tomolens_version": __version__,
        "kind": detection.kind,
        "summary": detection.headline,
        "caution": CANDIDATES,
        "statement": detection.statement,
        "min_score": detection.min_score,
        "total_volume_mm3": round(detection.total_volume_mm3, 3),
        "not_assessed_mm3": round(detection.not_assessed_mm3, 3),
        "coordinates": "DICOM patient coordinates (LPS), in mm",
        "slice_numbering": detection.slice_numbering,
        "notes": list(detection.notes),
        "findings": [_finding_record(finding) for finding in detection.findings],
        "models": [card.model_dump(mode="json", include=_CARD_FIELDS) for card in detection.cards],
    }


def _finding_record(finding: Finding) -> Record:
    values = {name: round(one, 3) if isinstance(one, float) else one for name, one in asdict(finding).items()}
    # The score stays whole: rounding would tie the surest findings, and could put one below the threshold.
    return values | {
        "position_mm": [round(mm, 3) for mm in finding.position_mm],
        "score": finding.score,
        "picture": picture_name(finding),
    }


def as_rows(record: Mapping[str, Any]) -> list[Record]:
    """A row a finding, under `COLUMNS`. Each has the statement, since rows get copied without their file."""
    return [
        {**one, **dict(zip(("x_mm", "y_mm", "z_mm"), one["position_mm"], strict=True))}
        | {"statement": record["statement"]}
        for one in record["findings"]
    ]


def read_record(folder: Path) -> Record | None:
    """The findings.json in a result's folder; None if it is absent or damaged."""
    try:
        record = json.loads((folder / JSON_FILE).read_bytes())
        as_rows(record)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    return record
