"""Guo et al.: the comparison with four baselines, and the ablation of the edge module and the loss."""

from importlib.util import find_spec

from tomolens.datasets.cohort import Series
from tomolens.models.loading import load_model
from tomolens.report.blocks import Block
from tomolens.studies.experiment import Experiment
from tomolens.studies.image_scores import Scoring
from tomolens.studies.papers.comparison import OURS, Variant, compare_variants

TITLE = "The edge-protecting multi-stage denoiser, reproduced"

_NO_EDGES = {"modules.network.sobel_groups": 0}
_MSE = {"updates.network.losses.error.kind": "pixel.Mse"}
_BASELINES: dict[str, Variant] = {"RED-CNN": ("red-cnn", {}), "WGAN-VGG": ("wgan-vgg", {})}
_ABLATION: dict[str, Variant] = {
    "Edge-multistage": ("edge-multistage", {}),
    "With MSE": ("edge-multistage", _MSE),
    "No edge module": ("edge-multistage", _NO_EDGES),
    "No edge module, with MSE": ("edge-multistage", _NO_EDGES | _MSE),
}
_CLASSICAL = {"BM3D": "bm3d", "K-SVD": "k-svd", "Non-local means": "nlm", "Total variation": "tv"}


def reproduce(experiment: Experiment, test: list[Series], scoring: Scoring) -> list[Block]:
    classical, notes = dict(_CLASSICAL), []
    if find_spec("bm3d") is None:
        del classical["BM3D"]
        notes.append("BM3D is left out, because the bm3d extra is not installed.")
    untrained = {label: load_model(f"shipped:{name}") for label, name in classical.items()}
    compared = compare_variants(experiment, _BASELINES | _ABLATION, untrained, test, scoring, notes)
    measures = ("psnr", "ssim", "rmse_hu", "seconds")
    return [
        compared.table(
            "comparison",
            "Comparison",
            [compared.evaluation.baseline, *classical, *_BASELINES, "Edge-multistage", OURS],
            measures,
            "The paper: edge-multistage has the best PSNR and SSIM, in about RED-CNN's time.",
        ),
        compared.table(
            "ablation",
            "Ablation",
            list(_ABLATION),
            measures,
            "The paper: the edge module and the Charbonnier loss each raise PSNR and SSIM.",
        ),
        *compared.evaluation.blocks(),
    ]
