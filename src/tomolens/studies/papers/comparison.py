"""What the papers that compare methods have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tomolens.datasets.cohort import Series
from tomolens.datasets.splits import known_patients
from tomolens.models.loading import load_model
from tomolens.models.runtime import Model
from tomolens.report.blocks import Cell, Table
from tomolens.studies.comparison import MEASURES
from tomolens.studies.experiment import Experiment, RunResult, finished_models
from tomolens.studies.image_scores import Evaluation, Scoring, evaluate

OURS = "Tomolens default"
# A recipe's name, and the settings that make this variant of it.
Variant = tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class PaperComparison:
    outcomes: Mapping[str, RunResult]
    evaluation: Evaluation

    def table(
        self, name: str, title: str, labels: Sequence[str], measures: Sequence[str], note: str
    ) -> Table:
        """A row for each label that took part. One whose run failed says how."""
        comparison = self.evaluation.comparison
        rows: list[list[Cell]] = []
        for label in labels:
            if label in comparison.methods:
                rows.append([label, *(comparison.mean(label, measure) for measure in measures)])
            elif label in self.outcomes:
                rows.append([f"{label} ({self.outcomes[label].status})", *[None] * len(measures)])
        columns = ["Method", *(MEASURES[measure] for measure in measures)]
        return Table(name, title, columns, rows, " ".join([note, comparison.caption, *self.evaluation.notes]))


def compare_variants(
    experiment: Experiment,
    variants: Mapping[str, Variant],
    untrained: Mapping[str, Model],
    test: list[Series],
    scoring: Scoring,
    notes: Sequence[str] = (),
) -> PaperComparison:
    """Train every variant, and score them with the `untrained` methods and our default for their task."""
    recipes = {label: experiment.recipe(*variant) for label, variant in variants.items()}
    outcomes = {label: experiment.run(label, recipe) for label, recipe in recipes.items()}
    first = next(iter(recipes.values()))
    models, said = {**untrained, **finished_models(outcomes)}, list(notes)
    said += [f"{label}: {outcome.message}" for label, outcome in outcomes.items() if not outcome.model]
    ours = load_model(None, first.task)
    if ours.card and known_patients(test, ours.card.training_keys):
        said.append(f"The {OURS} is left out, because it was trained on one of these test patients.")
    else:
        models[OURS] = ours
        said.append(f"The {OURS} is the shipped model, which had more data and compute than the others.")
    said.append(f"Preset: {first.preset or 'paper'}.")
    return PaperComparison(outcomes, evaluate(models, test, scoring, first.data, said))
