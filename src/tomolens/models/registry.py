"""Every method, by name. A trainable one has a recipe of the same name in `training/recipes`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomolens.models.card import Card

SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class Method:
    """Attributes:
    function: For a method that needs no training, its `module:name` under `tomolens.tasks`.
    """

    name: str
    task: str
    summary: str
    function: str | None = None

    @property
    def shipped_folder(self) -> Path | None:
        return SHIPPED / self.name if (SHIPPED / self.name).is_dir() else None

    @property
    def card(self) -> Card | None:
        """Of its shipped model, if it has one."""
        return Card.read(self.shipped_folder) if self.shipped_folder else None

    @property
    def availability(self) -> str:
        if self.function:
            return "needs no training"
        if card := self.card:
            return "shipped, small preset" if card.recipe.get("preset") == "small" else "shipped"
        return "train it first"

    def as_record(self) -> dict[str, Any]:
        card = self.card
        fields = {key: getattr(self, key) for key in ("name", "task", "summary", "availability")}
        return {**fields, "card": card.model_dump(mode="json") if card else None}


_METHODS = [
    Method("denoise", "denoise", "Tomolens's default denoiser, a gated half-resolution U-Net"),
    Method("edge-multistage", "denoise", "Edge-protecting three-stage network (Guo et al.)"),
    Method("red-cnn", "denoise", "Residual encoder-decoder CNN (Chen et al. 2017)"),
    Method("wgan-vgg", "denoise", "Wasserstein GAN with a VGG loss (Yang et al. 2018)"),
    Method("bm3d", "denoise", "Block matching and 3D filtering (Dabov et al. 2007)", "denoise.filters:bm3d"),
    Method(
        "k-svd",
        "denoise",
        "Sparse coding on a learned dictionary (Elad and Aharon 2006)",
        "denoise.ksvd:ksvd",
    ),
    Method("nlm", "denoise", "Non-local means (Buades et al. 2005)", "denoise.filters:non_local_means"),
    Method("tv", "denoise", "Total variation (Chambolle 2004)", "denoise.filters:total_variation"),
    Method("sharpen", "sharpen", "Tomolens's default sharpener, a gated half-resolution U-Net"),
    Method("srcnn", "sharpen", "Three-layer super-resolution CNN (Dong et al. 2016), as studied on CT"),
    Method("upscale", "upscale", "Tomolens's default upscaler in the plane"),
    Method("msrgan", "upscale", "Multi-scale residual GAN with a distance-transform loss"),
    Method("fsrcnn", "upscale", "Fast super-resolution CNN (Dong et al. 2016)"),
    Method("rdn", "upscale", "Residual dense network (Zhang et al. 2018)"),
    Method("srgan", "upscale", "Super-resolution GAN (Ledig et al. 2017)"),
    Method("gan-circle", "upscale", "Cycle-consistent Wasserstein GAN (You et al. 2020)"),
    Method("ctf", "upscale", "CTF-style: dictionary regression, then self-example refinement"),
    Method("bicubic", "upscale", "Bicubic interpolation", "upscale.interpolation:identity"),
    Method("upscale-slices", "upscale-slices", "Tomolens's default upscaler across slices"),
    Method(
        "cubic",
        "upscale-slices",
        "Cubic spline interpolation across slices",
        "upscale.interpolation:cubic_slices",
    ),
    Method("nodules", "nodules", "Tomolens's nodule detector, a 3D U-Net that searches the lungs"),
    Method("nodule-masses", "nodule-masses", "Tomolens's lung mass detector, a 3D U-Net on a coarse grid"),
    Method("nodule-patches", "nodule-patches", "Tomolens's false-positive reduction for nodules, a 2D CNN"),
    Method("nodule-cnn", "nodule-patches", "14-layer CNN that tells nodules from other marks"),
    Method("nodule-outline", "nodule-outline", "Tomolens's nodule outliner, a 3D U-Net"),
    Method("anatomy", "anatomy", "Tomolens's labeller of lobes and bones, a 3D U-Net"),
    Method("bones", "bones", "Tomolens's bone lesion detector, a 3D U-Net"),
    Method("bone-fcn", "bones", "FCN-8s on VGG19 that outlines bone metastases slice by slice"),
]
METHODS = {method.name: method for method in _METHODS}
