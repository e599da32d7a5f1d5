"""Models scored on patients that they have not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tomolens.core.errors import TomolensError
from tomolens.core.regrid import section
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Case, Series
from tomolens.datasets.sampling import DataSettings, chosen_slices
from tomolens.datasets.splits import known_patients, patients_of, split_cohort
from tomolens.metrics.conventions import Convention
from tomolens.models.runtime import Model
from tomolens.report.blocks import Block, Table, Text
from tomolens.studies.comparison import REFERENCE, Comparison, Method, compare_methods
from tomolens.tasks.catalogue import load_model
from tomolens.training.kits import images, kit_for

_SPLITS = ("train", "validation", "test", "all")


@dataclass(frozen=True)
class Scoring:
    """How models are scored.

    Attributes:
        convention: None for the task's own.
        slices: At most this many slices in all, evenly spread.
        repeats: Timed runs of each method.
    """

    convention: Convention | None = None
    slices: int | None = None
    repeats: int = 1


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
        rows = [
            [name, model.card.training if model.card else "Needs no training."]
            for name, model in self.models.items()
        ]
        return Table("methods", "How each method was made", ["Method", "Training"], rows)

    def blocks(self) -> list[Block]:
        return [Text("Data", self.notes), *self.comparison.blocks(), self.methods_table()]


def unseen(
    cohort: list[Series], models: Sequence[Model], split: str | None
) -> tuple[list[Series], list[str]]:
    """The series to score, and notes on the choice.

    By default these are the test patients or, where the data marks none, those that no model trained on.
    """
    if split not in (None, *_SPLITS):
        raise TomolensError(f"The split is one of {', '.join(_SPLITS)}, not '{split}'.")
    test = split_cohort(cohort).test
    chosen = test or cohort if split is None else [s for s in cohort if split in ("all", s.split)]
    if split == "test":
        chosen = test
    if not chosen:
        raise TomolensError(f"The data marks no patient as {split}.")
    keys = [key for model in models if model.card for key in model.card.training_keys]
    seen = known_patients(chosen, keys)
    if not seen:
        return chosen, []
    names = ", ".join(seen)
    if split not in (None, "test"):
        return chosen, [f"A model was trained on {names}, so these scores flatter it."]
    left = [series for series in chosen if series.patient not in seen]
    if test or not left:
        raise TomolensError(
            f"A model was trained on {names}, and cannot be tested on them. "
            "Give other patients, or pass --split all to score them all the same."
        )
    return left, [f"Left out, because a model was trained on them: {names}."]


def evaluate(
    models: Mapping[str, Model],
    cohort: list[Series],
    scoring: Scoring,
    data: Mapping[str, Any] | None = None,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Score `models` on `cohort`. `data` holds the settings by which inputs are simulated, where they are."""
    tasks = {model.task for model in models.values()}
    if len(tasks) != 1:
        raise TomolensError(f"The models must serve one task, not {' and '.join(sorted(tasks))}.")
    kit = kit_for(tasks.pop())
    assert isinstance(kit, images.ImageKit)
    settings = kit.parse(data or {})
    whole = [kit.case(series, settings) for series in kit.usable(cohort, settings)]
    picks = chosen_slices([len(case.reference) for case in whole], DataSettings(slices=scoring.slices))
    wanted = {case.name: indices for case, indices in zip(whole, picks, strict=True) if indices}
    cases = [
        replace(case, reference=_subset(case.reference, wanted[case.name]))
        for case in whole
        if case.name in wanted
    ]

    def on_wanted(method: Method) -> Method:
        return lambda case: _subset(method(case), wanted[case.name])

    methods: dict[str, Method] = {kit.baseline_name: kit.baseline}
    methods |= {name: partial(kit.apply, model) for name, model in models.items()}
    methods = {name: on_wanted(method) for name, method in methods.items()}
    comparison = compare_methods(cases, methods, scoring.convention or kit.convention, None, scoring.repeats)

    said = [f"Patients: {', '.join(patients_of(cases))}.", *notes]
    for how in sorted({case.simulation for case in cases if case.simulation}):
        count = sum(case.simulation == how for case in cases)
        said.append(f"Simulated input in {count} of {len(cases)} scans: {how}.")
    if sum(map(len, picks)) < sum(len(case.reference) for case in whole):
        said.append("The slices are an even sample, and are numbered within it.")
    return Evaluation(comparison, kit.baseline_name, models, methods, cases, said)


def _subset(scan: Scan, indices: list[int]) -> Scan:
    if len(indices) == len(scan):
        return scan
    return replace(
        scan, geometry=section(scan.geometry, indices), voxels=lambda number: scan.slice(indices[number])
    )


def labelled_models(choices: Sequence[str]) -> dict[str, Model]:
    """Each model under its method's name or its folder's, numbered where that would repeat."""
    models: dict[str, Model] = {}
    taken = {
        REFERENCE,
        *(kit.baseline_name for kit in (images.DENOISE, images.UPSCALE, images.UPSCALE_SLICES)),
    }
    for number, choice in enumerate(choices, 1):
        label = Path(choice).resolve().name
        models[f"{label} ({number})" if label in models or label in taken else label] = load_model(choice)
    return models


def input_settings(models: Sequence[Model], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `[data]` settings of the first trained model, which say what input it expects, with `changes`."""
    if other := [key for key in changes if not key.startswith("data.")]:
        raise TomolensError(f"Only keys under data can be set here, not {other[0]}.")
    stored: dict[str, Any] = next((model.card.recipe.get("data", {}) for model in models if model.card), {})
    return {**stored, **{key.removeprefix("data."): value for key, value in changes.items()}}
