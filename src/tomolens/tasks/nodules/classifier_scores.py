"""Nodule patch classifiers scored on the same patches."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from sklearn.metrics import roc_curve

from tomolens.core.errors import TomolensError
from tomolens.metrics.classes import MEASURES, Classified
from tomolens.models.runtime import Model
from tomolens.report.blocks import Block, Cell, Figure, Table
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.tasks.nodules.classifier_training import classify, describe_counts
from tomolens.tasks.nodules.patch_examples import PatchSet, examples_of

_LIMITS = ("Value", "95% low", "95% high")


def classify_all(models: Mapping[str, Model], cohort: list[PatchSet]) -> dict[str, Classified]:
    examples = examples_of(cohort)
    if not examples:
        raise TomolensError("These patients have no candidate or annotation to score.")
    return {name: classify(model, examples) for name, model in models.items()}


def caption(results: Mapping[str, Classified]) -> str:
    first = next(iter(results.values()))
    share = first.positive.mean()
    return (
        f"{describe_counts(first)}. Always giving the commoner answer scores {max(share, 1 - share):.3f}. "
        "Each model decides at its own threshold."
    )


def summary_table(results: Mapping[str, Classified]) -> Table:
    rows: list[list[Cell]] = [[name, *map(result.value, MEASURES)] for name, result in results.items()]
    return Table("summary", "Patches", ["Method", *MEASURES], rows, caption(results))


def details(results: Mapping[str, Classified]) -> list[Block]:
    how = "Percentile bootstrap by patient."
    rows: list[list[Cell]] = [
        [name, measure, *result.interval(measure)] for name, result in results.items() for measure in MEASURES
    ]
    blocks: list[Block] = [Table("intervals", "Intervals", ["Method", "Measure", *_LIMITS], rows, how)]
    rows = [
        [name, baseline, measure, *results[name].difference(results[baseline], measure)]
        for baseline, name in combinations(results, 2)
        for measure in ("Accuracy", "AUC")
    ]
    if rows:
        columns = ["Method", "Less", "Measure", *_LIMITS]
        blocks.append(Table("differences", "Paired differences", columns, rows, how))
    if all(np.isfinite(result.value("AUC")) for result in results.values()):
        curves = [Curve(name, *roc_curve(one.positive, one.log_odds)[:2]) for name, one in results.items()]
        blocks.append(Figure("roc", "ROC curves", line_plot(Plot(curves, "1 - specificity", "Sensitivity"))))
    return blocks
