"""A detection's lesions as the viewer and the report list them."""

from collections.abc import Sequence

from tomolens.core.columns import COLUMNS, Record, as_json, shown_columns
from tomolens.core.findings import Detection, Lesion, Mask, name_of
from tomolens.core.regions import Region
from tomolens.io.results.snapshot import Outline
from tomolens.io.results.tables import picture_name
from tomolens.report.finding_views import inner_point

# A reader may fill these on the page, so they are there even while they are empty.
_ALWAYS = ("label", "type", "review_status", "note")


def lesion_table(detection: Detection, lesions: Sequence[Lesion]) -> Record:
    """For `Review` in review.js: the columns that say something, and a row for each of `lesions`."""
    filled = dict(shown_columns([finding for finding, _ in lesions]))
    columns = [column for column in COLUMNS if column in filled or column.key in _ALWAYS]
    counted = {finding.label for finding in detection.findings}
    rows = []
    for at, (finding, region) in enumerate(lesions):
        position_mm = finding.position_mm
        if region:
            position_mm = inner_point(detection.scan.geometry, region, position_mm)[0].tolist()
        refusal = f"No. {finding.label} is not counted. "
        problems = [note.removeprefix(refusal) for note in detection.notes if note.startswith(refusal)]
        rows.append(
            {
                "label": finding.label,
                "name": name_of(finding),
                "position_mm": position_mm,
                "diameter_mm": as_json(finding.diameter_mm),
                "volume_mm3": as_json(finding.volume_mm3),
                "type": finding.type,
                "note": finding.note,
                "status": finding.review_status,
                "counted": finding.label in counted,
                "problem": "" if finding.label in counted else " ".join(problems),
                "cells": {column.key: texts[at] for column, texts in filled.items()},
                "outline": region and outline_record(region),
                "picture": picture_name(finding),
            }
        )
    return {
        "columns": [{"key": one.key, "heading": one.heading, "numeric": one.numeric} for one in columns],
        "rows": rows,
        "types": detection.lesion.types,
        "conclusions": detection.conclusions,
    }


def outline_record(region: Region) -> Record:
    """For `Region` in regions.js."""
    return Outline.of(region).model_dump(mode="json")


def mask_record(mask: Mask | None) -> Record | None:
    """All of a mask as one outline."""
    return outline_record(Region.around(mask.labels > 0)) if mask else None


def limits_of(detection: Detection) -> list[str]:
    """What a reader must know before trusting the findings."""
    own = () if detection.min_score is None else detection.lesion.limits
    return [" ".join([detection.caveat, *own])]
