"""SRCNN on CT: epochs, learning rate and training-set size, each varied around the standard setting."""

from dataclasses import replace

from tomolens.datasets.cohort import Series
from tomolens.metrics.conventions import CONVENTIONS
from tomolens.report.blocks import Block, Cell, Table, conclusion
from tomolens.studies.experiment import Experiment, finished_models
from tomolens.studies.image_scores import Scoring, evaluate
from tomolens.studies.sweep import Sweep, variants

TITLE = "SRCNN on CT, reproduced"

_STUDIES: dict[str, list[float]] = {
    "epochs": [1, 10, 50, 200],
    "rate": [1e-6, 1e-5, 1e-4, 1e-3, 3e-3, 3.2e-3],
    "data.slices": [100, 500, 2000, 3000],
}
_MEASURES = ("ssim", "psnr", "fwhm_mm")
_STANDARD = "x1.13, x1.18, x0.69"
_PAPER = {
    "epochs=10": _STANDARD,
    "epochs=200": "x1.14, x1.21, x0.68",
    "rate=0.001": _STANDARD,
    "rate=0.0032": "blank",
    "data.slices=3000": _STANDARD,
}


def reproduce(experiment: Experiment, test: list[Series], scoring: Scoring) -> list[Block]:
    scoring = replace(scoring, convention=CONVENTIONS["srcnn"])
    base = experiment.recipe("srcnn")
    sweeps = []
    for key, values in _STUDIES.items():
        recipes = variants(experiment, "srcnn", key, values)
        outcomes = {label: experiment.run(label, recipe) for label, recipe in recipes.items()}
        notes = [f"Preset: {base.preset or 'paper'}."]
        sweeps.append(
            Sweep(key, values, outcomes, evaluate(finished_models(outcomes), test, scoring, base.data, notes))
        )
    ratios = _ratios(sweeps)
    paper = (
        "The scores are ratios to the input. The paper's best PSNR is 1.21 times the input's, at 200 epochs."
    )
    blocks: list[Block] = [ratios, conclusion(ratios.leader("PSNR"), paper)]
    for sweep in sweeps:
        blocks += [sweep.plot(_MEASURES), sweep.table(), *sweep.pictures()]
        blocks.append(replace(sweep.evaluation.methods_table(), name=f"methods-{sweep.stem}"))
    return blocks


def _ratios(sweeps: list[Sweep]) -> Table:
    rows: list[list[Cell]] = []
    for sweep in sweeps:
        for label, outcome in sweep.outcomes.items():
            ratios = [
                sweep.mean(label, key) / sweep.mean(sweep.evaluation.baseline, key) if outcome.model else None
                for key in _MEASURES
            ]
            rows.append([label, outcome.status, *ratios, _PAPER.get(label, "")])
    first = sweeps[0].evaluation
    columns = ["Setting", "Status", "SSIM", "PSNR", "FWHM", "The paper's SSIM, PSNR, FWHM"]
    return Table(
        "ratios", "Ratios to the input", columns, rows, " ".join([first.comparison.caption, *first.notes])
    )
