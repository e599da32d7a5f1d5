"""What a row of the task table holds, and the kinds of job that a row can name.

The command line builds its commands from these, so nothing slow is imported until a job runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Protocol, get_args

from annotated_types import Interval

from tomolens.core.concepts import Concept, LesionKind, Window
from tomolens.core.errors import TomolensError

if TYPE_CHECKING:
    from tomolens.core.findings import Detection, Proposal
    from tomolens.core.regions import Region
    from tomolens.core.scan import Scan
    from tomolens.models.loading import ModelChoice
    from tomolens.models.runtime import Model


class Option(NamedTuple):
    """In a job field's annotation: how the command line shows that field.

    Attributes:
        one_scan: It describes one particular scan, so a batch and the node do not take it.
    """

    metavar: str
    help: str
    one_scan: bool = False


if TYPE_CHECKING:
    ModelOption = ModelChoice
    PriorOption = Scan | str | PathLike[str] | None
    PriorFindingsOption = Detection | str | PathLike[str] | None
else:
    ModelOption = Annotated[str | None, Option("M", "A name from `tomolens models`, or a run's folder.")]
    PriorOption = Annotated[
        Path | None, Option("EARLIER", "An earlier scan of this patient, to compare with.", one_scan=True)
    ]
    PriorFindingsOption = Annotated[
        Path | None,
        Option("DIR", "The earlier scan's result, with its review.  [default: found again]", one_scan=True),
    ]


class Result(Protocol):
    @property
    def notes(self) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class Job:
    """A task with its settings. Its fields are the command's options, and its docstring is the help.

    Attributes:
        limits: A few plain sentences on what the task misses or is not for, which open each report.
        runs_alone: Whether a scan is all that it needs, so that a batch, the node or a button can run it.
    """

    limits: ClassVar[tuple[str, ...]] = ()
    runs_alone: ClassVar[bool] = True

    @classmethod
    def options(cls) -> dict[str, tuple[Any, Option]]:
        """Each field's type, and how it is shown."""
        options = {}
        for one in fields(cls):
            kind, *details = get_args(one.type)
            options[one.name] = kind, next(detail for detail in details if isinstance(detail, Option))
        return options

    @property
    def task(self) -> "Task":
        from tomolens.tasks import TASKS

        return next(task for task in TASKS.values() if isinstance(self, task.job))

    @property
    def slicewise(self) -> bool:
        """Whether each slice gives one image, whatever the other slices hold."""
        return False

    def models(self) -> "list[Model]":
        """Those that take part. Asking for them refuses a bad choice before any scan is read."""
        return []

    def settings(self) -> dict[str, Any]:
        """What decides the result, apart from the models."""
        return {key: value for key, value in vars(self).items() if key != "model"}

    def inputs(self) -> list[Path]:
        """The files that it reads beside the scan, which no output may touch."""
        return [value for value in vars(self).values() if isinstance(value, Path)]

    def check(self, scan: "Scan") -> "Scan":
        """The scan with notes on what makes it unusual input, or a refusal if the measures would be wrong."""
        from tomolens.core.suitability import check_input

        window = self.task.window if isinstance(self, FindingsJob) else None
        return check_input(scan, window, for_model=any(model.card for model in self.models()))

    def write(self, scan: "Scan", staged: Path, report: bool = True, label: str = "") -> Result:
        """Process `scan` into a path from `staged_output`, with a report if that is a folder.

        `label` is the user's own name for the scan, which the report shows.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class ImageJob(Job):
    """A task that turns a scan into another."""

    def __call__(self, scan: "Scan") -> "Scan":
        """The result, whose slices are computed as they are asked for."""
        raise NotImplementedError

    def run(self, scan: "Scan") -> "Scan":
        """The whole result, in memory."""
        return self(self.check(scan)).load()

    def write(self, scan: "Scan", staged: Path, report: bool = True, label: str = "") -> "Scan":
        from tomolens.io.names import image_suffix
        from tomolens.io.writing import notes_for, write_into

        scan = self.check(scan)
        if not report or image_suffix(staged):
            result = self(scan)
            write_into(result, staged)
            return result
        from tomolens.report.before_after import BeforeAfter
        from tomolens.report.page import REPORT_FILE

        view = BeforeAfter()
        result = view.watch_output(self(view.watch_input(scan)))
        write_into(result, staged)
        cards = [model.card for model in self.models() if model.card]
        view.write(
            staged / REPORT_FILE,
            self.task.title,
            cards,
            notes_for(result, staged),
            label=label,
            limits=self.limits,
            window=self.task.window,
        )
        return result


@dataclass(frozen=True, kw_only=True)
class FindingsJob(Job):
    """A task that gives findings."""

    prior: PriorOption = None
    prior_series: Annotated[
        str | None, Option("N", "Which of several scans in EARLIER: its number or UID.", one_scan=True)
    ] = None
    prior_findings: PriorFindingsOption = None
    days: Annotated[
        float | None, Option("N", "The days between the scans.  [default: from their dates]", one_scan=True)
    ] = None

    def __call__(self, scan: "Scan") -> "Detection":
        """The findings of this scan alone."""
        raise NotImplementedError

    def run(self, scan: "Scan") -> "Detection":
        """The findings, each with its change if there is a prior scan."""
        scan = self.check(scan)
        if self.prior is not None:
            from tomolens.tasks.detection.follow_up import find_and_follow

            return find_and_follow(self, scan)
        for name in ("prior_series", "prior_findings", "days"):
            if getattr(self, name) is not None:
                raise TomolensError(f"`{name}` needs `prior`, the earlier scan.")
        # Detection, the measures and the pictures each visit the slices, so they are decoded once.
        return self(scan.load())

    def write(self, scan: "Scan", staged: Path, report: bool = True, label: str = "") -> "Detection":
        from tomolens.report.detections import write_detection

        return write_detection(self.run(scan), staged, report, label)


@dataclass(frozen=True)
class DetectorJob(FindingsJob):
    """A task that finds lesions of one kind by itself. `types` are those that a finding may have."""

    types: ClassVar[tuple[str, ...]] = ()

    min_score: Annotated[
        float | None,
        Interval(ge=0, le=1),
        Option("S", "The threshold: the lowest score to keep, from 0 to 1.  [default: the model's own]"),
    ] = None
    model: ModelOption = None

    def models(self) -> "list[Model]":
        """The detector first."""
        from tomolens.models.loading import load_model

        return [load_model(self.model, self.task.name)]

    def settings(self) -> dict[str, Any]:
        # A card's default threshold may change while its network, and so its checksum, does not.
        decision = next((model.decision for model in self.models() if model.decision), None)
        threshold = decision.threshold(self.min_score) if decision else self.min_score
        return super().settings() | {"min_score": threshold}

    def outline(
        self, scan: "Scan", position_mm: tuple[float, float, float], diameter_mm: float | None = None
    ) -> "Proposal":
        """The lesion at an LPS point that a reader chose. `diameter_mm` is their guess at its size."""
        raise TomolensError(f"The task {self.task.name} cannot outline a lesion from a point.")

    def describe(self, scan: "Scan", region: "Region") -> "Proposal":
        """The type and measures of a lesion that a reader outlined."""
        from tomolens.core.findings import Proposal

        return Proposal(region, 1.0, "")

    def assess(self, detection: "Detection") -> "Detection":
        """With what follows from the findings as they now stand, such as the scan's category or burden.

        It is called again after a review, a correction or a follow-up has changed them.
        """
        return detection


@dataclass(frozen=True)
class Task:
    """One row of the table.

    Attributes:
        name: Its command, and the name of its default model.
        title: The heading of its report.
        window: How its results are first shown.
        lesion: For a detector, what it calls a finding, with the DICOM codes of that and of its organ.
        training: The `module:name` of a `TaskData`, which trains and scores, for each kind of model that
            the task uses. A method that learns from other data than its kind is listed by its own name.
    """

    name: str
    title: str
    job: type[Job]
    window: Window
    lesion: tuple[str, Concept, Concept] | None = None
    training: Mapping[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> LesionKind:
        """Only a detector has one."""
        assert self.lesion and issubclass(self.job, DetectorJob)
        name, code, site = self.lesion
        return LesionKind(name, self.title, self.window, code, site, self.job.types, self.job.limits)
