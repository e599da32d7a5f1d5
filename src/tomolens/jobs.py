"""One task from INPUT to OUT: what the command line, the node and a batch all run."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import Field, TypeAdapter, ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection
from tomolens.core.scan import Scan
from tomolens.core.settings import problems
from tomolens.io.names import expanded, image_suffix
from tomolens.io.output import staged_output
from tomolens.io.reading import open_scan
from tomolens.io.writing import notes_for, write_into
from tomolens.models.registry import METHODS
from tomolens.models.runtime import Model
from tomolens.tasks.catalogue import load_model
from tomolens.tasks.denoise import denoise
from tomolens.tasks.upscale import upscale, upscalers


class _Task:
    @property
    def slicewise(self) -> bool:
        """Whether each slice gives one image, whatever the other slices hold."""
        return False

    def settings(self) -> dict[str, Any]:
        """What decides the result, apart from the models."""
        return {key: value for key, value in vars(self).items() if key not in ("task", "model")}


@dataclass(frozen=True)
class Denoise(_Task):
    model: str | None = None
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
    task: Literal["denoise"] = "denoise"

    @property
    def slicewise(self) -> bool:
        return True

    def models(self) -> list[Model]:
        return [load_model(self.model, "denoise")]

    def __call__(self, scan: Scan) -> Scan:
        return denoise(scan, self.model, self.strength)


@dataclass(frozen=True)
class Upscale(_Task):
    model: tuple[str, ...] = ()
    scale: int | None = None
    slice_mm: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    task: Literal["upscale"] = "upscale"

    @property
    def slicewise(self) -> bool:
        return self.slice_mm is None

    def models(self) -> list[Model]:
        return list(upscalers(self.scale, self.slice_mm, self.model).values())

    def __call__(self, scan: Scan) -> Scan:
        return upscale(scan, self.scale, self.slice_mm, self.model)


@dataclass(frozen=True)
class Simulate(_Task):
    dose: Annotated[float, Field(ge=0.01, le=1)] = 0.25
    seed: Annotated[int, Field(ge=0)] = 0
    task: Literal["simulate"] = "simulate"

    def models(self) -> list[Model]:
        return []

    def __call__(self, scan: Scan) -> Scan:
        from tomolens.tasks.simulate import simulate  # SciPy is slow to import

        return simulate(scan, self.dose, self.seed)


@dataclass(frozen=True)
class Search(_Task):
    """A task that gives findings."""

    model: str | None = None
    min_score: Annotated[float, Field(ge=0, le=1)] | None = None

    def settings(self) -> dict[str, Any]:
        # A card's default threshold may change while its network, and so its checksum, does not.
        decision = next((model.decision for model in self.models() if model.decision), None)
        return {"min_score": decision.threshold(self.min_score) if decision else self.min_score}

    def models(self) -> list[Model]:
        raise NotImplementedError


@dataclass(frozen=True)
class Nodules(Search):
    task: Literal["nodules"] = "nodules"

    def models(self) -> list[Model]:
        from tomolens.tasks.nodules import nodule_models  # SciPy is slow to import

        return list(nodule_models(self.model).values())

    def __call__(self, scan: Scan) -> Detection:
        from tomolens.tasks.nodules import find_nodules

        return find_nodules(scan, self.model, self.min_score)


@dataclass(frozen=True)
class Bones(Search):
    task: Literal["bones"] = "bones"

    def models(self) -> list[Model]:
        return [load_model(self.model, "bones")]

    def __call__(self, scan: Scan) -> Detection:
        from tomolens.tasks.bones import find_bone_lesions  # SciPy is slow to import

        return find_bone_lesions(scan, self.model, self.min_score)


# A task with its settings. Calling one gives its findings, or a scan that is computed as it is written.
Job = Denoise | Upscale | Simulate | Nodules | Bones
_TITLES = {"denoise": "Denoising", "upscale": "Upscaling", "simulate": "Simulated low dose"}


def make_job(task: str, settings: Mapping[str, Any], folder: Path = Path()) -> Job:
    """A checked job, from settings as typed or as read from TOML. A run's folder is sought from `folder`."""
    kinds = {kind.task: kind for kind in get_args(Job)}
    if task not in kinds:
        raise TomolensError(f"There is no task '{task}'. The tasks are {', '.join(kinds)}.")
    types = {field.name: field.type for field in fields(kinds[task]) if field.name != "task"}
    values = {}
    for name, value in settings.items():
        key = name.replace("-", "_")
        if key not in types:
            raise TomolensError(f"The task {task} has no setting '{name}'. It has: {', '.join(types)}.")
        items = value if isinstance(value, list) else [value]
        if key == "model":
            items = [_located(str(item), folder) for item in items]
        values[key] = items[0] if len(items) == 1 and get_origin(types[key]) is not tuple else items
    try:
        job = TypeAdapter(kinds[task]).validate_python(values)
    except ValidationError as error:
        raise TomolensError(f"Bad settings for {task}. {problems(error)}.") from error
    job.models()
    return job


def _located(model: str, folder: Path) -> str:
    """Absolute, since a worker may run in another folder."""
    run = folder / expanded(model)
    return str(run.absolute()) if model and model not in METHODS and run.is_dir() else model


def describe(job: Job) -> str:
    """All that decides a job's result. A model counts by its checksum, wherever it lies."""
    parts = [job.task, *(f"model {model.identity}" for model in job.models())]
    return ", ".join(parts + [f"{key} {value}" for key, value in job.settings().items() if value is not None])


def job_key(job: Job) -> str:
    """A short name for `describe(job)`, by which stored results are recognised."""
    return f"{job.task}-{hashlib.sha256(describe(job).encode()).hexdigest()[:8]}"


def run_job(
    job: Job, source: Path, out: Path, series: str | None = None, overwrite: bool = False, report: bool = True
) -> Scan | Detection:
    """Read `source`, and write the result to `out`, whole or not at all. Returns it, for its notes."""
    describe(job)  # A bad model or threshold is refused before anything is read.
    with staged_output(out, overwrite, [source]) as staged:
        return write_result(job, open_scan(source, series), staged, report)


def write_result(job: Job, scan: Scan, staged: Path, report: bool = True) -> Scan | Detection:
    """Process `scan` into a path from `staged_output`, with a report if that is a folder."""
    if isinstance(job, Nodules | Bones):
        from tomolens.report.detections import write_detection

        # The search, the measures and the pictures each visit the slices, so they are decoded once.
        return write_detection(job(scan.loaded()), staged, report)
    if not report or image_suffix(staged):
        result = job(scan)
        write_into(result, staged)
        return result
    from tomolens.report.before_after import BeforeAfter
    from tomolens.report.page import REPORT_FILE

    view = BeforeAfter()
    result = view.watch_output(job(view.watch_input(scan)))
    write_into(result, staged)
    cards = [model.card for model in job.models() if model.card]
    view.write(staged / REPORT_FILE, _TITLES[job.task], cards, notes_for(result, staged))
    return result
