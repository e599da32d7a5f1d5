"""A CTF-style method, after Zhang et al.'s coarse-to-fine learning (IEEE TNNLS 28:1109, 2017).

It has no hidden layers: a dictionary picks a linear regressor for each patch, and self-examples then
refine the result. It departs from the original in fitting both by gradient descent, so that the one
trainer and the one runtime serve it, and in taking its self-examples from near each pixel.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.networks.base import Network, gaussian

_SIDE, _SCALE = 5, 4


class CoarseToFine(Network):
    """Args:
    atoms: The size of the dictionary, and so the number of regressors.
    search: Self-examples come from this many output pixels around, in steps of two.
    """

    scale = _SCALE
    blur: Tensor

    def __init__(self, atoms: PositiveInt = 512, search: PositiveInt = 4) -> None:
        super().__init__()
        self.halo, self.search = 6 + search, search
        self.dictionary = nn.Parameter(torch.randn(atoms, _SIDE**2))
        self.shared = nn.Parameter(torch.zeros(_SIDE**2, _SCALE**2))
        self.regressors = nn.Parameter(torch.zeros(atoms, _SIDE**2, _SCALE**2))
        self.sharpness, self.strength = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
        self.register_buffer("blur", gaussian(1.0, 2)[None, None], persistent=False)

    def forward(self, hu: Tensor) -> Tensor:
        return self.stages(hu)[-1]

    def stages(self, hu: Tensor) -> list[Tensor]:
        patches = self._patches(hu)
        nearest = self.matches(hu).argmax(-1)
        own = patches.unsqueeze(-1) * F.embedding(nearest, self.regressors.flatten(1)).unflatten(
            -1, (_SIDE**2, -1)
        )
        detail = (patches @ self.shared + own.sum(-2)).permute(0, 3, 1, 2)
        coarse = _consistent(F.pixel_shuffle(detail, _SCALE), hu)
        return [coarse, _consistent(coarse + self.strength * self._borrowed_detail(coarse), hu)]

    def matches(self, hu: Tensor) -> Tensor:
        """(batch, row, column, atom): the cosine between each patch and each atom."""
        return F.normalize(self._patches(hu), dim=-1, eps=10.0) @ F.normalize(self.dictionary, dim=-1).T

    def _patches(self, hu: Tensor) -> Tensor:
        """(batch, row, column, pixel), less their centres."""
        picks = torch.eye(_SIDE**2, device=hu.device).view(-1, 1, _SIDE, _SIDE)
        return (F.conv2d(F.pad(hu, [_SIDE // 2] * 4, mode="replicate"), picks) - hu).permute(0, 2, 3, 1)

    def _borrowed_detail(self, image: Tensor) -> Tensor:
        """The fine detail of nearby places whose blurred version looks as this place does now."""
        blurred = F.conv2d(F.pad(image, [2] * 4, mode="replicate"), self.blur)
        margin = self.search
        examples = F.pad(torch.cat([blurred, image - blurred], 1), [margin] * 4, mode="replicate")
        steps = [slice(start, start - 2 * margin or None) for start in range(0, 2 * margin + 1, 2)]
        shifted = torch.stack([examples[:, :, rows, columns] for rows in steps for columns in steps], 2)
        distance = F.avg_pool2d((shifted[:, 0] - image).abs(), 3, 1, 1, count_include_pad=False)
        weights = torch.softmax(-distance / 20 * self.sharpness.exp(), 1)
        return (weights * shifted[:, 1]).sum(1, keepdim=True)


def _consistent(image: Tensor, low: Tensor) -> Tensor:
    """Back-projection: the nearest image whose block means are `low`."""
    return image + F.interpolate(low - F.avg_pool2d(image, _SCALE), scale_factor=float(_SCALE))
