"""RED-CNN: Chen et al., IEEE Trans Med Imaging 36:2524, 2017."""

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.networks.base import Network, to_hu, to_unit


class RedCnn(Network):
    """Five unpadded 5x5 convolutions, five transposed ones, and three shortcuts between them."""

    halo = 20
    smallest = 21

    def __init__(self, width: PositiveInt = 96) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(nn.Conv2d(width if i else 1, width, 5) for i in range(5))
        self.decoder = nn.ModuleList(nn.ConvTranspose2d(width, width if i < 4 else 1, 5) for i in range(5))
        for name, parameter in self.named_parameters():
            nn.init.normal_(parameter, std=0.01 if name.endswith("weight") else 0)

    def forward(self, hu: Tensor) -> Tensor:
        features, shortcuts = to_unit(hu), {}
        for depth, layer in enumerate(self.encoder):
            if depth % 2 == 0:
                shortcuts[4 - depth] = features
            features = F.relu(layer(features))
        for depth, layer in enumerate(self.decoder):
            features = layer(features)
            features = F.relu(features + shortcuts[depth] if depth in shortcuts else features)
        return to_hu(features)
