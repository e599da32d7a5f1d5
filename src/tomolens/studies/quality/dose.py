"""How far the dose can come down: where each series' detectability equals the baseline's at full dose."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tomolens.core.arrays import Array
from tomolens.metrics.detectability import HOTELLING, NPW, NPW_EYE, equal_dose
from tomolens.metrics.intervals import Interval, interval_of
from tomolens.report.blocks import Cell, Figure, Table

IN_ANATOMY = f"{HOTELLING}, in anatomy"
_IN_A_SENTENCE = {
    HOTELLING: "the Hotelling observer",
    NPW: "the non-prewhitening observer",
    NPW_EYE: "that observer with an eye filter",
    IN_ANATOMY: "the Hotelling observer in anatomy",
}
# The methods give d' to about 5%, so a smaller difference in dose is no claim, however narrow its interval.
_LEAST_DIFFERENCE = 0.1
_OBSERVERS_DIFFER = 0.05


class DoseSeries(NamedTuple):
    """One way of making images. `d_prime` holds, by dose and then observer, the draws of d'."""

    label: str
    d_prime: Mapping[float, Mapping[str, Array]]

    def curve(self, observer: str) -> tuple[Array, Array]:
        """(dose,) rising doses, and (dose, draw) d'."""
        doses = sorted(self.d_prime)
        return np.array(doses), np.array([self.d_prime[dose][observer] for dose in doses])


class EqualDose(NamedTuple):
    """`share` is of the baseline's full dose. `measured` says whether it lies among the measured doses."""

    series: str
    observer: str
    share: Interval
    measured: bool

    @property
    def verdict(self) -> str:
        if math.isnan(self.share.value):
            return "not measurable"
        if self.share.high < 1 and self.share.value < 1 - _LEAST_DIFFERENCE:
            return "dose saved"
        if self.share.low > 1 and self.share.value > 1 + _LEAST_DIFFERENCE:
            return "more dose needed"
        return "no dose saved"


@dataclass(frozen=True)
class DoseAnswer:
    """Each of `others` against `baseline` at its highest dose.

    Attributes:
        unit: Of the doses, for an axis.
        full_dose: What a sentence calls the baseline's highest dose.
        method: How d' was measured, for a caption.
    """

    baseline: DoseSeries
    others: Sequence[DoseSeries]
    unit: str
    full_dose: str
    method: str

    @property
    def observers(self) -> list[str]:
        return list(next(iter(self.baseline.d_prime.values())))

    @cached_property
    def equal_doses(self) -> list[EqualDose]:
        full, found = max(self.baseline.d_prime), []
        for series in self.others:
            for observer in self.observers:
                doses, d_prime = series.curve(observer)
                dose = equal_dose(doses, d_prime, self.baseline.d_prime[full][observer])
                measured = bool(doses[0] * 0.999 <= dose[0] <= doses[-1] * 1.001)
                found.append(EqualDose(series.label, observer, interval_of(dose / full), measured))
        return found

    def conclusion(self) -> list[str]:
        """For each series, the verdict of its least favourable observer and then each observer's answer."""
        paragraphs, flattered = [], False
        for series in self.others:
            answers = [one for one in self.equal_doses if one.series == series.label]
            paragraphs.append(f"{_verdict(series.label, answers)} {self._needs(answers)}".strip())
            shares = {one.observer: one.share.value for one in answers}
            least = min(shares[NPW], shares.get(NPW_EYE, math.inf))
            flattered |= least < shares[HOTELLING] - _OBSERVERS_DIFFER
        if flattered:
            paragraphs.append(
                "The observers differ because a non-prewhitening one cannot allow for the noise's texture, "
                "and so flatters smoothing."
            )
        return paragraphs

    def _needs(self, answers: Sequence[EqualDose]) -> str:
        known = [one for one in answers if not math.isnan(one.share.value)]
        if not known:
            return ""
        *most, last = (
            f"{value:.0%} ({low:.0%} to {high:.0%}) for {_IN_A_SENTENCE[observer]}"
            for _, observer, (value, low, high), _ in known
        )
        listed = f"{', '.join(most)} and {last}" if most else last
        return (
            f"To match {self.baseline.label} at {self.full_dose}, it needs this share of that dose: {listed}."
        )

    def table(self) -> Table:
        full = max(self.baseline.d_prime)
        rows: list[list[Cell]] = [
            [
                one.series,
                one.observer,
                full * one.share.value,
                *one.share,
                one.verdict,
                "measured" if one.measured else "estimated",
            ]
            for one in self.equal_doses
        ]
        columns = ["Image", "Observer", f"Dose ({self.unit})", "Share of full dose", "95% low", "95% high"]
        caption = (
            f"The dose at which d' equals that of {self.baseline.label} at {self.full_dose}. Lower is "
            "better. A dose outside those measured is estimated, by taking d' to go as the square root of "
            f"the dose. A difference of under {_LEAST_DIFFERENCE:.0%} is not counted. {self.method}"
        )
        return Table("dose", "Dose for equal detectability", [*columns, "Verdict", "Basis"], rows, caption)

    def figure(self) -> Figure:
        from tomolens.report.figures import Curve, Plot, line_plot

        plots = []
        for observer in self.observers:
            curves = []
            for series in (self.baseline, *self.others):
                doses, d_prime = series.curve(observer)
                value, low, high = np.transpose([interval_of(draws) for draws in d_prime])
                curves.append(Curve(series.label, doses, value, (low, high), series is self.baseline))
            wanted = float(self.baseline.curve(observer)[1][-1, 0])
            plots.append(
                Plot(curves, f"Dose ({self.unit})", "Detectability index d'", observer, level=wanted)
            )
        caption = (
            f"Higher is better, and bars are 95% intervals. The dotted line is {self.baseline.label} at "
            f"{self.full_dose}: where a curve crosses it is the dose that does as well."
        )
        return Figure("detectability-by-dose", "Detectability against dose", line_plot(*plots), caption)


def _verdict(label: str, answers: Sequence[EqualDose]) -> str:
    if any(math.isnan(one.share.value) for one in answers):
        return f"No saving of dose can be shown with {label}, because an observer could not find the lesion."
    if not all(one.verdict == "dose saved" for one in answers):
        return f"No dose is saved with {label}."
    worst = max(answers, key=lambda one: one.share.value)
    if worst.measured:
        return f"With {label}, the dose can come down to {worst.share.value:.0%}."
    return (
        f"With {label}, the dose may come down to about {worst.share.value:.0%}, but that lies outside the "
        "doses measured: measure there to be sure."
    )
