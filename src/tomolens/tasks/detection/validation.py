"""A detector's validation: FROC on held-out scans, which calibrates its scores and sets its threshold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from tomolens.core.arrays import Array
from tomolens.core.regions import Annotation
from tomolens.datasets.sampling import Sample, Sampler
from tomolens.metrics.froc import Froc, Matching, match
from tomolens.models.card import Decision, Score
from tomolens.models.runtime import Model
from tomolens.training.validation import Check, TrainingFailed, Verdict, platt

# Each search takes seconds, so a large cohort is mined and validated in part.
MOST_SEARCHED = 60
_PATCHES = 64
# With fewer hits or false positives than this, a fitted calibration would be noise.
_FEWEST = 8


@dataclass(frozen=True)
class Searched:
    """One scan's known lesions, and a detector's candidates: (n, 3) LPS positions and (n, stages) logits."""

    annotations: Sequence[Annotation]
    positions_mm: Array
    logits: Array


@dataclass
class DetectionValidation:
    """Attributes:
    sampler: Patches of the validation patients, for the quick checks on the way.
    search: A model's candidates in each validation scan.
    scans: Those scans in a few words, which say if their lesions are simulated or were trained on.
    origin: A sentence on what the model learned from, to open its statement.
    mix: The relative weight of each stage's logit. Only their common scale is fitted.
    lesions_per_scan: The prevalence that scores are calibrated to.
    false_per_scan: The false positives that the default threshold allows.
    """

    sampler: Sampler
    search: Callable[[Model], Iterable[Searched]]
    scans: str
    origin: str
    mix: Sequence[float] = (1.0,)
    lesions_per_scan: float = 1.0
    false_per_scan: float = 2.0

    @cached_property
    def _patches(self) -> Sample:
        return self.sampler.batch(np.random.default_rng(0), _PATCHES)

    def check(self, model: Model) -> Check:
        """The chance that a lesion's peak is above the highest background of a patch."""
        lesions, backgrounds = [], []
        for hu, numbers, weight in zip(
            *(self._patches[k] for k in ("input", "target", "weight")), strict=True
        ):
            logits = np.where(weight > 0, model.function(hu), -np.inf)
            lesions += [logits[numbers == k].max() for k in np.unique(numbers[weight > 0]) if k]
            backgrounds.append(logits[numbers == 0].max(initial=-np.inf))
        auc = float(np.greater.outer(lesions, backgrounds).mean()) if lesions else float("nan")
        return Check({"patch_auc": auc}, f"patch AUC {auc:.3f}")

    def conclude(self, model: Model) -> Verdict:
        searched = list(self.search(model))
        raw = [scan.logits @ np.array(self.mix) for scan in searched]
        if not all(np.isfinite(logits).all() for logits in raw):
            raise TrainingFailed("diverged", "its output is not finite")
        pairs = list(zip(searched, raw, strict=True))
        fit = self._calibration([match(s.positions_mm, logits, s.annotations) for s, logits in pairs], raw)
        slope, bias = fit or (1 / sum(self.mix), 0.0)
        outcomes = [match(s.positions_mm, expit(slope * logits + bias), s.annotations) for s, logits in pairs]
        false = np.sort(np.concatenate([outcome.false for outcome in outcomes]))[::-1]
        allowed = int(self.false_per_scan * len(outcomes))
        least = float(false[allowed]) if allowed < len(false) else 0.0
        min_score = min(max(float(np.floor(least * 100) + 1) / 100, 0.02), 0.99)

        froc = Froc(outcomes)
        found, lesions, false_positives = froc.at_threshold(min_score)
        each = false_positives / len(outcomes)
        result = f"{found} of {lesions} lesions, with {each:.1f} false positives a scan"
        statement = (
            f"{self.origin} At its default threshold, which was set on {self.scans}, it found {result} there."
            + ("" if fit else " They were too few to calibrate its scores.")
        )
        method = f"{len(outcomes)} searches of {self.scans}; {lesions} lesions."
        figures = {"False positives a scan": each}
        if lesions:
            figures |= {"Sensitivity at the default threshold": found / lesions, "CPM": froc.cpm}
        scores = [Score(name=name, value=value, method=method) for name, value in figures.items()]
        weights = [slope * share for share in self.mix]
        decision = Decision(weights=weights, bias=bias, min_score=min_score, statement=statement)
        if not lesions:
            return Verdict(scores, result, -each, decision)
        return Verdict(scores, f"CPM {froc.cpm:.3f}; {result}", froc.cpm, decision)

    def _calibration(self, outcomes: Sequence[Matching], raw: Sequence[Array]) -> tuple[float, float] | None:
        """Platt's slope and bias, with the hits weighted to the stated prevalence."""
        verdicts, logits = np.concatenate([outcome.verdicts for outcome in outcomes]), np.concatenate(raw)
        logits, hit = logits[verdicts >= 0], verdicts[verdicts >= 0] == 1
        lesions = max(sum(len(outcome.found) for outcome in outcomes), 1)
        return platt(
            logits, hit, _FEWEST, np.where(hit, self.lesions_per_scan * len(outcomes) / lesions, 1.0)
        )
