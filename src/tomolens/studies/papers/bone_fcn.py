"""Kim et al.: the bone metastasis FCN, plain and augmented on 70% of the patients, and then on all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.parallel import ordered_map, track
from tomolens.datasets.labelled import Labelled
from tomolens.datasets.splits import patients_of
from tomolens.io.tables import read_csv
from tomolens.metrics.segmentation import LesionOverlaps, PixelTally
from tomolens.models.runtime import Model
from tomolens.report.blocks import Block, Cell, Figure, Table, Text, conclusion
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.report.overlays import WINDOW_HU, overlay, overlay_sheet
from tomolens.studies.experiment import Experiment, RunResult, finished_models
from tomolens.studies.held_out import list_names
from tomolens.studies.image_scores import Scoring, methods_table
from tomolens.tasks.bones.fcn_data import SliceData, any_outlined, lesion_slices
from tomolens.tasks.bones.fcn_training import FCN
from tomolens.tasks.detection.patches import Cached

TITLE = "The bone metastasis FCN, reproduced"

_PART = {"split.train_share": 0.7}
_CHANGES: dict[str, dict[str, Any]] = {
    "Plain": _PART | {"data.flips": False, "data.offsets_hu": [0]},
    "Augmented": _PART,
    "All data": {},
}
# Pixel sensitivity and specificity.
_PAPER = {"Plain": (0.1875, 0.9997), "Augmented": (0.3065, 0.9996), "All data": (0.3862, 0.9994)}
_IOUS, _TABLED_IOUS = np.arange(21) / 20, (0, 0.1, 0.3, 0.5)
_MOST_SHOWN = 6


@dataclass(frozen=True)
class Segmented:
    """One model's results on the slices that hold a lesion."""

    pixels: PixelTally
    lesions: LesionOverlaps

    @classmethod
    def of(cls, model: Model, scans: Sequence[Cached]) -> Self:
        pixels = PixelTally()
        return cls(
            pixels,
            reduce(add, (_case(model, scan, pixels) for scan in track(scans, "Scoring", len(scans)))),
        )


def _case(model: Model, scan: Cached, pixels: PixelTally) -> LesionOverlaps:
    hu, labels = scan["hu"], scan["labels"]
    # One blank slice stands for each gap, so that nothing is joined across it.
    places = np.diff(scan["index"], prepend=scan["index"][0]).clip(max=2).cumsum()
    true = np.zeros((places[-1] + 1, *hu.shape[1:]), labels.dtype)
    true[places], predicted = labels, np.zeros(true.shape, bool)
    for place, logits in zip(
        places, ordered_map(lambda k: _logits(model, scan, k), range(len(hu))), strict=True
    ):
        pixels.add(logits, true[place] > 0)
        predicted[place] = logits >= 0
    return LesionOverlaps.of(predicted, true)


def _logits(model: Model, scan: Cached, index: int) -> Hu:
    return model.run(scan["hu"][index][None].astype(np.float32))[0]


def reproduce(experiment: Experiment, test: list[Labelled], scoring: Scoring) -> list[Block]:
    base = experiment.recipe("bone-fcn")
    settings = SliceData.model_validate(base.data)
    usable = {series.name for series in FCN.usable(experiment.cohort, settings)}
    kept = [series for series in test if series.name in usable]
    if not kept:
        raise TomolensError("Every test patient is left out, for metal or for want of a mask. Name others.")
    # Before training, which can take days.
    scans = lesion_slices(kept, settings.inserted, base.cache or experiment.out / "cache")
    runs = {
        label: experiment.run(label, experiment.recipe("bone-fcn", own)) for label, own in _CHANGES.items()
    }
    discount = getattr(base.modules["network"], "discount", 0.0)
    models = {label: _as_trained(model, discount) for label, model in finished_models(runs).items()}
    results = {label: Segmented.of(model, scans) for label, model in models.items()}

    kind = "outlined" if any_outlined(kept) else "simulated"
    lesions = len(next(iter(results.values())).lesions.ious)
    slices = sum(len(scan["index"]) for scan in scans)
    data = (
        f"{lesions} {kind} lesions in the {slices} slices that hold one; "
        f"test patients: {list_names(patients_of(kept))}. Preset: {base.preset or 'paper'}."
    )
    if dropped := sorted({*patients_of(test)} - {*patients_of(kept)}):
        data += f" Left out, for metal or for want of a mask: {list_names(dropped)}."
    data += "".join(f" {label} {run.status}: {run.message}" for label, run in runs.items() if not run.model)
    curves = [Curve(label, _IOUS, [*map(one.lesions.sensitivity, _IOUS)]) for label, one in results.items()]
    pixels = _pixels(results, kind, data)
    return [
        pixels,
        _lesions(results, kind),
        _confusion(results, kind),
        Figure(
            "iou",
            f"Sensitivity against IoU, {kind} lesions",
            line_plot(Plot(curves, "IoU above", "Lesions found")),
        ),
        _overlays(models, scans, kind),
        _training(runs),
        Text(
            "On whole scans, as the bones command runs them",
            [f"{k}: {m.decision.statement}" for k, m in models.items() if m.decision],
        ),
        methods_table(models),
        conclusion(
            pixels.leader("Sensitivity, matched"),
            f"That is the share of {kind} lesion pixels found at the paper's specificity. The paper finds "
            f"{_PAPER['All data'][0]:.4g} of its real ones, with all data.",
        ),
    ]


def _as_trained(model: Model, discount: float) -> Model:
    """With the paper's own softmax."""
    return replace(model, function=lambda hu: model.function(hu) + discount)


def _pixels(results: Mapping[str, Segmented], kind: str, data: str) -> Table:
    rows: list[list[Cell]] = []
    for label, result in results.items():
        own, (sensitivity, specificity) = result.pixels.confusion, _PAPER[label]
        matched = result.pixels.at_specificity(specificity).sensitivity
        rows.append(
            [
                label,
                own.sensitivity,
                own.specificity,
                own.accuracy,
                own.dice,
                matched,
                sensitivity,
                specificity,
            ]
        )
    columns = ["Experiment", "Sensitivity", "Specificity", "Accuracy", "Dice", "Sensitivity, matched"]
    columns += ["The paper's sensitivity", "The paper's specificity"]
    caption = (
        f"{data} A pixel is a lesion from a probability of 0.5 or, where matched, from the threshold that "
        "gives the paper's specificity on these slices. The paper had real lesions of its own."
    )
    return Table("pixels", f"Pixels, {kind} lesions", columns, rows, caption)


def _lesions(results: Mapping[str, Segmented], kind: str) -> Table:
    rows: list[list[Cell]] = [
        [label, *map(result.lesions.sensitivity, _TABLED_IOUS), result.lesions.false_per_case]
        for label, result in results.items()
    ]
    rows.append(["The paper, all data", 0.8889, *[None] * (len(_TABLED_IOUS) - 1), 0.5])
    columns = ["Experiment", *(f"IoU above {iou:g}" for iou in _TABLED_IOUS), "False positives a case"]
    caption = (
        "The slices are stacked, and each connected part is a predicted lesion. A true lesion's IoU is with "
        "all the parts that overlap it, and a part that overlaps none is a false positive."
    )
    return Table("lesions", f"Sensitivity in 3D, {kind} lesions", columns, rows, caption)


def _confusion(results: Mapping[str, Segmented], kind: str) -> Table:
    rows: list[list[Cell]] = [[label, *result.pixels.confusion] for label, result in results.items()]
    columns = ["Experiment", "True positive", "False negative", "False positive", "True negative"]
    return Table("confusion", f"Pixel confusion matrices, {kind} lesions", columns, rows)


def _overlays(models: Mapping[str, Model], scans: Sequence[Cached], kind: str) -> Figure:
    rows = []
    for scan in scans[:_MOST_SHOWN]:
        index = int(np.count_nonzero(scan["labels"], (1, 2)).argmax())
        hu, true = scan["hu"][index], scan["labels"][index] > 0
        plain = overlay(hu, *np.zeros((2, *hu.shape), bool))
        rows.append(
            [plain, *(overlay(hu, true, _logits(model, scan, index) >= 0) for model in models.values())]
        )
    caption = (
        "Red is missed, green is extra, and yellow is both. Each row is the slice of a test scan with the "
        f"most lesion in it, from {WINDOW_HU[0]} to {WINDOW_HU[1]} HU."
    )
    return Figure(
        "overlays",
        f"Overlays, {kind} lesions",
        overlay_sheet([f"With {kind} lesions", *models], rows),
        caption,
    )


def _training(runs: Mapping[str, RunResult]) -> Figure:
    tables = {label: read_csv(run.folder.curves) for label, run in runs.items() if run.folder}
    plots = []
    for name, title in (("network/area", "Loss"), ("validation/sensitivity", "Validation pixel sensitivity")):
        own = {label: [row for row in rows if row["curve"] == name] for label, rows in tables.items()}
        curves = [
            Curve(label, [int(row["step"]) for row in rows], [float(row["value"]) for row in rows])
            for label, rows in own.items()
        ]
        plots.append(Plot(curves, "Step", title))
    return Figure(
        "training",
        "Loss and sensitivity by step",
        line_plot(*plots),
        "Validation is after the network's discount, if it has one.",
    )
