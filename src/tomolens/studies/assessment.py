"""`tomolens evaluate` for any task: who is compared, on which patients, by that task's own study."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tomolens.core.errors import TomolensError
from tomolens.datasets.cohort import Data, data_paths
from tomolens.datasets.labelled import Labelled, open_labelled
from tomolens.datasets.patients import listed
from tomolens.datasets.splits import patients_of
from tomolens.io.names import expanded
from tomolens.io.output import staged_output
from tomolens.models.runtime import Model
from tomolens.report.blocks import Block, Cell, Figure, Table, Text
from tomolens.report.results import write_results
from tomolens.report.tables import markdown_section, plain
from tomolens.studies import evaluate as images
from tomolens.studies.comparison import REFERENCE
from tomolens.studies.finder_scores import FinderScores
from tomolens.studies.finders import Finder, model_finder, submission_finder
from tomolens.studies.held_out import unseen
from tomolens.tasks.catalogue import load_model
from tomolens.training.kits import kit_for

Choice = Model | str | Path
# Each is a model, or the path of a LUNA16 submission.
Entrants = Mapping[str, Model | Path]


@dataclass(frozen=True, repr=False)
class Assessment:
    """`assessment["summary"]` is that table's rows, each keyed by column.

    Attributes:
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
    """
    entrants = named_entrants([models] if isinstance(models, Choice) else models)
    with staged_output(out, overwrite, data_paths(data)) if out else nullcontext() as folder:
        result = assess(entrants, data, split, images.Scoring(), {})
        if folder:
            result.write(folder)
    return result


def named_entrants(choices: Sequence[Choice]) -> Entrants:
    """Each under its method's name, or its folder's or file's, numbered where that would repeat."""
    entrants: dict[str, Model | Path] = {}
    taken = {REFERENCE, *(kit.baseline_name for kit in images.IMAGE_KITS)}
    for number, choice in enumerate(choices, 1):
        label = choice.name if isinstance(choice, Model) else Path(choice).resolve().name
        label = f"{label} ({number})" if label in entrants or label in taken else label
        entrants[label] = _entrant(choice)
    return entrants


def _entrant(choice: Choice) -> Model | Path:
    if isinstance(choice, Model):
        return choice
    path = expanded(choice)
    is_table = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv")) and not path.is_dir()
    return path if is_table else load_model(choice)


def task_of(entrants: Entrants) -> str:
    tasks = {entrant.task if isinstance(entrant, Model) else "nodules" for entrant in entrants.values()}
    if len(tasks) != 1:
        raise TomolensError(f"The models must serve one task, not {' and '.join(sorted(tasks)) or 'none'}.")
    return tasks.pop()


def assess(
    entrants: Entrants, data: Data, split: str | None, scoring: images.Scoring, changes: Mapping[str, Any]
) -> Assessment:
    """`scoring` and `changes`, to how inputs are simulated, are for the tasks that make images."""
    task = task_of(entrants)
    models = {name: model for name, model in entrants.items() if isinstance(model, Model)}
    if task in ("nodules", "bones"):
        return _finders(entrants, models, task, data, split)
    inputs = images.input_settings(list(models.values()), changes)
    cohort, notes = unseen(kit_for(task).open(data), list(models.values()), split)
    notes += [caveat for model in models.values() for caveat in model.caveats]
    if images.makes_images(task):
        result = images.evaluate(models, cohort, scoring, inputs, notes)
        comparison = result.comparison
        settings = {"convention": asdict(comparison.convention)}
        return Assessment(result.notes, comparison.overview(), comparison.details(), result.blocks, settings)
    notes = [f"Patients: {listed(patients_of(cohort))}.", *notes, *_tuned_on(cohort, [*models.values()])]
    if task == "nodule-outline":
        from tomolens.studies.outliner_scores import OutlinerScores

        scores = OutlinerScores(models, cohort)
        return _assessment(notes, scores.overview(), scores.details(), scores.figures, models)
    from tomolens.studies.patch_scores import evaluate_patches

    blocks = evaluate_patches(models, cohort)
    notes += [line for block in blocks if isinstance(block, Text) for line in block.paragraphs]
    tables = [block for block in blocks if isinstance(block, Table)]
    figures = [block for block in blocks if isinstance(block, Figure)]
    return _assessment(notes, tables[:1], tables[1:], lambda: figures, models)


def _finders(
    entrants: Entrants, models: Mapping[str, Model], task: str, data: Data, split: str | None
) -> Assessment:
    everything = open_labelled(
        data, "nodule" if task == "nodules" else "bone lesion", needs_scans=bool(models)
    )
    labelled = [series for series in everything if series.labelled]
    if not labelled:
        raise TomolensError(
            f"No scan in the data has labels for {task}. Give each a mask, as X_mask.nii.gz for X.nii.gz, or "
            "see docs/labels.md for the other layouts."
        )
    finders: dict[str, Finder] = {
        name: model_finder(one) if isinstance(one, Model) else submission_finder(one, labelled)
        for name, one in entrants.items()
    }
    used = [model for finder in finders.values() for model in finder.models]
    cohort, notes = unseen(labelled, used, split)
    notes = [f"Patients: {listed(patients_of(cohort))}.", *notes, *_tuned_on(cohort, used)]
    notes += [caveat for model in models.values() for caveat in model.caveats]
    scores = FinderScores(finders, cohort)
    notes += [*_label_notes(everything, cohort), *scores.notes()]
    return _assessment(notes, scores.overview(), scores.details(), scores.figures, models)


def _tuned_on(cohort: list[Any], models: Sequence[Model]) -> list[str]:
    tuned = {code for model in models if model.card for code in model.card.validation_patients}
    shared = [code for code in patients_of(cohort) if code in tuned]
    return [f"A model was validated on {listed(shared)}, so these scores may flatter it."] if shared else []


def _label_notes(everything: Sequence[Labelled], scored: Sequence[Labelled]) -> list[str]:
    notes = []
    if unlabelled := [series.name for series in everything if not series.labelled]:
        notes.append(f"Left out, because they have no labels: {listed(unlabelled)}.")
    if own := [series.name for series in scored if series.labels and series.labels.uncorrected]:
        notes.append(f"The masks of {listed(own)} are a finder's own, unchanged, which flatters that finder.")
    return notes


def _assessment(
    notes: list[str],
    overview: list[Table],
    details: list[Table],
    figures: Callable[[], list[Figure]],
    models: Mapping[str, Model],
) -> Assessment:
    methods = [images.methods_table(models)] if models else []
    return Assessment(
        notes, overview, details, lambda: [Text("Data", notes), *overview, *figures(), *details, *methods]
    )
