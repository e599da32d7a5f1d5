"""Every method, by name. A trainable one has a recipe of the same name in `training/recipes`."""

from dataclasses import dataclass
from pathlib import Path

SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class Method:
    """Attributes:
    function: For a method that needs no training, its `module:name` under `tomolens.tasks.classical`.
    """

    name: str
    task: str
    summary: str
    function: str | None = None

    @property
    def shipped_folder(self) -> Path | None:
        return SHIPPED / self.name if (SHIPPED / self.name).is_dir() else None


_METHODS = [
    Method("denoise", "denoise", "Tomolens's default denoiser, a gated half-resolution U-Net"),
    Method("edge-multistage", "denoise", "Edge-protecting three-stage network (Guo et al.)"),
    Method("red-cnn", "denoise", "Residual encoder-decoder CNN (Chen et al. 2017)"),
    Method("wgan-vgg", "denoise", "Wasserstein GAN with a VGG loss (Yang et al. 2018)"),
    Method("bm3d", "denoise", "Block matching and 3D filtering (Dabov et al. 2007)", "filters:bm3d"),
    Method("k-svd", "denoise", "Sparse coding on a learned dictionary (Elad and Aharon 2006)", "ksvd:ksvd"),
    Method("nlm", "denoise", "Non-local means (Buades et al. 2005)", "filters:non_local_means"),
    Method("tv", "denoise", "Total variation (Chambolle 2004)", "filters:total_variation"),
]
METHODS = {method.name: method for method in _METHODS}
