"""Nodule outliners scored on crops, against the readers' outlines."""

from collections.abc import Mapping, Sequence

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.parallel import ordered_map, track
from tomolens.datasets.splits import patients_of
from tomolens.metrics.intervals import mean_interval, paired_difference, resampling_unit
from tomolens.models.runtime import Model
from tomolens.report.blocks import Cell, Figure, Table
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.tasks.nodules.crops import Crop
from tomolens.tasks.nodules.outliner_training import outline_scores


class OutlinerScores:
    def __init__(self, models: Mapping[str, Model], crops: Sequence[Crop]) -> None:
        self.crops, self.patients = crops, [crop.patient for crop in crops]
        self.scores = {name: _scores(name, model, crops) for name, model in models.items()}
        unit = "patient" if resampling_unit(self.patients) == "patient" else "crop"
        self._interval = f"95% bootstrap interval by {unit}"

    def overview(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [name, *mean_interval(dice, self.patients), float(np.median(errors_mm))]
            for name, (dice, errors_mm) in self.scores.items()
        ]
        columns = ["Method", "Mean Dice", "Low", "High", "Median error of the long diameter (mm)"]
        caption = (
            f"Crops: {len(self.crops)}. Patients: {len(patients_of(self.crops))}. Each nodule is outlined "
            f"from its readers' centre, and compared with their outline. Dice has a {self._interval}."
        )
        summary = Table("summary", "Outlines", columns, rows, caption)
        return [summary, *([self._differences()] if len(self.scores) > 1 else [])]

    def details(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [name, crop.patient, number, *values]
            for name, scores in self.scores.items()
            for number, (crop, values) in enumerate(zip(self.crops, scores.T.tolist(), strict=True), 1)
        ]
        columns = ["Method", "Patient", "Crop", "Dice", "Error of the long diameter (mm)"]
        return [
            Table("crops", "Each crop", columns, rows, "Numbered in the order of those that were scored.")
        ]

    def figures(self) -> list[Figure]:
        shares = np.arange(1, len(self.crops) + 1) / len(self.crops)
        plots = [
            Plot(
                [Curve(name, np.sort(one[at]), shares) for name, one in self.scores.items()],
                label,
                "Share of crops",
            )
            for at, label in enumerate(("Dice", "Error of the long diameter (mm)"))
        ]
        return [Figure("outlines", "Cumulative distributions", line_plot(*plots))]

    def _differences(self) -> Table:
        (first, base), *others = self.scores.items()
        rows: list[list[Cell]] = [
            [name, *paired_difference(scores[0], base[0], self.patients)] for name, scores in others
        ]
        columns, caption = ["Method", "Difference", "Low", "High"], f"Paired, with a {self._interval}."
        return Table("differences", f"Dice minus that of {first}", columns, rows, caption)


def _scores(name: str, model: Model, crops: Sequence[Crop]) -> Array:
    """(2, crops): Dice, and the error of the long diameter in mm."""
    each = ordered_map(lambda crop: [score.value for score in outline_scores(model, [crop])[:2]], crops)
    return np.transpose([*track(each, name, len(crops))])
