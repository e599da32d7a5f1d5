"""review.json: what a reader decided about a result's findings."""

import codecs
import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator

from tomolens.core.change import Position
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, ReviewStatus
from tomolens.core.settings import Settings, problems
from tomolens.io.output import write_atomically
from tomolens.io.results.snapshot import MOST_LABELS, snapshot_record

REVIEW_FILE = "review.json"
MOST_GROWTH_MM = 20.0
LARGEST_DIAMETER_MM = 300.0
_MOST_MB = 50
_LONGEST_NOTE = 2000


class Added(Settings):
    """Where a reader clicked, LPS, or the middle and the length of a drag across the lesion."""

    position_mm: Position
    diameter_mm: Annotated[float, Field(gt=0, le=LARGEST_DIAMETER_MM)] | None = None


class Decision(Settings):
    """All that a reader did to one finding. What is None stays as the result has it.

    Attributes:
        label: The finding's or the faint candidate's. An added lesion takes one that is not in use.
        grow_mm: How far its outline is moved outward, in all. A negative distance shrinks it.
        added: For a lesion that the result lacks. It counts unless it is rejected.
        prior_match: Where it really lay in the prior scan, LPS, or "new".
    """

    label: Annotated[int, Field(ge=1, le=MOST_LABELS)]
    status: ReviewStatus | None = None
    type: str | None = None
    note: Annotated[str, Field(max_length=_LONGEST_NOTE)] | None = None
    grow_mm: Annotated[float, Field(ge=-MOST_GROWTH_MM, le=MOST_GROWTH_MM)] = 0.0
    added: Added | None = None
    prior_match: Position | Literal["new"] | None = None


class Review(Settings):
    """A reader's decisions, with the result that they are about, so that the file is whole by itself.

    Attributes:
        scan: The scan's code.
        kind: Such as "nodule".
        result_code: Changes if the result is made again with other findings.
        finished: The reader is done with this scan.
        result: The result's snapshot. Without it, the result is that in the file's own folder.
    """

    format_version: Literal[1] = 1
    scan: str
    kind: str
    result_code: str
    finished: bool = False
    decisions: tuple[Decision, ...] = ()
    result: dict[str, Any] | None = Field(None, repr=False)

    @field_validator("decisions")
    @classmethod
    def _one_each(cls, decisions: tuple[Decision, ...]) -> tuple[Decision, ...]:
        if len({decision.label for decision in decisions}) < len(decisions):
            raise ValueError("a label has two decisions")
        return decisions

    @classmethod
    def blank(cls, detection: Detection) -> Self:
        """With no decision yet. It holds no path and no header value."""
        result = snapshot_record(detection)
        code = result_code(detection)
        return cls(scan=result["scan_code"], kind=detection.kind, result_code=code, result=result)

    @classmethod
    def parse(cls, data: bytes | str, name: str = "The review") -> Self:
        """From JSON. `name` opens the message if it is refused."""
        try:
            return cls.model_validate_json(data)
        except ValidationError as error:
            keys = {one["loc"]: one["type"] for one in error.errors()}
            if keys.get(("result_code",)) == "missing":
                cause = f"it has no result_code, as a {REVIEW_FILE} from the viewer or a report does"
            elif ("format_version",) in keys:
                cause = "its format version is not 1. If a later release wrote it, upgrade Tomolens"
            else:
                cause = problems(error)
            raise TomolensError(f"{name} is not a review that can be read: {cause}.") from error

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise TomolensError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
        if path.stat().st_size > _MOST_MB * 2**20:
            raise TomolensError(f"{path} is over {_MOST_MB} MB, which no review is.")
        return cls.parse(path.read_bytes().removeprefix(codecs.BOM_UTF8), str(path))

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1).encode() + b"\n")


def result_code(detection: Detection) -> str:
    """Eight characters that tell whether a label still means the same lesion."""
    lesions = [(finding.label, finding.tracking_uid) for finding, _ in detection.lesions]
    return hashlib.sha256(repr(lesions).encode()).hexdigest()[:8]
