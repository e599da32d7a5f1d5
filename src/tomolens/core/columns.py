"""The one table of what is said about a finding, from which its JSON, CSV, text, HTML and SR are made."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

from tomolens.core.concepts import Concept

if TYPE_CHECKING:
    from tomolens.core.findings import Finding

Record = dict[str, Any]

MM = Concept("mm", "UCUM", "mm")
MM3 = Concept("mm3", "UCUM", "cubic millimeter")
HU = Concept("[hnsf'U]", "UCUM", "Hounsfield unit")
DAYS = Concept("d", "UCUM", "day")
PERCENT = Concept("%", "UCUM", "Percent")
NO_UNIT = Concept("1", "UCUM", "no units")
OWN_SCHEME = "99TOMOLENS"
_DECIMALS = 3


def own_code(value: str, meaning: str) -> Concept:
    """A term that DICOM has no code for. Private schemes start with 99."""
    return Concept(value, OWN_SCHEME, meaning)


class Column(NamedTuple):
    """One thing that is said about a finding.

    Attributes:
        key: Its name in findings.csv, and in findings.json unless it has a `path`.
        heading: Its name in a table for the eye. Empty if those leave it out.
        digits: The decimals that a number is shown with. None for text.
        code: Its name in the SR, if the SR gives it as an item of its own.
        unit: The unit of a number in the SR.
        path: The keys that lead to it in findings.json, if it is a part of something.
    """

    key: str
    heading: str = ""
    digits: int | None = None
    code: Concept | None = None
    unit: Concept | None = None
    path: tuple[str | int, ...] = ()

    @property
    def numeric(self) -> bool:
        return self.digits is not None

    def value(self, record: Mapping[str, Any]) -> Any:
        """From a finding's record. None if that lacks it, as those of earlier releases may."""
        value: Any = record
        for step in self.path or (self.key,):
            value = value[step] if isinstance(step, int) else value.get(step)
            if value is None:
                return None
        return ", ".join(value) if isinstance(value, list) and not self.numeric else value

    def text(self, record: Mapping[str, Any]) -> str:
        """Rounded for the eye, on one line."""
        if (value := self.value(record)) is None:
            return ""
        if not self.numeric:
            return " ".join(value.split())
        return ", ".join(f"{one:z.{self.digits}f}" for one in (value if isinstance(value, list) else [value]))


def _change(*fields: Any, **named: Any) -> Column:
    column = Column(*fields, **named)
    return column._replace(path=("change", *(column.path or [column.key])))


COLUMNS = (
    Column("label", "No.", 0),
    Column("kind"),
    # Not DICOM's "Certainty of Finding": a score ranks findings, and is no probability.
    Column("score", "Score", 2, own_code("SCORE", "Detector score (not a probability)"), NO_UNIT),
    Column("type", "Type", code=own_code("TYPE", "Type")),
    Column("side", "Side"),
    Column("location", "Location", code=own_code("LOCATION", "Location")),
    Column("site_code", path=("site", "value")),
    Column("slice_number", "Slice", 0),
    Column("instance_uid"),
    Column("diameter_mm", "Long (mm)", 1, Concept("103339001", "SCT", "Long axis"), MM),
    Column("short_diameter_mm", "Short (mm)", 1, Concept("103340004", "SCT", "Short axis"), MM),
    Column("mean_diameter_mm", "Mean (mm)", 1, own_code("MEAN_DIAMETER", "Mean diameter"), MM),
    Column("solid_diameter_mm", "Solid (mm)", 1, own_code("SOLID_DIAMETER", "Solid part's diameter"), MM),
    Column("volume_mm3", "Volume (mm³)", 0, Concept("118565006", "SCT", "Volume"), MM3),
    Column("volume_uncertainty_mm3", "± (mm³)", 0, own_code("VOLUME_95", "Volume uncertainty (95%)"), MM3),
    Column("mean_hu", "Mean HU", 0, Concept("112031", "DCM", "Attenuation Coefficient"), HU),
    Column("lung_rads", "Lung-RADS", code=own_code("LUNG_RADS", "Suggested Lung-RADS category")),
    Column("lung_rads_rule", code=own_code("LUNG_RADS_RULE", "Rule for the category")),
    _change("change_status", "Change", code=own_code("CHANGE", "Change"), path=("status",)),
    _change("prior_label", digits=0),
    _change("days", digits=0, code=own_code("DAYS", "Time since the prior scan"), unit=DAYS),
    _change("prior_volume_mm3", "", 0, own_code("PRIOR_VOLUME", "Volume in the prior scan"), MM3),
    _change("volume_change_percent", "Change (%)", 0, own_code("VOLUME_CHANGE", "Change in volume"), PERCENT),
    _change("doubling_days", "Doubling (days)", 0, own_code("DOUBLING_TIME", "Volume doubling time"), DAYS),
    _change("doubling_days_low", digits=0, path=("doubling_days_interval", 0)),
    _change("doubling_days_high", digits=0, path=("doubling_days_interval", 1)),
    Column("position_mm", "LPS (mm)", 1),
    *(Column(f"{axis}_mm", digits=1, path=("position_mm", index)) for index, axis in enumerate("xyz")),
    Column("review_status", "Review", code=own_code("REVIEW", "Reader's decision")),
    Column("edits", "Edits", code=own_code("EDITS", "Changed by a reader")),
    Column("note", "Note", code=Concept("121106", "DCM", "Comment")),
    Column("tracking_uid"),
)


def finding_record(finding: "Finding") -> Record:
    """A finding as findings.json holds it. What was not measured is None."""
    # The score stays whole: rounding would tie the surest findings, and could put one below the threshold.
    return as_json(asdict(finding)) | {"score": finding.score}


def shown_record(finding: "Finding") -> Record:
    """Its record without the doubling time of a stable lesion, which would be read as growth."""
    record = finding_record(finding)
    if finding.change and finding.change.status == "stable":
        record["change"]["doubling_days"] = None
    return record


def shown_columns(findings: Sequence["Finding"]) -> list[tuple[Column, list[str]]]:
    """The columns of a table for the eye, each with its cells. Those that say nothing are left out."""
    records = [shown_record(finding) for finding in findings]
    cells = {column: [column.text(one) for one in records] for column in COLUMNS if column.heading}
    if all(finding.side in (finding.location or "") for finding in findings if finding.side):
        cells = {column: texts for column, texts in cells.items() if column.key != "side"}
    return [(column, texts) for column, texts in cells.items() if any(texts)]


def as_json(value: Any) -> Any:
    """With numbers rounded, NaN as None, and lists for tuples."""
    if isinstance(value, Concept):
        return value._asdict()
    if isinstance(value, dict):
        return {key: as_json(one) for key, one in value.items()}
    if isinstance(value, tuple | list):
        return [as_json(one) for one in value]
    if isinstance(value, float):
        return round(float(value), _DECIMALS) if math.isfinite(value) else None
    return value
