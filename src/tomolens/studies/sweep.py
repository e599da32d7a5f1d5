"""One setting varied at a time, from fresh weights."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.datasets.splits import split_cohort
from tomolens.models.card import Score
from tomolens.report.blocks import Block, Cell, Figure, Table, Text, conclusion
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.studies.comparison import MEASURES
from tomolens.studies.experiment import Experiment, RunResult, finished_models
from tomolens.studies.image_scores import Evaluation, Scoring, evaluate, makes_images
from tomolens.tasks import task_data_for
from tomolens.training.recipe import Recipe, parse_settings, parse_value

_MEASURES = ("psnr", "ssim", "fsim", "rmse_hu", "fwhm_mm", "seconds")
# The scores of a card that rank runs, where it has one of them. Otherwise its first score does.
_CARD_MERITS = ("CPM", "AUC")


@dataclass(frozen=True)
class _Runs:
    """The runs for each value of `key`, by label."""

    key: str
    values: Sequence[Any]
    outcomes: Mapping[str, RunResult]

    @property
    def stem(self) -> str:
        return re.sub(r"\W+", "-", self.key)

    def _table(
        self,
        measures: Sequence[str],
        scores: Callable[[str], Sequence[Cell]],
        caption: str,
        *first: list[Cell],
    ) -> Table:
        rows = list(first)
        for value, (label, outcome) in zip(self.values, self.outcomes.items(), strict=True):
            cells = scores(label) if outcome.model else [None] * len(measures)
            rows.append([str(value), outcome.status, *cells, outcome.message])
        columns = [self.key, "Status", *measures, "Run, or why it failed"]
        return Table(f"sweep-{self.stem}", f"Varying {self.key}", columns, rows, caption)

    def _figure(
        self,
        measures: Sequence[str],
        scores: Callable[[str], Sequence[float | None]],
        baseline: str | None = None,
    ) -> Figure:
        numeric = all(type(value) in (int, float) for value in self.values)
        points = list(zip(self.values if numeric else map(str, self.values), self.outcomes, strict=True))
        x, labels = zip(*(sorted(points) if numeric else points), strict=True)
        log_x = numeric and min(x) > 0 and max(x) >= 20 * min(x)
        trained = np.array([scores(label) for label in labels], float)
        plots = []
        for column, measure in enumerate(measures):
            curves = [Curve("trained", x, trained[:, column])]
            if baseline:
                curves.append(Curve(baseline, x, np.full(len(x), scores(baseline)[column]), baseline=True))
            plots.append(Plot(curves, self.key, measure, log_x=log_x))
        missing = [
            f"{label} ({outcome.status})" for label, outcome in self.outcomes.items() if not outcome.model
        ]
        caption = f"No model, so no point: {', '.join(missing)}." if missing else ""
        return Figure(f"sweep-{self.stem}", f"Measures against {self.key}", line_plot(*plots), caption)


class CardSweep(_Runs):
    """Runs compared by the validation scores in their cards."""

    def blocks(self) -> tuple[Table, Figure]:
        cards = {
            label: model.card.scores for label, model in finished_models(self.outcomes).items() if model.card
        }
        columns = columns_of(cards.values())

        def scores(label: str) -> list[float | None]:
            return values_of(cards.get(label, []), columns)

        return self._table(columns, scores, methods_of(cards.values())), self._figure(columns, scores)


@dataclass(frozen=True)
class Sweep(_Runs):
    """Runs that make images, and the scores of those that finished."""

    evaluation: Evaluation

    def mean(self, label: str, measure: str) -> float:
        """NaN for a run that gave no model."""
        comparison = self.evaluation.comparison
        return comparison.mean(label, measure) if label in comparison.methods else math.nan

    def table(self) -> Table:
        baseline, means = self.evaluation.baseline, partial(self._means, _MEASURES)
        caption = " ".join([self.evaluation.comparison.caption, *self.evaluation.notes])
        return self._table(
            [MEASURES[key] for key in _MEASURES], means, caption, [baseline, "", *means(baseline), ""]
        )

    def plot(self, measures: Sequence[str] = _MEASURES) -> Figure:
        headings = [MEASURES[key] for key in measures]
        return self._figure(headings, partial(self._means, measures), self.evaluation.baseline)

    def pictures(self) -> list[Figure]:
        return [
            Figure(f"{self.stem}-{figure.name}", f"{figure.title}, by {self.key}", figure.png, figure.caption)
            for figure in self.evaluation.comparison.figures()
        ]

    def _means(self, measures: Sequence[str], label: str) -> list[float]:
        return [self.mean(label, measure) for measure in measures]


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
    found = []
    for key, values in variations.items():
        outcomes = {label: experiment.run(label, recipe) for label, recipe in recipes[key].items()}
        if not makes_images(base.task):
            table, figure = CardSweep(key, values, outcomes).blocks()
            blocks += [table, figure]
            measure = next(one for one in (*_CARD_MERITS, table.columns[2]) if one in table.columns)
            found.append(f"Varying {key}. {table.leader(measure)}")
            continue
        result = Sweep(key, values, outcomes, evaluate(finished_models(outcomes), cohort, scoring, base.data))
        blocks += [result.table(), result.plot(), *result.pictures()]
        found.append(f"Varying {key}. {result.table().leader(MEASURES['psnr'])}")
    return [*blocks, conclusion(*found, "Each value was trained once, so a small difference may be chance.")]


def variants(experiment: Experiment, name: str | Path, key: str, values: Sequence[Any]) -> dict[str, Recipe]:
    """A recipe for each value, checked now so that a slip of the pen does not surface hours later."""
    recipes = {f"{key}={value}": experiment.recipe(name, {key: value}) for value in values}
    for recipe in recipes.values():
        task_data_for(recipe.task, recipe.method).parse(recipe.data)
    return recipes


def _with_validation(experiment: Experiment) -> Experiment:
    """So few patients that the usual share holds none out: hold one out."""
    patients = len({series.patient for series in split_cohort(experiment.cohort).train})
    if patients < 2 or "split.validation_share" in experiment.settings:
        raise TomolensError("A sweep needs a validation patient beside those that it trains on.")
    settings = {**experiment.settings, "split.validation_share": 1 / patients}
    return Experiment(experiment.cohort, experiment.out, settings)


def columns_of(models: Iterable[Sequence[Score]]) -> list[str]:
    return list(dict.fromkeys(_heading(score) for scores in models for score in scores))


def values_of(scores: Sequence[Score], columns: Sequence[str]) -> list[float | None]:
    values = {_heading(score): score.value for score in scores}
    return [values.get(column) for column in columns]


def methods_of(models: Iterable[Sequence[Score]]) -> str:
    """How they were measured, with each sentence once."""
    return " ".join(dict.fromkeys(score.method for scores in models for score in scores))


def _heading(score: Score) -> str:
    return f"{score.name} ({score.unit})" if score.unit else score.name
