"""Detectors scored on labelled scans: FROC, the default threshold, outlines and time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tomolens.core.errors import list_names
from tomolens.core.parallel import track
from tomolens.core.regions import Annotation
from tomolens.datasets.labelled import Labelled
from tomolens.metrics.froc import RATES, Froc, Matching, match
from tomolens.metrics.intervals import Interval
from tomolens.report.blocks import Cell, Figure, Table
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.tasks.detection.candidates import Candidates, Detector

_RATE_NAMES = [f"{rate:g}" for rate in RATES]
_FEW_LESIONS = 30
_BY_SCAN = "95% bootstrap interval by scan"


class _Lesion(NamedTuple):
    """`score` and `dice` are of its best candidate."""

    annotation: Annotation
    score: float | None
    dice: float | None


class _Judged(NamedTuple):
    """All that is kept of one detector's search of one scan."""

    name: str
    outcome: Matching
    lesions: Sequence[_Lesion]
    seconds: float | None
    refusal: str


@dataclass(frozen=True)
class _Search:
    """One detector's search of every scan."""

    min_score: float | None
    scans: Sequence[_Judged]

    @cached_property
    def froc(self) -> Froc:
        return Froc([scan.outcome for scan in self.scans])

    @cached_property
    def intervals(self) -> dict[float, Interval]:
        return {rate: self.froc.interval_at(rate) for rate in RATES}

    def is_found(self, lesion: _Lesion) -> bool | None:
        """At the default threshold, if there is one."""
        return None if self.min_score is None else lesion.score is not None and lesion.score >= self.min_score

    def summary(self) -> list[Cell]:
        if self.min_score is None:
            return [*self.froc.cpm_interval(), *[None] * 6]
        found, lesions, false = self.froc.at_threshold(self.min_score)
        dice = _mean([one.dice for scan in self.scans for one in scan.lesions if self.is_found(one)])
        seconds = _mean([scan.seconds for scan in self.scans])
        sensitivity, false_per_scan = found / lesions if lesions else np.nan, false / len(self.scans)
        return [*self.froc.cpm_interval(), self.min_score, found, sensitivity, false_per_scan, dice, seconds]


class DetectorScores:
    """Runs every detector on every scan, of which one is in memory at a time."""

    def __init__(self, detectors: Mapping[str, Detector], cohort: Sequence[Labelled]) -> None:
        # Labels are read first, so that a bad mask does not surface after hours of searching.
        labelled = track(cohort, "Reading labels", len(cohort))
        self.lesions = sum(annotation.counts for series in labelled for annotation in series.marks or ())
        self.detectors, self.scans = detectors, len(cohort)
        judged = [[*_judge_all(detectors, series)] for series in track(cohort, "Searching", len(cohort))]
        self.searches = {
            name: _Search(detector.min_score, scans)
            for (name, detector), scans in zip(detectors.items(), zip(*judged, strict=True), strict=True)
        }

    def notes(self) -> list[str]:
        notes = [f"{name}: {detector.origin}" for name, detector in self.detectors.items()]
        for name, search in self.searches.items():
            if refused := [scan for scan in search.scans if scan.refusal]:
                notes.append(
                    f"{name} did not search {list_names([scan.name for scan in refused])}, so any "
                    f"lesions there count as missed. {refused[0].name}: {refused[0].refusal}"
                )
        return notes

    def conclusion(self) -> list[str]:
        """What the best detector finds, and whether its lead is more than chance."""
        if not self.lesions:
            return ["The scans hold no lesions, so only false positives are counted."]
        cpms = {name: search.froc.cpm_interval() for name, search in self.searches.items()}
        name, *rest = sorted(cpms, key=lambda one: -cpms[one].value)
        best, (cpm, low, high) = self.searches[name], cpms[name]
        sentences = [f"{name} has a CPM of {cpm:.2f} ({low:.2f} to {high:.2f}), where 1 is best."]
        if best.min_score is not None:
            found, lesions, false = best.froc.at_threshold(best.min_score)
            sentences.append(
                f"At its threshold it finds {found} of {lesions} lesions, with {false / self.scans:.1f} "
                "false positives a scan."
            )
        if rest:
            lead = best.froc.cpm_interval(minus=self.searches[rest[0]].froc)
            doubt = "" if lead.low > 0 else ", which could be chance"
            sentences.append(f"Its CPM is {lead.value:.2f} above that of {rest[0]}{doubt}.")
        return sentences

    def overview(self) -> list[Table]:
        return [self._summary(), self._froc(), *([self._differences()] if len(self.searches) > 1 else [])]

    def details(self) -> list[Table]:
        return [self._intervals(), self._lesions(), self._scans()]

    def figures(self) -> list[Figure]:
        if not self.lesions:
            return []
        curves = []
        for name, search in self.searches.items():
            values, low, high = np.transpose([*search.intervals.values()])
            curves.append(Curve(name, _RATE_NAMES, values, (low, high)))
        plot = Plot(curves, "False positives a scan", "Sensitivity")
        return [Figure("froc", "FROC", line_plot(plot), f"Each bar is a {_BY_SCAN}.")]

    def _summary(self) -> Table:
        columns = ["Method", "CPM", "CPM low", "CPM high", "Threshold", "Found", "Sensitivity"]
        columns += ["False positives a scan", "Dice", "Seconds a scan"]
        caption = (
            f"Scans: {self.scans}. Lesions: {self.lesions}. CPM is the mean sensitivity at 1/8 to 8 false "
            f"positives a scan, with a {_BY_SCAN}. The next figures are at the default threshold; Dice is "
            "the mean over found lesions that have an outline. Seconds leave out reading, and include "
            "outlining the candidates below the threshold. Higher is better, but for false positives "
            "and seconds."
        )
        if self.lesions < _FEW_LESIONS:
            caption += " With so few lesions the intervals are rough, and too narrow near 0 and 1."
        rows = [[name, *search.summary()] for name, search in self.searches.items()]
        return Table("summary", "Detection", columns, rows, caption)

    def _froc(self) -> Table:
        rows: list[list[Cell]] = [
            [name, *map(search.froc.sensitivity_at, RATES)] for name, search in self.searches.items()
        ]
        columns = ["Method", *_RATE_NAMES]
        return Table("froc", "Sensitivity by false positives a scan", columns, rows, "By LUNA16's rules.")

    def _differences(self) -> Table:
        (first, base), *others = self.searches.items()
        rows: list[list[Cell]] = [[name, *one.froc.cpm_interval(minus=base.froc)] for name, one in others]
        columns = ["Method", "Difference", "Low", "High"]
        return Table(
            "differences", f"CPM minus that of {first}", columns, rows, f"Paired, with a {_BY_SCAN}."
        )

    def _intervals(self) -> Table:
        rows: list[list[Cell]] = [
            [name, rate, *interval]
            for name, search in self.searches.items()
            for rate, interval in search.intervals.items()
        ]
        columns = ["Method", "False positives a scan", "Sensitivity", "Low", "High"]
        return Table("intervals", "Intervals", columns, rows, f"Each is a {_BY_SCAN}.")

    def _lesions(self) -> Table:
        words = {True: "yes", False: "no", None: None}
        rows: list[list[Cell]] = []
        for name, search in self.searches.items():
            for scan in search.scans:
                for lesion in scan.lesions:
                    place = [*lesion.annotation.position_mm, lesion.annotation.diameter_mm]
                    rows.append(
                        [name, scan.name, *place, lesion.score, words[search.is_found(lesion)], lesion.dice]
                    )
        columns = ["Method", "Scan", "L (mm)", "P (mm)", "S (mm)", "Diameter (mm)", "Score", "Found", "Dice"]
        caption = "Score and Dice are of the best candidate, if any. Found is at the default threshold."
        return Table("lesions", "Each lesion", columns, rows, caption)

    def _scans(self) -> Table:
        rows: list[list[Cell]] = []
        for name, search in self.searches.items():
            for scan in search.scans:
                counts: Sequence[Cell] = (None, len(scan.lesions), None)
                if search.min_score is not None:
                    counts = Froc([scan.outcome]).at_threshold(search.min_score)
                rows.append([name, scan.name, *counts, scan.seconds, scan.refusal])
        columns = [
            "Method",
            "Scan",
            "Found",
            "Lesions",
            "False positives",
            "Seconds",
            "Why it was not searched",
        ]
        return Table("scans", "Each scan", columns, rows, "At the default threshold.")


def _judge_all(detectors: Mapping[str, Detector], series: Labelled) -> Iterator[_Judged]:
    # A scan keeps its values once they are read, so the detectors share a copy that is then dropped.
    low, full = (None if scan is None else replace(scan) for scan in (series.low, series.full))
    passing = replace(series, low=low, full=full)
    for detector in detectors.values():
        yield _judged(series, detector.search(passing))


def _judged(series: Labelled, candidates: Candidates) -> _Judged:
    # LIDC's outlines do not widen a hit, so that its figures stand beside LUNA16's.
    grid = series.best.geometry if series.labels and series.labels.form == "mask" else None
    annotations = series.marks or []
    outcome = match(candidates.positions_mm, candidates.scores, annotations, grid)
    lesions = []
    for annotation, best in zip(
        (annotation for annotation in annotations if annotation.counts), outcome.hit_by, strict=True
    ):
        if best < 0:
            lesions.append(_Lesion(annotation, None, None))
            continue
        dice = (
            annotation.region.dice(candidates.regions[best])
            if annotation.region and candidates.regions
            else None
        )
        lesions.append(_Lesion(annotation, float(candidates.scores[best]), dice))
    return _Judged(series.name, outcome, lesions, candidates.seconds, candidates.refusal)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
