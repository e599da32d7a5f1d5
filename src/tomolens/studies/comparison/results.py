"""A finished comparison, as numbers, tables and figures."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import several
from tomolens.metrics import intervals
from tomolens.metrics.conventions import Convention
from tomolens.metrics.intervals import Interval, finite_mean
from tomolens.report.blocks import Block, Cell, Figure, Table, conclusion
from tomolens.studies.comparison import texture
from tomolens.studies.comparison.closeup import REFERENCE, Closeup

_BY_SLICE = {"psnr": "PSNR (dB)", "ssim": "SSIM", "fsim": "FSIM", "rmse_hu": "RMSE (HU)"}
_BY_CASE = {"roi_mean_hu": "ROI mean (HU)", "roi_sd_hu": "ROI SD (HU)", "fwhm_mm": "FWHM (mm)"}
_NOISE = {"noise_hu": "Noise (HU)", "noise_frequency_per_mm": "Noise frequency (1/mm)"}
# Each measure's key, and its heading.
MEASURES = {**_BY_SLICE, **_BY_CASE, **_NOISE, "seconds": "Time (s/slice)"}
_LIMITS = ("95% low", "95% high")
_BETTER = (
    "Higher PSNR, SSIM and FSIM are better, and lower RMSE. For noise, its frequency, the ROI and FWHM, "
    "nearest to the reference is best."
)
# Below these shares of the reference's noise and mean frequency, an image looks waxy.
_WAXY_NOISE, _WAXY_FREQUENCY = 0.8, 0.85


class SliceId(NamedTuple):
    """`slice` counts from 1."""

    patient: str
    case: str
    slice: int


@dataclass(frozen=True)
class Comparison:
    """What `compare_methods` measured.

    Attributes:
        values: By method, then by key of `MEASURES`. The four scores have a value for each of `slices`,
            the noise for a few of them, and the rest one for each case. `REFERENCE` has all but the scores.
        closeups: Where each case was looked at.
        pictures: Every method's slice at `closeups[pictured]`.
        grid_note: Says so if the scans had to be averaged onto one grid.
    """

    convention: Convention
    repeats: int
    slices: list[SliceId]
    values: dict[str, dict[str, Array]]
    closeups: list[tuple[SliceId, Closeup]]
    pictured: int
    pictures: dict[str, Hu]
    grid_note: str = ""

    @property
    def methods(self) -> list[str]:
        return [name for name in self.values if name != REFERENCE]

    @property
    def caption(self) -> str:
        """How the scores were measured, for any table made from them."""
        counts = f"{several(len(self.slices), 'slice')} of {several(len(set(self._patients)), 'patient')}"
        text = f"{self.convention.description} Means over {counts}."
        for name in self.methods:
            equal = int(np.isinf(self.values[name]["psnr"]).sum())
            if 0 < equal < len(self.slices):
                text += f" The PSNR of {name} leaves out {several(equal, 'slice')} on which it is infinite."
        return text

    def mean(self, method: str, measure: str) -> float:
        """The mean of one of `MEASURES`. `seconds` is per slice, and NaN if nothing was timed."""
        if measure == "seconds":
            return float(self.values[method][measure].sum()) / len(self.slices) if self.repeats else math.nan
        return finite_mean(self.values[method][measure])

    def interval(self, method: str, measure: str) -> Interval:
        """The mean of `psnr`, `ssim`, `fsim` or `rmse_hu`, with its 95% limits."""
        return intervals.mean_interval(self.values[method][measure], self._patients)

    def difference(self, method: str, baseline: str, measure: str) -> Interval:
        """Likewise for `method` minus `baseline`, slice by slice."""
        values, others = self.values[method][measure], self.values[baseline][measure]
        return intervals.paired_difference(values, others, self._patients)

    def blocks(self) -> list[Block]:
        """Everything, in the order for a page."""
        return [conclusion(*self.conclusion()), *self.overview(), *self.figures(), *self.details()]

    def conclusion(self) -> list[str]:
        """Which method is nearest to the reference by PSNR, and which by its noise."""
        best, *rest = sorted(self.methods, key=lambda name: -self.mean(name, "psnr"))
        psnr = self.mean(best, "psnr")
        if psnr == math.inf:
            first = f"{best} equals the reference within the window."
        elif rest:
            lead = self.difference(best, rest[0], "psnr")
            doubt = ", but that is within chance" if lead.low <= 0 else ""
            first = (
                f"{best} has the highest PSNR: {psnr:.2f} dB, or {lead.value:.2f} dB above {rest[0]}{doubt}."
            )
        else:
            first = f"{best} has a PSNR of {psnr:.2f} dB."
        return [first, *self._on_noise(best), *filter(None, [self.grid_note])]

    def with_names(self, names: Mapping[str, str]) -> Self:
        """The same results, with these methods renamed."""
        return replace(
            self,
            values={names.get(name, name): values for name, values in self.values.items()},
            pictures={names.get(name, name): hu for name, hu in self.pictures.items()},
        )

    def overview(self) -> list[Table]:
        """The short tables: means, their intervals, and paired differences."""
        keys = [*_BY_SLICE, "roi_sd_hu", "fwhm_mm", *_NOISE, *(["seconds"] if self.repeats else [])]
        rows: list[list[Cell]] = [[name, *(self.mean(name, key) for key in keys)] for name in self.methods]
        rows.append(
            [REFERENCE, *(self.mean(REFERENCE, key) if key in _BY_CASE | _NOISE else None for key in keys)]
        )
        caption = (
            f"{_BETTER} {self.caption} The ROI and FWHM are from one slice of each scan, without clipping. "
            f"{texture.METHOD}"
        )
        if self.repeats:
            caption += f" Time is by the wall clock, over {several(self.repeats, 'run')} after a warm-up."
        tables = [Table("summary", "Summary", ["Method", *_headings(keys)], rows, caption)]

        how = f"{self.caption} One slice gives no interval."
        if len(self.slices) > 1:
            unit = intervals.resampling_unit(self._patients)
            how = f"{self.caption} Bootstrap intervals, by {unit} ({intervals.RESAMPLES} resamples)"
            how += "." if unit == "patient" else ", which say nothing of other patients."
            rows = [
                [name, _BY_SLICE[key], *self.interval(name, key)]
                for key in _BY_SLICE
                for name in self.methods
            ]
            tables.append(Table("intervals", "Intervals", ["Method", "Measure", "Mean", *_LIMITS], rows, how))
        if len(self.methods) > 1:
            rows = [
                [name, baseline, heading, *self.difference(name, baseline, key)]
                for key, heading in _BY_SLICE.items()
                for baseline, name in combinations(self.methods, 2)
            ]
            columns = ["Method", "Minus", "Measure", "Difference", *_LIMITS]
            tables.append(Table("differences", "Paired differences", columns, rows, how))
        return tables

    def details(self) -> list[Table]:
        """The long tables: by patient, by scan for the ROI and the profile, and by slice."""
        patients, scores = np.array(self._patients), _headings(_BY_SLICE)
        by_patient: list[list[Cell]] = [
            [patient, name, int(own.sum()), *(finite_mean(self.values[name][key][own]) for key in _BY_SLICE)]
            for patient in dict.fromkeys(self._patients)
            for own in [patients == patient]
            for name in self.methods
        ]
        regions: list[list[Cell]] = [
            [*where, name, *(values[key][at] for key in _BY_CASE), _spaced(up.roi), _spaced(up.line or ())]
            for at, (where, up) in enumerate(self.closeups)
            for name, values in self.values.items()
        ]
        by_slice: list[list[Cell]] = [
            [*where, name, *(self.values[name][key][at] for key in _BY_SLICE)]
            for at, where in enumerate(self.slices)
            for name in self.methods
        ]
        lead = ["Patient", "Scan", "Slice", "Method"]
        places = (
            "Without clipping. An ROI is its first row, first column and size; a profile is the row and "
            "column of each end. Slices count from 1, rows and columns from 0."
        )
        return [
            Table(
                "patients", "By patient", ["Patient", "Method", "Slices", *scores], by_patient, self.caption
            ),
            Table(
                "regions", "ROI and FWHM", [*lead, *_headings(_BY_CASE), "ROI", "Profile"], regions, places
            ),
            Table("slices", "By slice", [*lead, *scores], by_slice, self.convention.description),
        ]

    def figures(self) -> list[Figure]:
        """Side by side, zoomed, difference and profile, for one slice of the middle case."""
        where, closeup = self.closeups[self.pictured]
        label = f"Slice {where.slice} of {where.case}"
        # Over CT's whole range, a picture is too dark to read.
        window_hu = self.convention.window_hu if self.convention.range_hu < 4000 else (-1000, 1000)
        return closeup.figures(self.pictures, window_hu, label)

    def _on_noise(self, best: str) -> list[str]:
        noise = {name: np.array([self.mean(name, key) for key in _NOISE]) for name in self.values}
        # Under 1 HU there is no noise to compare.
        if not (noise[REFERENCE][0] >= 1 and noise[best][0] > 0):
            return []
        shares = {name: noise[name] / noise[REFERENCE] for name in self.methods}
        level, frequency = shares[best]
        waxy = ", so it looks waxy" if level < _WAXY_NOISE and frequency < _WAXY_FREQUENCY else ""
        sentences = [
            f"In flat tissue it has {level:.0%} of the reference's noise, at {frequency:.0%} of its mean "
            f"frequency{waxy}."
        ]
        nearest = min(shares, key=lambda name: np.abs(np.log(np.fmax(shares[name], 1e-3))).sum())
        if nearest != best:
            level, frequency = shares[nearest]
            sentences.append(
                f"The noise of {nearest} is more like the reference's, at {level:.0%} and {frequency:.0%}."
            )
        return sentences

    @property
    def _patients(self) -> list[str]:
        return [where.patient for where in self.slices]


def _headings(keys: Iterable[str]) -> list[str]:
    return [MEASURES[key] for key in keys]


def _spaced(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:g}" for number in numbers)
