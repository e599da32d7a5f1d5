"""Kim et al.: the 14-layer nodule CNN, with and without augmentation, under no penalty, L1 and L2."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tomolens.datasets.splits import known_patients
from tomolens.io.tables import read_csv
from tomolens.metrics.classes import MEASURES
from tomolens.models.loading import load_model
from tomolens.report.blocks import Block, Cell, Figure, Table, conclusion
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.studies.experiment import Experiment, RunResult, finished_models
from tomolens.studies.image_scores import Scoring, methods_table
from tomolens.studies.papers.comparison import OURS
from tomolens.tasks.nodules import classifier_scores
from tomolens.tasks.nodules.patch_examples import PatchSet
from tomolens.training.recipe import Recipe

TITLE = "The 14-layer nodule CNN, reproduced"

_ACCURACY = "validation/accuracy"
_PAPER = {
    "Plain": 0.9179,
    "L1": 0.9239,
    "L2": 0.9252,
    "Augmented": 0.9352,
    "Augmented, L1": 0.9366,
    "Augmented, L2": 0.9375,
}
# The paper gives no weight. For each power, these are tried without augmentation.
_WEIGHTS = {1: (1e-6, 1e-5, 1e-4), 2: (1e-5, 1e-4, 1e-3)}


def reproduce(experiment: Experiment, test: list[PatchSet], scoring: Scoring) -> list[Block]:
    base = experiment.recipe("nodule-cnn")
    runs: dict[str, RunResult] = {}

    def run(augmented: bool, power: int = 2, weight: float = 0.0) -> RunResult:
        label = ("Augmented" if augmented else "Plain") + (f", L{power} x {weight:g}" if weight else "")
        changes = {"updates.network.losses.penalty": {"power": power, "weight": weight}}
        recipe = experiment.recipe("nodule-cnn", changes | ({} if augmented else _unaugmented(base)))
        runs[label] = experiment.run(label, recipe)
        return runs[label]

    plain, augmented = {"Plain": run(False)}, {"Augmented": run(True)}
    for power, weights in _WEIGHTS.items():
        trials = {weight: run(False, power, weight) for weight in weights}
        best = max(trials, key=lambda weight: _validated(trials[weight], "AUC") or 0)
        plain[f"L{power}"], augmented[f"Augmented, L{power}"] = trials[best], run(True, power, best)

    variants = plain | augmented
    models, note = finished_models(variants), f"Preset: {base.preset or 'paper'}."
    ours = load_model(None, base.task)
    if ours.card and known_patients(test, ours.card.training_keys):
        note += f" The {OURS} is left out, because it was trained on one of these test patients."
    else:
        models[OURS] = ours
        note += f" The {OURS} is the shipped model, which had more data and compute than the others."
    results = classifier_scores.classify_all(models, test)
    rows: list[list[Cell]] = [
        [label, *map(results[label].value, MEASURES), _PAPER.get(label)]
        if label in results
        else [f"{label} ({variants[label].status})", *[None] * len(MEASURES), _PAPER[label]]
        for label in variants | models
    ]
    note += " The paper had its own patches, 65% of them nodules, so its accuracy is not comparable."
    columns = ["Method", *MEASURES, "The paper's accuracy"]
    table = Table(
        "variants", "The six variants", columns, rows, f"{classifier_scores.caption(results)} {note}"
    )
    return [
        table,
        _choice(runs, variants),
        _figure("rate", "Learning rate", "rate", plain, augmented),
        _figure("accuracy", "Validation accuracy", _ACCURACY, plain, augmented),
        *classifier_scores.details(results),
        methods_table(models),
        conclusion(table.leader("AUC"), "In the paper, augmentation with the L2 penalty is best."),
    ]


def _unaugmented(base: Recipe) -> dict[str, Any]:
    """The paper trains these for half as long, so through the first half of the schedule."""
    middle = float(np.interp(0.5 - 1e-6, *np.transpose(base.schedule)))
    schedule = [*((2 * share, factor) for share, factor in base.schedule if share < 0.5), (1.0, middle)]
    changes = {"data.augment": "none", "schedule": schedule}
    if base.steps:
        return changes | {"steps": -(-base.steps // 2)}
    return changes | ({"epochs": base.epochs / 2} if base.epochs else {})


def _validated(outcome: RunResult, measure: str) -> float | None:
    model = outcome.model
    scores = model.card.scores if model and model.card else []
    return next((score.value for score in scores if score.name == measure), None)


def _choice(runs: Mapping[str, RunResult], variants: Mapping[str, RunResult]) -> Table:
    rows: list[list[Cell]] = [
        [
            label,
            outcome.status,
            *(_validated(outcome, measure) for measure in ("Accuracy", "AUC")),
            next((name for name, chosen in variants.items() if chosen is outcome), ""),
            outcome.message,
        ]
        for label, outcome in runs.items()
    ]
    columns = ["Setting", "Status", "Accuracy", "AUC", "Variant", "Run, or why it failed"]
    caption = "Each penalty's weight is the one with the best AUC here, without augmentation."
    return Table("validation", "Every run on the validation patients", columns, rows, caption)


def _figure(name: str, title: str, curve: str, *sides: Mapping[str, RunResult]) -> Figure:
    """The paper's two panels. Each penalty keeps its colour in both."""
    plots = []
    for heading, outcomes in zip(("Without augmentation", "With augmentation"), sides, strict=True):
        curves = []
        for label, outcome in zip(("No penalty", "L1", "L2"), outcomes.values(), strict=True):
            rows = read_csv(outcome.folder.curves) if outcome.folder else []
            points = [(int(row["step"]), float(row["value"])) for row in rows if row["curve"] == curve]
            # A run's last validation is in its card.
            if curve == _ACCURACY and rows:
                points.append((max(int(row["step"]) for row in rows), _validated(outcome, "Accuracy") or 0))
            curves.append(Curve(label, [step for step, _ in points], [value for _, value in points]))
        plots.append(Plot(curves, "Step", title, heading))
    return Figure(name, f"{title} by step", line_plot(*plots))
