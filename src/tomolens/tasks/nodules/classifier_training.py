"""The task of telling nodules from other candidates in one axial patch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.special import logit

from tomolens.core.arrays import Array, spread
from tomolens.core.errors import TomolensError
from tomolens.datasets.cohort import Data, data_paths
from tomolens.datasets.labelled import open_labelled
from tomolens.datasets.sampling import Sampler
from tomolens.datasets.splits import Split
from tomolens.metrics.classes import MEASURES, Classified
from tomolens.models.card import Decision, Score
from tomolens.models.runtime import Model
from tomolens.report.blocks import Figure, Table
from tomolens.tasks.nodules.classifier import logits_of
from tomolens.tasks.nodules.patch_examples import Example, PatchSet, examples_of, patch_set
from tomolens.tasks.nodules.patch_folder import is_patch_folder, open_patch_folder
from tomolens.tasks.nodules.patch_sampling import CroppedPatches, PatchData, VariedPatches
from tomolens.training.task_data import Scores, TaskData
from tomolens.training.validation import Check, TrainingFailed, Verdict, platt

_QUICK_PATCHES = 1000
# With fewer of either class than this, a fitted calibration would be noise.
_FEWEST = 10


def classify(model: Model, examples: list[tuple[str, Example]]) -> Classified:
    """A model's verdicts on `examples_of` a cohort, by its own calibration and threshold if it has them."""
    log_odds = logits_of(model, (example.patch for _, example in examples))
    if decision := model.decision:
        log_odds = log_odds * decision.weights[0] + decision.bias - logit(decision.min_score)
    return _verdicts(log_odds, examples)


def describe_counts(result: Classified, whose: str = "") -> str:
    return (
        f"{len(result.positive):,} patches of {result.patients} {whose}patients, "
        f"{result.positive.sum():,} of them nodules"
    )


def _verdicts(log_odds: Array, examples: list[tuple[str, Example]]) -> Classified:
    positive, patients = zip(*((example.nodule, patient) for patient, example in examples), strict=True)
    return Classified(log_odds, np.array(positive), np.array(patients))


def _summary(result: Classified) -> str:
    return f"accuracy {result.value('Accuracy'):.1%}, AUC {result.value('AUC'):.3f}"


class _Validation:
    def __init__(self, split: Split[PatchSet], settings: PatchData) -> None:
        held_out = examples_of(split.validation)
        self.examples = held_out or examples_of(split.train)
        self.whose = "validation " if held_out else "training (not held out) "
        self.calibrates = settings.calibrate and bool(held_out)

    def check(self, model: Model) -> Check:
        chosen = spread(range(len(self.examples)), min(_QUICK_PATCHES, len(self.examples)))
        result = classify(model, [self.examples[number] for number in chosen])
        return Check({"accuracy": result.value("Accuracy"), "auc": result.value("AUC")}, _summary(result))

    def conclude(self, model: Model) -> Verdict:
        try:
            raw = classify(model, self.examples)
        except TomolensError as error:
            raise TrainingFailed("diverged", "its output is not finite") from error
        if len(self.examples) > 1 and np.ptp(raw.log_odds) < 1e-4:
            raise TrainingFailed("blank", "it gives every patch the same score")
        fit = platt(raw.log_odds, raw.positive, _FEWEST) if self.calibrates else None
        slope, bias = fit or (1.0, 0.0)
        result = _verdicts(slope * raw.log_odds + bias, self.examples)
        method = (
            f"{describe_counts(result, self.whose)}{', on which its scores were calibrated' if fit else ''}."
        )
        values = {measure: result.value(measure) for measure in MEASURES}
        scores = [Score(name=name, value=v, method=method) for name, v in values.items() if np.isfinite(v)]
        statement = f"It judges one axial patch, and searches no scan. It had {_summary(result)} on {method}"
        decision = Decision(weights=[slope], bias=bias, min_score=0.5, statement=statement)
        return Verdict(scores, _summary(result), values["AUC"], decision)


class _PatchTaskData(TaskData):
    settings = PatchData

    def open(self, data: Data) -> list[PatchSet]:
        paths = data_paths(data)
        cohort = [one for path in paths if is_patch_folder(path) for one in open_patch_folder(path)]
        if others := [path for path in paths if not is_patch_folder(path)]:
            labelled = [series for series in open_labelled(others) if series.labelled]
            if not labelled:
                raise TomolensError(
                    f"No scan in {others[0]} has labels for nodules. Give LIDC-IDRI's XML files beside its "
                    "scans, or see docs/labels.md for the other layouts."
                )
            cohort += map(patch_set, labelled)
        return cohort

    def sampler(
        self, cohort: list[PatchSet], settings: PatchData, cache: Path, parent: Model | None = None
    ) -> Sampler:
        return (VariedPatches if settings.augment == "full" else CroppedPatches)(cohort, settings)

    def validation(self, split: Split[PatchSet], settings: PatchData, cache: Path) -> _Validation:
        return _Validation(split, settings)

    def score(self, models: Mapping[str, Model], cohort: list[PatchSet]) -> Scores:
        from tomolens.tasks.nodules.classifier_scores import classify_all, details, summary_table

        results = classify_all(models, cohort)
        blocks = details(results)
        tables = [block for block in blocks if isinstance(block, Table)]
        return Scores([summary_table(results)], tables, lambda: [b for b in blocks if isinstance(b, Figure)])


PATCHES = _PatchTaskData()
