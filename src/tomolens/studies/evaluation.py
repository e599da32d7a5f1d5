"""`tomolens evaluate` for any task: who is compared, on which patients, by that task's own study."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tomolens.core.errors import TomolensError, list_names
from tomolens.datasets.cohort import Data, data_paths
from tomolens.datasets.labelled import LIDC_KIND, Labelled, open_labelled
from tomolens.datasets.splits import patients_of
from tomolens.io.names import expand_path
from tomolens.io.output import staged_output
from tomolens.models.loading import load_model
from tomolens.models.runtime import Model
from tomolens.report.blocks import Block, Cell, Table, Text, conclusion
from tomolens.report.results import write_results
from tomolens.report.tables import markdown_section, plain
from tomolens.studies import image_scores as images
from tomolens.studies.comparison import REFERENCE
from tomolens.studies.held_out import unseen
from tomolens.tasks import TASKS, detector_for, is_detector, task_data_for
from tomolens.tasks.detection.candidates import Detector, model_detector, submission_detector
from tomolens.tasks.detection.scores import DetectorScores
from tomolens.training.image_data import ImageTaskData
from tomolens.training.task_data import Scores

Choice = Model | str | Path
# Each is a model, or the path of a LUNA16 submission.
Methods = Mapping[str, Model | Path]


@dataclass(frozen=True, repr=False)
class Assessment:
    """The result of `evaluate`. `assessment["summary"]` gives that table's rows, each keyed by column.

    Attributes:
        notes: What the scores were measured on, and what may flatter them.
        overview: The tables to print.
        details: The other tables.
        blocks: Makes the whole report, figures included.
        settings: What JSON records beside the tables.
    """

    notes: Sequence[str]
    overview: Sequence[Table]
    details: Sequence[Table]
    blocks: Callable[[], list[Block]]
    settings: Mapping[str, object] = field(default_factory=dict)

    def __getitem__(self, name: str) -> list[dict[str, Cell]]:
        tables = {table.name: table for table in (*self.overview, *self.details)}
        if name not in tables:
            raise KeyError(f"There is no table '{name}', only {', '.join(tables)}.")
        return [dict(zip(tables[name].columns, map(plain, row), strict=True)) for row in tables[name].rows]

    def __repr__(self) -> str:
        return "\n\n".join([*map(markdown_section, self.overview), *(f"Note: {note}" for note in self.notes)])

    def write(self, folder: Path) -> None:
        write_results(folder, "Evaluation", self.blocks())


def evaluate(
    models: Choice | Sequence[Choice],
    data: Data,
    out: str | Path | None = None,
    *,
    split: str | None = None,
    overwrite: bool = False,
) -> Assessment:
    """Score models of one task on the same patients, with intervals and paired differences.

    Args:
        models: Methods' names, runs' folders, `Model`s, or LUNA16 submissions (CSV).
        data: One or more folders or CSV files of scans.
        out: A folder to make, for the tables, the figures and report.html.
        split: train, validation, test or all. By default, patients that no model has seen.
        overwrite: Replace what Tomolens wrote to `out` before.

    Returns:
        The tables and their notes.

    Raises:
        TomolensError: The models serve different tasks, one was trained on a test patient, or the data
            lacks what the task is scored against.

    Example:
        >>> rows = tl.evaluate(["denoise", "tv"], data="study/")["summary"]
    """
    methods = named_methods([models] if isinstance(models, Choice) else models)
    with staged_output(out, overwrite, data_paths(data)) if out else nullcontext() as folder:
        result = assess(methods, data, split, images.Scoring(), {})
        if folder:
            result.write(folder)
    return result


def named_methods(choices: Sequence[Choice]) -> Methods:
    """Each under its method's name, or its folder's or file's, numbered where that would repeat."""
    methods: dict[str, Model | Path] = {}
    for number, choice in enumerate(choices, 1):
        method = _method(choice)
        label = choice.name if isinstance(choice, Model) else Path(choice).resolve().name
        label = f"{label} ({number})" if label in methods or label in _taken_labels(method) else label
        methods[label] = method
    return methods


def _taken_labels(method: Model | Path) -> set[str]:
    """The rows that a comparison of images has of its own."""
    task_data = (
        task_data_for(method.task) if isinstance(method, Model) and images.makes_images(method.task) else None
    )
    return {REFERENCE, task_data.baseline_name} if isinstance(task_data, ImageTaskData) else set()


def _method(choice: Choice) -> Model | Path:
    if isinstance(choice, Model):
        return choice
    path = expand_path(choice)
    is_table = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv")) and not path.is_dir()
    return path if is_table else load_model(choice)


def task_of(methods: Methods) -> str:
    tasks = {
        method.task if isinstance(method, Model) else detector_for(LIDC_KIND).name
        for method in methods.values()
    }
    if len(tasks) != 1:
        raise TomolensError(f"The models must serve one task, not {' and '.join(sorted(tasks)) or 'none'}.")
    return tasks.pop()


def assess(
    methods: Methods, data: Data, split: str | None, scoring: images.Scoring, changes: Mapping[str, Any]
) -> Assessment:
    """`scoring` and `changes`, to how inputs are simulated, are for the tasks that make images."""
    task = task_of(methods)
    models = {name: model for name, model in methods.items() if isinstance(model, Model)}
    if is_detector(task):
        return _detectors(methods, models, task, data, split)
    inputs = images.input_settings(list(models.values()), changes)
    cohort, notes = unseen(task_data_for(task).open(data), list(models.values()), split)
    notes += [caveat for model in models.values() for caveat in model.caveats]
    if images.makes_images(task):
        result = images.evaluate(models, cohort, scoring, inputs, notes)
        comparison = result.comparison
        settings = {"convention": asdict(comparison.convention)}
        return Assessment(result.notes, comparison.overview(), comparison.details(), result.blocks, settings)
    notes = [f"Patients: {list_names(patients_of(cohort))}.", *notes, *_tuned_on(cohort, [*models.values()])]
    return _assessment(notes, task_data_for(task).score(models, cohort), models)


def _detectors(
    methods: Methods, models: Mapping[str, Model], task: str, data: Data, split: str | None
) -> Assessment:
    everything = open_labelled(data, TASKS[task].kind.name, needs_scans=bool(models))
    labelled = [series for series in everything if series.labelled]
    if not labelled:
        raise TomolensError(
            f"No scan in the data has labels for {task}. Give each a mask, as X_mask.nii.gz for X.nii.gz, or "
            "see docs/labels.md for the other layouts."
        )
    detectors: dict[str, Detector] = {
        name: model_detector(one) if isinstance(one, Model) else submission_detector(one, labelled)
        for name, one in methods.items()
    }
    used = [model for detector in detectors.values() for model in detector.models]
    cohort, notes = unseen(labelled, used, split)
    notes = [f"Patients: {list_names(patients_of(cohort))}.", *notes, *_tuned_on(cohort, used)]
    notes += [caveat for model in models.values() for caveat in model.caveats]
    scores = DetectorScores(detectors, cohort)
    notes += _label_notes(everything, cohort)
    return _assessment(
        notes,
        Scores(scores.overview(), scores.details(), scores.figures, scores.notes(), scores.conclusion()),
        models,
    )


def _tuned_on(cohort: list[Any], models: Sequence[Model]) -> list[str]:
    tuned = {code for model in models if model.card for code in model.card.validation_patients}
    shared = [code for code in patients_of(cohort) if code in tuned]
    return (
        [f"A model was validated on {list_names(shared)}, so these scores may flatter it."] if shared else []
    )


def _label_notes(everything: Sequence[Labelled], scored: Sequence[Labelled]) -> list[str]:
    notes = []
    if unlabelled := [series.name for series in everything if not series.labelled]:
        notes.append(f"Left out, because they have no labels: {list_names(unlabelled)}.")
    if own := [series.name for series in scored if series.labels and series.labels.uncorrected]:
        notes.append(
            f"The masks of {list_names(own)} are a detector's own, unchanged, which flatters that detector."
        )
    return notes


def _assessment(notes: list[str], scores: Scores, models: Mapping[str, Model]) -> Assessment:
    notes, made = [*notes, *scores.notes], [images.methods_table(models)] if models else []

    def blocks() -> list[Block]:
        first = scores.overview[0]
        opening = conclusion(*scores.conclusion or [first.leader(first.columns[1])])
        return [opening, Text("Data", notes), *scores.overview, *scores.figures(), *scores.details, *made]

    return Assessment(notes, scores.overview, scores.details, blocks)
