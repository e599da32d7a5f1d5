"""MSRGAN: the comparison with five baselines, the GAN measures, and the three ablations."""

from collections.abc import Sequence

import numpy as np

from tomolens.core.arrays import Array, spread
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Series
from tomolens.metrics.distributions import frechet_distance, inception_score, pyramid_distance
from tomolens.report.blocks import Block, Cell, Table
from tomolens.studies.experiment import Experiment
from tomolens.studies.image_scores import Evaluation, Scoring
from tomolens.studies.papers.comparison import OURS, PaperComparison, Variant, compare_variants

TITLE = "MSRGAN, reproduced"

_BASELINES: dict[str, Variant] = {
    "CTF-style": ("ctf", {}),
    "FSRCNN": ("fsrcnn", {}),
    "RDN": ("rdn", {}),
    "SRGAN": ("srgan", {}),
    "GAN-CIRCLE": ("gan-circle", {}),
}
_ABLATION: dict[str, Variant] = {"MSRGAN": ("msrgan", {})} | {
    f"MSRGAN-{letter}": ("msrgan", {f"updates.network.losses.{loss}.weight": 0})
    for letter, loss in (("m", "error"), ("v", "vgg"), ("d", "distance"))
}
_PAPER_LEAD = {"psnr": 1.96, "ssim": 0.047, "fsim": 0.023}
_TILE, _MOST_SLICES = 128, 16


def reproduce(experiment: Experiment, test: list[Series], scoring: Scoring) -> list[Block]:
    compared = compare_variants(experiment, _BASELINES | _ABLATION, {}, test, scoring)
    evaluation, measures = compared.evaluation, ("psnr", "ssim", "fsim", "seconds")
    rows = [evaluation.baseline, *_BASELINES, "MSRGAN", OURS]
    dropped = "Without the squared error (-m), the VGG term (-v) or the distance term (-d)."
    return [
        compared.table("comparison", "Comparison", rows, measures, "Four times, from block means."),
        *_lead(compared),
        *_gan_table(evaluation, [evaluation.baseline, "SRGAN", "GAN-CIRCLE", *_ABLATION, OURS]),
        compared.table("ablation", "Ablation", list(_ABLATION), measures, dropped),
        *evaluation.blocks(),
    ]


def _lead(compared: PaperComparison) -> list[Table]:
    comparison = compared.evaluation.comparison
    others = [label for label in _BASELINES if label in comparison.methods]
    if "MSRGAN" not in comparison.methods or not others:
        return []
    leads = [
        comparison.mean("MSRGAN", key) - float(np.mean([comparison.mean(label, key) for label in others]))
        for key in _PAPER_LEAD
    ]
    rows: list[list[Cell]] = [["The paper", *_PAPER_LEAD.values()], ["Here", *leads]]
    title = "MSRGAN's lead over the mean of its baselines"
    return [Table("lead", title, ["", "PSNR (dB)", "SSIM", "FSIM"], rows, comparison.caption)]


def _gan_table(evaluation: Evaluation, labels: Sequence[str]) -> list[Table]:
    from tomolens.networks.inception import BACKBONE, Inception

    cases, (low, high) = evaluation.cases, evaluation.comparison.convention.window_hu
    places = [(number, index) for number, case in enumerate(cases) for index in range(len(case.reference))]
    places = spread(places, _MOST_SLICES)

    def tiles(scans: Sequence[Scan]) -> Array:
        return np.clip(
            (np.stack([t for n, i in places for t in _tiles(scans[n].slice(i))]) - low) / (high - low), 0, 1
        )

    if min(min(case.reference.geometry.size) for case in cases) < 2 * _TILE:
        return [
            Table("gan", "GAN measures", ["Method"], [], f"These need slices of {2 * _TILE} pixels or more.")
        ]
    try:
        inception = Inception()
    except TomolensError as error:
        return [Table("gan", "GAN measures", ["Method"], [], str(error))]
    real = tiles([case.reference for case in cases])
    real_features, real_probabilities = inception(real)
    rows: list[list[Cell]] = [["Reference", inception_score(real_probabilities), None, None]]
    for label in (label for label in labels if label in evaluation.methods):
        made = tiles([evaluation.methods[label](case) for case in cases])
        features, probabilities = inception(made)
        fid = frechet_distance(real_features, features)
        rows.append([label, inception_score(probabilities), fid, 1000 * pyramid_distance(real, made)])
    caption = (
        f"{len(real)} tiles of {_TILE} pixels from {len(places)} slices, {low:g}..{high:g} HU. IS and FID "
        f"use timm's {BACKBONE}, so they are not comparable with published figures."
    )
    return [Table("gan", "GAN measures", ["Method", "IS", "FID", "SWD x 1000"], rows, caption)]


def _tiles(hu: Array) -> list[Array]:
    """The four tiles around the centre, where the patient is."""
    row, column = (size // 2 for size in hu.shape)
    return [hu[r : r + _TILE, c : c + _TILE] for r in (row - _TILE, row) for c in (column - _TILE, column)]
