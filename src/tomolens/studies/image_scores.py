"""Denoisers and upscalers scored against their references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tomolens.core.errors import TomolensError
from tomolens.core.grids import section
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Case, Series
from tomolens.datasets.sampling import DataSettings, chosen_slices
from tomolens.datasets.splits import patients_of
from tomolens.metrics.conventions import Convention
from tomolens.models.runtime import Model
from tomolens.report.blocks import Block, Table, Text
from tomolens.studies.comparison import Comparison, Method, compare_methods
from tomolens.studies.quality.study import describe_settings, process_of
from tomolens.tasks import TASKS, is_detector, task_data_for
from tomolens.training.image_data import ImageTaskData


@dataclass(frozen=True)
class Scoring:
    """How models are scored.

    Attributes:
        convention: None for the task's own.
        slices: At most this many slices in all, evenly spread.
        repeats: Timed runs of each method.
        settings: Of the task's command, such as `like_dose`. Without any, a model's whole change is scored.
    """

    convention: Convention | None = None
    slices: int | None = None
    repeats: int = 1
    settings: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    """`baseline` names the row that no model made. `notes` say what the scores were measured on."""

    comparison: Comparison
    baseline: str
    models: Mapping[str, Model]
    methods: Mapping[str, Method]
    cases: Sequence[Case]
    notes: Sequence[str]

    def methods_table(self) -> Table:
        return methods_table(self.models)

    def blocks(self) -> list[Block]:
        return [*self.comparison.blocks(), Text("Data", self.notes), self.methods_table()]


def methods_table(models: Mapping[str, Model]) -> Table:
    rows = [
        [name, model.card.training if model.card else "Needs no training."] for name, model in models.items()
    ]
    return Table("methods", "How each method was made", ["Method", "Training"], rows)


def makes_images(task: str) -> bool:
    return not is_detector(task) and isinstance(task_data_for(task), ImageTaskData)


def evaluate(
    models: Mapping[str, Model],
    cohort: list[Series],
    scoring: Scoring,
    data: Mapping[str, Any] | None = None,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Score `models` on `cohort`. `data` holds the settings by which inputs are simulated, where they are."""
    (task,) = {model.task for model in models.values()}
    task_data = task_data_for(task)
    assert isinstance(task_data, ImageTaskData)
    settings = task_data.parse(data or {})
    whole = [task_data.case(series, settings) for series in task_data.usable(cohort, settings)]
    picks = chosen_slices([len(case.reference) for case in whole], DataSettings(slices=scoring.slices))
    wanted = {case.name: indices for case, indices in zip(whole, picks, strict=True) if indices}
    cases = [
        replace(case, reference=_subset(case.reference, wanted[case.name]))
        for case in whole
        if case.name in wanted
    ]

    def on_wanted(method: Method) -> Method:
        return lambda case: _subset(method(case), wanted[case.name])

    methods: dict[str, Method] = {task_data.baseline_name: task_data.baseline}
    methods |= {name: partial(task_data.apply, model) for name, model in models.items()}
    if scoring.settings:
        jobs = {name: process_of(model, **scoring.settings) for name, model in models.items()}
        methods |= {name: partial(lambda job, case: job(case.input), job) for name, job in jobs.items()}
        notes = [*notes, f"Every model ran with {describe_settings(next(iter(jobs.values())))}."]
    elif task in TASKS and "strength" in TASKS[task].job.options():
        notes = [*notes, "Every model ran at full strength."]
    methods = {name: on_wanted(method) for name, method in methods.items()}
    comparison = compare_methods(
        cases, methods, scoring.convention or task_data.convention, None, scoring.repeats
    )

    said = [f"Patients: {', '.join(patients_of(cases))}.", *notes]
    for how in sorted({case.simulation for case in cases if case.simulation}):
        count = sum(case.simulation == how for case in cases)
        said.append(f"Simulated input in {count} of {len(cases)} scans: {how}.")
    if sum(map(len, picks)) < sum(len(case.reference) for case in whole):
        said.append("The slices are an even sample, and are numbered within it.")
    return Evaluation(comparison, task_data.baseline_name, models, methods, cases, said)


def _subset(scan: Scan, indices: list[int]) -> Scan:
    if len(indices) == len(scan):
        return scan
    return replace(
        scan, geometry=section(scan.geometry, indices), voxels=lambda number: scan.slice(indices[number])
    )


def input_settings(models: Sequence[Model], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `[data]` settings of the first trained model, which say what input it expects, with `changes`."""
    if other := [key for key in changes if not key.startswith("data.")]:
        raise TomolensError(f"Only keys under data can be set here, not {other[0]}.")
    stored: dict[str, Any] = next((model.card.recipe.get("data", {}) for model in models if model.card), {})
    return {**stored, **{key.removeprefix("data."): value for key, value in changes.items()}}
