"""One setting varied at a time, from fresh weights."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomolens.core.errors import TomolensError
from tomolens.datasets.splits import split_cohort
from tomolens.report.blocks import Block, Cell, Figure, Table, Text
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.studies.comparison import MEASURES
from tomolens.studies.evaluate import Evaluation, Scoring, evaluate
from tomolens.studies.experiment import Experiment, Outcome, finished
from tomolens.training.kits import kit_for
from tomolens.training.recipe import Recipe, parse_settings, parse_value

_MEASURES = ("psnr", "ssim", "fsim", "rmse_hu", "fwhm_mm", "seconds")


@dataclass(frozen=True)
class Sweep:
    """The runs for each value of `key`, by label, and the scores of those that finished."""

    key: str
    values: Sequence[Any]
    outcomes: Mapping[str, Outcome]
    evaluation: Evaluation

    @property
    def stem(self) -> str:
        return re.sub(r"\W+", "-", self.key)

    def mean(self, label: str, measure: str) -> float:
        """NaN for a run that gave no model."""
        comparison = self.evaluation.comparison
        return comparison.mean(label, measure) if label in comparison.methods else math.nan

    def table(self) -> Table:
        baseline = self.evaluation.baseline
        rows: list[list[Cell]] = [[baseline, "", *(self.mean(baseline, key) for key in _MEASURES), ""]]
        for value, (label, outcome) in zip(self.values, self.outcomes.items(), strict=True):
            scores = [self.mean(label, key) if outcome.model else None for key in _MEASURES]
            rows.append([str(value), outcome.status, *scores, outcome.message])
        columns = [self.key, "Status", *(MEASURES[key] for key in _MEASURES), "Run, or why it failed"]
        caption = " ".join([self.evaluation.comparison.caption, *self.evaluation.notes])
        return Table(f"sweep-{self.stem}", f"Varying {self.key}", columns, rows, caption)

    def plot(self, measures: Sequence[str] = _MEASURES) -> Figure:
        numeric = all(type(value) in (int, float) for value in self.values)
        points = list(zip(self.values if numeric else map(str, self.values), self.outcomes, strict=True))
        x, labels = zip(*(sorted(points) if numeric else points), strict=True)
        log_x = numeric and min(x) > 0 and max(x) >= 20 * min(x)
        baseline = self.evaluation.baseline
        plots = [
            Plot(
                [
                    Curve("trained", x, [self.mean(label, measure) for label in labels]),
                    Curve(baseline, x, [self.mean(baseline, measure)] * len(x), baseline=True),
                ],
                self.key,
                MEASURES[measure],
                log_x=log_x,
            )
            for measure in measures
        ]
        missing = [
            f"{label} ({outcome.status})" for label, outcome in self.outcomes.items() if not outcome.model
        ]
        caption = f"No model, so no point: {', '.join(missing)}." if missing else ""
        return Figure(f"sweep-{self.stem}", f"Measures against {self.key}", line_plot(*plots), caption)

    def pictures(self) -> list[Figure]:
        return [
            Figure(f"{self.stem}-{figure.name}", f"{figure.title}, by {self.key}", figure.png, figure.caption)
            for figure in self.evaluation.comparison.figures()
        ]


def parse_variation(text: str) -> tuple[str, list[Any]]:
    """`key=a,b,c` as the key and its values. A value may itself be a list, as in `[1,2],[3,4]`."""
    ((key, _),) = parse_settings([text]).items()
    listed = text.partition("=")[2]
    values = parse_value(f"[{listed}]")
    if not isinstance(values, list):
        values = [parse_value(value.strip()) for value in listed.split(",") if value.strip()]
    if not values or len(set(map(str, values))) < len(values):
        raise TomolensError(f"--vary needs different values, as in rate=1e-4,1e-3, not '{text}'.")
    return key, values


def sweep(
    experiment: Experiment, name: str | Path, variations: Mapping[str, Sequence[Any]], scoring: Scoring
) -> list[Block]:
    """Scores are on the validation patients, since a sweep chooses a setting and test patients must not."""
    base = experiment.recipe(name)
    recipes = {key: variants(experiment, name, key, values) for key, values in variations.items()}
    if any(key.startswith("split.") and key != "split.train_share" for key in variations):
        raise TomolensError(
            "A sweep cannot vary who is held out: its runs must be scored on the same patients."
        )
    if not split_cohort(experiment.cohort, base.split).validation:
        return sweep(_with_validation(experiment), name, variations, scoring)
    cohort = split_cohort(experiment.cohort, base.split).validation
    blocks: list[Block] = [Text("Data", ["Scored on validation patients. No test patient was looked at."])]
    for key, values in variations.items():
        outcomes = {label: experiment.run(label, recipe) for label, recipe in recipes[key].items()}
        result = Sweep(key, values, outcomes, evaluate(finished(outcomes), cohort, scoring, base.data))
        blocks += [result.table(), result.plot(), *result.pictures()]
    return blocks


def variants(experiment: Experiment, name: str | Path, key: str, values: Sequence[Any]) -> dict[str, Recipe]:
    """A recipe for each value, checked now so that a slip of the pen does not surface hours later."""
    recipes = {f"{key}={value}": experiment.recipe(name, {key: value}) for value in values}
    for recipe in recipes.values():
        kit_for(recipe.task).parse(recipe.data)
    return recipes


def _with_validation(experiment: Experiment) -> Experiment:
    """So few patients that the usual share holds none out: hold one out."""
    patients = len({series.patient for series in split_cohort(experiment.cohort).train})
    if patients < 2 or "split.validation_share" in experiment.settings:
        raise TomolensError("A sweep needs a validation patient beside those that it trains on.")
    settings = {**experiment.settings, "split.validation_share": 1 / patients}
    return Experiment(experiment.cohort, experiment.out, settings)
