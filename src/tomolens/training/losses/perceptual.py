"""Distance between VGG features (Johnson et al. 2016)."""

from torch import Tensor
from torch.nn import functional as F

from tomolens.networks.backbones import as_photograph, vgg_features
from tomolens.training.losses import Pass
from tomolens.training.losses.windowed import Windowed


class Vgg(Windowed):
    """Mean squared difference of the features after this many `convolutions` of `backbone`."""

    def __init__(
        self,
        backbone: str = "vgg19.tv_in1k",
        convolutions: int = 16,
        window_hu: tuple[float, float] = (-1024, 3072),
    ) -> None:
        super().__init__(window_hu)
        self.features = vgg_features(backbone, convolutions)

    def forward(self, step: Pass) -> Tensor:
        images = (step.output, step.batch["target"])
        return F.mse_loss(*(self.features(as_photograph(self.shown(image))) for image in images))
