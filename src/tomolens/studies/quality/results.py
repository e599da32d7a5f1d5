"""A finished assessment, as tables, figures and a model card's scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tomolens.core.arrays import Array
from tomolens.metrics.detectability import HOTELLING, NPW
from tomolens.models.card import Score
from tomolens.report.blocks import Block, Cell, Table, Text
from tomolens.simulate.estimate import TYPICAL_NOISE
from tomolens.studies.quality import anatomy, phantom
from tomolens.studies.quality.dose import IN_ANATOMY, DoseAnswer, DoseSeries
from tomolens.studies.quality.lesion_tasks import (
    SIZES_CONTRAST_HU,
    SPOT_CONTRAST_HU,
    TARGET_MM,
    LesionResult,
)
from tomolens.studies.quality.phantom import HIGH_CONTRAST_HU, PhantomResult

Result = TypeVar("Result")
_BOTH = ("Unprocessed", "Processed")
_LOW_CONTRAST_HU = min(phantom.CONTRASTS_HU, key=abs)
_SMALL_MM = 3.0
_HIGHER_IS_BETTER = ("NPS", "TTF", "Detectability", "Contrast")
_TARGET_HU = {"phantom": phantom.TARGET_HU, "anatomy": anatomy.TARGET_HU}
_KEPT = f"contrast is the mean over the whole of a {SIZES_CONTRAST_HU:g} HU lesion"
_SPOTS = f"a false spot is {TARGET_MM:g} mm wide and {SPOT_CONTRAST_HU:g} HU or more from the truth"
_PHANTOM = (
    f"Simulated {phantom.DIAMETER_MM:g} mm cylinder of {phantom.BACKGROUND_HU:g} HU, {phantom.PIXEL_MM:g} mm "
    f"pixels, soft kernel, {TYPICAL_NOISE.level_hu:g} HU of noise at full dose"
)


class Pair(NamedTuple, Generic[Result]):
    unprocessed: Result
    processed: Result

    def each(self, read: Callable[[Result], float | Array]) -> tuple[float, float]:
        return float(read(self.unprocessed)), float(read(self.processed))


@dataclass(frozen=True)
class Quality:
    """What `measure_quality` found, by dose from the highest. `anatomy` is empty without a scan."""

    name: str
    phantom: dict[float, Pair[PhantomResult]]
    anatomy: dict[float, Pair[LesionResult]]
    notes: tuple[str, ...] = ()

    @property
    def lesions(self) -> dict[str, dict[float, Pair[LesionResult]]]:
        """The lesion results by background, then dose."""
        on_phantom = {dose: Pair(a.lesions, b.lesions) for dose, (a, b) in self.phantom.items()}
        return {"phantom": on_phantom} | ({"anatomy": self.anatomy} if self.anatomy else {})

    def scores(self) -> list[Score]:
        """The headline results at the lowest dose, for a model's card."""
        dose = min(self.phantom)
        return [
            Score(
                name=name,
                value=round(after, 4),
                unit=unit,
                method=f"{how}; {dose:.0%} dose. Unprocessed: {before:.4g}.",
            )
            for name, unit, how, (before, after) in self._headlines(dose)
            # A card is strict JSON, which cannot hold the NaN of a measure that a blank output lacks.
            if np.isfinite(after)
        ]

    def blocks(self) -> list[Block]:
        """Everything, in the order for a page."""
        from tomolens.studies.quality.plots import figures

        notes = [Text("Notes", self.notes)] if self.notes else []
        opening: list[Block] = [Text("Conclusion", self.conclusion()), self.dose_answer.figure()]
        return [*opening, *notes, *self.overview(), *figures(self), *self.details()]

    @cached_property
    def dose_answer(self) -> DoseAnswer:
        series = []
        for side, label in enumerate(("the unprocessed image", self.name)):
            d_prime = {}
            for dose, pair in self.lesions["phantom"].items():
                trials = {HOTELLING: pair[side].trial, NPW: pair[side].non_prewhitening}
                trials |= {IN_ANATOMY: self.anatomy[dose][side].trial} if self.anatomy else {}
                d_prime[100 * dose] = {observer: trial.d_prime_draws() for observer, trial in trials.items()}
            series.append(DoseSeries(label, d_prime))
        highest = max(self.phantom)
        full_dose = "full dose" if highest == 1 else f"{highest:.0%} dose"
        method = f"The lesions are simulated discs of {TARGET_MM:g} mm, at known sites."
        return DoseAnswer(series[0], series[1:], "%", full_dose, method)

    def conclusion(self) -> list[str]:
        """The answer on dose, and what the process does to noise and to a small lesion."""
        dose = min(self.phantom)
        before, after = self.phantom[dose]
        return [
            *self.dose_answer.conclusion(),
            f"In the simulated phantom at {dose:.0%} dose, the noise goes from "
            f"{before.spectrum.level_hu:.3g} to {after.spectrum.level_hu:.3g} HU, and a {_SMALL_MM:g} mm "
            f"lesion keeps {after.lesions.kept[_SMALL_MM]:.0%} of its contrast.",
        ]

    def overview(self) -> list[Table]:
        """The answer on dose, the headline measures, and detectability with its intervals."""
        headlines = zip(*map(self._headlines, self.phantom), strict=True)
        summary: list[list[Cell]] = [
            [name, unit, dose, *values, "higher" if name.startswith(_HIGHER_IS_BETTER) else "lower"]
            for by_dose in headlines
            for dose, (name, unit, _, values) in zip(self.phantom, by_dose, strict=True)
        ]
        rows: list[list[Cell]] = []
        for background, by_dose in self.lesions.items():
            for dose, pair in by_dose.items():
                before, after = (result.trial for result in pair)
                rows += [
                    [background, dose, label, *trial.auc(), trial.d_prime, int(trial.sites.sum())]
                    for label, trial in zip(_BOTH, (before, after), strict=True)
                ]
                change = (*after.auc_change(before), after.d_prime - before.d_prime)
                rows.append([background, dose, "Change", *change, None])
        observer = (
            f"A channelised Hotelling observer seeks a simulated {TARGET_MM:g} mm lesion at a known site: "
            f"{phantom.TARGET_HU:g} HU in the phantom, {anatomy.TARGET_HU:g} HU in anatomy. It is trained on "
            "half of the images and tested on the rest. Intervals resample the test images, in pairs for the "
            "change. Higher is better."
        )
        caption = f"{_PHANTOM}; {_KEPT}; {_SPOTS}."
        columns = ["Background", "Dose", "Image", "AUC", "95% low", "95% high", "d'", "Test sites"]
        return [
            self.dose_answer.table(),
            Table(
                "summary",
                f"Summary for {self.name}",
                ["Measure", "Unit", "Dose", *_BOTH, "Better"],
                summary,
                caption,
            ),
            Table("detectability", "Low-contrast detectability", columns, rows, observer),
        ]

    def details(self) -> list[Table]:
        """Resolution by contrast, HU accuracy by material, and contrast kept by size."""
        resolution: list[list[Cell]] = []
        accuracy: list[list[Cell]] = []
        for dose, (before, after) in self.phantom.items():
            for contrast_hu in before.transfer:
                f50 = [float(result.transfer[contrast_hu].f50_per_mm) for result in (before, after)]
                resolution.append([dose, contrast_hu, *f50, f50[1] / f50[0]])
            accuracy += [[dose, hu, error, after.error_hu[hu]] for hu, error in before.error_hu.items()]
        kept: list[list[Cell]] = [
            [background, dose, diameter_mm, share]
            for background, by_dose in self.lesions.items()
            for dose, pair in by_dose.items()
            for diameter_mm, share in pair.processed.kept.items()
        ]
        return [
            Table(
                "resolution",
                "Resolution",
                ["Dose", "Contrast (HU)", *(f"{label} (1/mm)" for label in _BOTH), "Ratio"],
                resolution,
                f"The task transfer function's 50% frequency, at the edge of round inserts. Higher is "
                f"sharper. {_PHANTOM}.",
            ),
            Table(
                "accuracy",
                "HU accuracy",
                ["Dose", "True value (HU)", *(f"{label} error (HU)" for label in _BOTH)],
                accuracy,
                f"The mean within each insert, and of the background, less its true value. Zero is best. "
                f"{_PHANTOM}.",
            ),
            Table(
                "contrast",
                "Lesion contrast kept",
                ["Background", "Dose", "Diameter (mm)", "Share kept"],
                kept,
                f"Simulated; {_KEPT}. The unprocessed image keeps 1.",
            ),
        ]

    def _headlines(self, dose: float) -> Iterator[tuple[str, str, str, tuple[float, float]]]:
        """Each measure's name, unit and method, and its values unprocessed and processed."""
        readers: list[tuple[str, str, Callable[[PhantomResult], float | Array]]] = [
            ("Noise", "HU", lambda r: r.spectrum.level_hu),
            ("NPS mean frequency", "1/mm", lambda r: r.spectrum.mean_frequency_per_mm),
            (
                f"TTF 50% at {HIGH_CONTRAST_HU:g} HU",
                "1/mm",
                lambda r: r.transfer[HIGH_CONTRAST_HU].f50_per_mm,
            ),
            (
                f"TTF 50% at {_LOW_CONTRAST_HU:g} HU",
                "1/mm",
                lambda r: r.transfer[_LOW_CONTRAST_HU].f50_per_mm,
            ),
            ("Largest HU error", "HU", lambda r: max(map(abs, r.error_hu.values()))),
        ]
        for name, unit, read in readers:
            yield name, unit, _PHANTOM, self.phantom[dose].each(read)
        for where, by_dose in self.lesions.items():
            pair = by_dose[dose]
            place = _PHANTOM if where == "phantom" else "Simulated in a real scan's soft tissue"
            _, low, high = pair.processed.trial.auc_change(pair.unprocessed.trial)
            how = (
                f"{place}; Hotelling observer, {TARGET_MM:g} mm lesion of {_TARGET_HU[where]:g} HU, "
                f"{pair.processed.trial.sites.sum()} test sites; 95% interval of the change from "
                f"unprocessed {low:+.4f} to {high:+.4f}"
            )
            yield f"Detectability, {where}", "AUC", how, pair.each(lambda r: r.trial.auc().value)
            for mm in (_SMALL_MM, TARGET_MM):
                kept = pair.unprocessed.kept[mm], pair.processed.kept[mm]
                yield f"Contrast kept at {mm:g} mm, {where}", "", f"{place}; {_KEPT}", kept
            how = f"{place}; {_SPOTS}"
            yield f"False spots, {where}", "per 100 cm2", how, pair.each(lambda r: r.false_spots)
