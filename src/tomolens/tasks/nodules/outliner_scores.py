"""Nodule outliners scored against readers' outlines, and against nodules of known volume."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tomolens.core.arrays import Array, spread
from tomolens.core.parallel import ordered_map, track
from tomolens.core.regions import Region
from tomolens.datasets.labelled import Labelled
from tomolens.datasets.splits import patients_of
from tomolens.metrics.intervals import mean_interval, paired_difference, resampling_unit
from tomolens.models.card import Score
from tomolens.models.runtime import Model
from tomolens.report.blocks import Cell, Figure, Table
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.tasks.detection.measuring import diameters_mm
from tomolens.tasks.nodules.crops import Crop
from tomolens.tasks.nodules.measures import measure_outline
from tomolens.tasks.nodules.outline import outline
from tomolens.tasks.nodules.phantom import chest_phantom
from tomolens.tasks.nodules.phantom_study import (
    SIZE_CLASSES_MM,
    Phantom,
    Reading,
    make_phantoms,
    read_phantom,
)
from tomolens.tasks.nodules.sites import find_sites
from tomolens.tasks.nodules.types import SOLID

# Screening programmes act on nodules from this size.
SMALLEST_MM = 5.0
_MOST_SCANS, _PHANTOMS_PER_SCAN = 6, 27


class Agreement(NamedTuple):
    """How an outline of one crop compares with its readers'."""

    dice: float
    diameter_error_mm: float
    volume_ratio: float
    type: str


def compare_crop(model: Model, crop: Crop) -> Agreement:
    """The nodule is outlined from its readers' centre, as a finding is, and compared on its own grid."""
    scan, truth = crop.scan, Region.around(crop.outline)
    found = outline(model, scan, truth.centre_mm(scan.geometry))
    proposal = measure_outline(scan, found, {}) if found else None
    long_mm = diameters_mm(truth, scan.geometry)[0]
    if proposal is None:
        return Agreement(0.0, long_mm, 0.0, "")
    ratio = proposal.measures["volume_mm3"] / (truth.size * np.prod(crop.voxel_mm))
    return Agreement(
        proposal.region.dice(truth), abs(proposal.measures["diameter_mm"] - long_mm), ratio, proposal.type
    )


def crop_scores(model: Model, crops: Sequence[Crop], whose: str = "") -> list[Score]:
    return agreement_scores(list(ordered_map(lambda crop: compare_crop(model, crop), crops)), crops, whose)


def agreement_scores(agreements: Sequence[Agreement], crops: Sequence[Crop], whose: str) -> list[Score]:
    dice, errors_mm, ratios = np.transpose([one[:3] for one in agreements])
    method = (
        f"{len(crops)} crops of {len(patients_of(crops))} {whose}patients, against the readers' outlines "
        "without the drawn line."
    )
    return [
        Score(name="Mean Dice", value=dice.mean(), method=method),
        Score(name="Median error of the long diameter", value=np.median(errors_mm), unit="mm", method=method),
        Score(name="Median ratio of volumes", value=np.median(ratios), method=method),
    ]


def phantoms_in(scans: Sequence[Labelled], count: int, seed: int = 0) -> Iterator[Phantom]:
    """The phantom study's nodules, the same each time: `count` for each scan and slice thickness."""
    rng = np.random.default_rng(seed)
    for series in track(scans, "Inserting nodules", len(scans)):
        scan = series.load()
        if len(sites := find_sites(scan, series.marks or [])):
            yield from make_phantoms(scan, sites, count, rng)


def phantom_scores(readings: Sequence[Reading], where: str) -> list[Score]:
    """Bias, error and repeatability of solid nodules' volumes, for each slice thickness."""
    scores = []
    for slice_mm in sorted({one.phantom.slice_mm for one in readings}):
        if chosen := solid_readings(readings, slice_mm):
            method = f"Simulated: {len(chosen)} solid nodules of {SMALLEST_MM:g} mm or more in {where}."
            scores += [
                Score(name=f"{name} at {slice_mm:g} mm", value=value, unit="%", method=method)
                for name, value in volume_figures(chosen).items()
            ]
    return scores


def solid_readings(
    readings: Sequence[Reading], slice_mm: float, sizes_mm: tuple[float, float] = (SMALLEST_MM, np.inf)
) -> list[Reading]:
    solid = (one for one in readings if (one.phantom.type, one.phantom.slice_mm) == (SOLID, slice_mm))
    return [one for one in solid if sizes_mm[0] <= one.phantom.diameter_mm < sizes_mm[1]]


def volume_figures(readings: Sequence[Reading]) -> dict[str, float]:
    """In percent. Bias is the mean error, and repeatability the change that 95% of repeats stay within."""
    errors, changes = (
        100 * np.array(values) for values in zip(*((one.error, one.change) for one in readings), strict=True)
    )
    return {
        "Volume bias": float(errors.mean()),
        "Median volume error": float(np.median(np.abs(errors))),
        "Repeatability": float(np.quantile(np.abs(changes), 0.95)),
    }


class OutlinerScores:
    """For `evaluate`. Without whole scans, the phantom study uses a generated chest."""

    def __init__(self, models: Mapping[str, Model], scans: Sequence[Labelled], crops: Sequence[Crop]) -> None:
        self.crops, self.patients = crops, [crop.patient for crop in crops]
        self.scores = {name: _scores(name, model, crops) for name, model in models.items()} if crops else {}
        unit = "patient" if resampling_unit(self.patients) == "patient" else "crop"
        self._interval = f"95% bootstrap interval by {unit}"
        phantoms = list(phantoms_in(spread(scans, _MOST_SCANS), _PHANTOMS_PER_SCAN))
        self._where = "the scans' lungs" if phantoms else "a generated chest"
        if not phantoms:
            chest = chest_phantom(48, 240, 1.25, nodules=False)
            phantoms = list(
                make_phantoms(chest, find_sites(chest), _PHANTOMS_PER_SCAN // 3, np.random.default_rng(0))
            )
        self.readings = {
            name: [*ordered_map(lambda one, model=model: read_phantom(model, one), phantoms)]  # type: ignore[misc]
            for name, model in models.items()
        }

    def overview(self) -> list[Table]:
        volumes = self._volumes(
            "volumes", "Volumes of simulated nodules", [(SMALLEST_MM, SIZE_CLASSES_MM[-1][1])]
        )
        if not self.crops:
            return [volumes]
        return [self._summary(), volumes, *([self._differences()] if len(self.scores) > 1 else [])]

    def details(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [name, crop.patient, number, *values]
            for name, scores in self.scores.items()
            for number, (crop, values) in enumerate(zip(self.crops, scores.T.tolist(), strict=True), 1)
        ]
        columns = ["Method", "Patient", "Crop", "Dice", "Error of the long diameter (mm)", "Ratio of volumes"]
        return [
            self._volumes("sizes", "Volumes by size", SIZE_CLASSES_MM),
            Table("crops", "Each crop", columns, rows, "Numbered in the order of those that were scored."),
        ]

    def figures(self) -> list[Figure]:
        if not self.crops:
            return []
        shares = np.arange(1, len(self.crops) + 1) / len(self.crops)
        plots = [
            Plot(
                [Curve(name, np.sort(one[at]), shares) for name, one in self.scores.items()],
                label,
                "Share of crops",
            )
            for at, label in enumerate(("Dice", "Error of the long diameter (mm)", "Ratio of volumes"))
        ]
        return [Figure("outlines", "Cumulative distributions", line_plot(*plots))]

    def _summary(self) -> Table:
        rows: list[list[Cell]] = [
            [name, *mean_interval(dice, self.patients), float(np.median(errors_mm)), float(np.median(ratios))]
            for name, (dice, errors_mm, ratios) in self.scores.items()
        ]
        columns = ["Method", "Mean Dice", "Low", "High", "Median error of the long diameter (mm)"]
        caption = (
            f"Crops: {len(self.crops)}. Patients: {len(patients_of(self.crops))}. Each nodule is outlined "
            f"from its readers' centre, and compared with their outline. Dice has a {self._interval}."
        )
        return Table("summary", "Outlines", [*columns, "Median ratio of volumes"], rows, caption)

    def _volumes(self, name: str, title: str, classes_mm: Sequence[tuple[float, float]]) -> Table:
        rows: list[list[Cell]] = [
            [method, slice_mm, f"{least:g} to {most:g}", len(chosen), *volume_figures(chosen).values()]
            for method, readings in self.readings.items()
            for slice_mm in sorted({one.phantom.slice_mm for one in readings})
            for least, most in classes_mm
            if (chosen := solid_readings(readings, slice_mm, (least, most)))
        ]
        columns = ["Method", "Slices (mm)", "Diameter (mm)", "Nodules", "Bias (%)", "Median error (%)"]
        caption = (
            f"Simulated: solid nodules of known volume in {self._where}; a third touch a vessel or "
            "the wall. Bias is the mean error. When a nodule is shifted by part of a voxel and given new "
            "noise, 95% of volumes change by less than the repeatability."
        )
        return Table(name, title, [*columns, "Repeatability (%)"], rows, caption)

    def _differences(self) -> Table:
        (first, base), *others = self.scores.items()
        rows: list[list[Cell]] = [
            [name, *paired_difference(scores[0], base[0], self.patients)] for name, scores in others
        ]
        columns, caption = ["Method", "Difference", "Low", "High"], f"Paired, with a {self._interval}."
        return Table("differences", f"Dice minus that of {first}", columns, rows, caption)


def _scores(name: str, model: Model, crops: Sequence[Crop]) -> Array:
    """(3, crops): the numbers of each `Agreement`."""
    each = ordered_map(lambda crop: compare_crop(model, crop)[:3], crops)
    return np.transpose([*track(each, name, len(crops))])
