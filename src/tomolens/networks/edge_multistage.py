"""The edge-protecting multi-stage denoiser of Guo, Zhou, Zhao, Yuan and Lu, written from their text.

The text gives no widths or block counts. The defaults here make it cost about as much as RED-CNN, as the
paper reports. Its channel attention pools over the whole slice, so it is never tiled.
"""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.networks.base import Network, conv, start_at_zero, to_hu, to_unit

_SOBEL = torch.tensor(
    [
        [[-1, -2, -1], [0, 0, 0], [1, 2, 1]],
        [[-2, -1, 0], [-1, 0, 1], [0, 1, 2]],
        [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
        [[0, 1, 2], [-1, 0, 1], [-2, -1, 0]],
    ],
    dtype=torch.float32,
)
_LEVELS = 3


class EdgeMultistage(Network):
    """Args:
    width: Channels at full resolution. Each U-Net level adds half as many.
    level_blocks: Channel-attention blocks at each U-Net level.
    full_blocks: Channel-attention blocks in each of stage 3's three groups.
    sobel_groups: Groups of four Sobel kernels. 0 drops the edge module, as the ablation does.
    """

    multiple = 2**_LEVELS

    def __init__(
        self,
        width: PositiveInt = 56,
        level_blocks: PositiveInt = 2,
        full_blocks: PositiveInt = 4,
        sobel_groups: NonNegativeInt = 8,
    ) -> None:
        super().__init__()
        widths = [width + level * (width // 2) for level in range(_LEVELS)]
        self.shallow = nn.ModuleList(nn.Sequential(conv(1, width), _Attention(width)) for _ in range(3))
        self.encoders = nn.ModuleList(_Encoder(widths, level_blocks) for _ in range(2))
        self.decoders = nn.ModuleList(_Decoder(widths, level_blocks) for _ in range(2))
        self.supervised = nn.ModuleList(_SupervisedAttention(width) for _ in range(2))
        self.joins = nn.ModuleList(conv(2 * width, width, 1) for _ in range(2))
        self.to_second = nn.ModuleList(conv(2 * w, w, 1) for w in widths)
        self.to_third = nn.ModuleList(conv(2 * w, width, 1) for w in widths)
        self.edges = EdgeModule(sobel_groups, width) if sobel_groups else None
        self.full = nn.ModuleList(
            nn.Sequential(*_attention(width, full_blocks), conv(width, width, 1)) for _ in range(_LEVELS)
        )
        self.tail = start_at_zero(conv(width, 1))

    def forward(self, hu: Tensor) -> Tensor:
        return self.stages(hu)[-1]

    def stages(self, hu: Tensor) -> list[Tensor]:
        whole = to_unit(hu)
        halves = _split(whole, 2)
        quarters = _split(halves, 3)

        encoded = [_join(level, 3) for level in self.encoders[0](self.shallow[0](quarters))]
        decoded = self.decoders[0](encoded)
        first, attended = self.supervised[0](decoded[0], halves)

        features = self.joins[0](torch.cat([self.shallow[1](halves), attended], 1))
        crossed = _crossed(self.to_second, encoded, decoded)
        encoded = [_join(level, 2) for level in self.encoders[1](features, crossed)]
        decoded = self.decoders[1](encoded)
        second, attended = self.supervised[1](decoded[0], whole)

        features = self.joins[1](torch.cat([self.shallow[2](whole), attended], 1))
        if self.edges:
            features = features + self.edges(whole)
        for level, crossing in enumerate(_crossed(self.to_third, encoded, decoded)):
            features = features + self.full[level](features) + _enlarged(crossing, 2**level)
        return [to_hu(image) for image in (_join(first, 2), second, whole + self.tail(features))]


class EdgeModule(nn.Module):
    """Sobel kernels at four angles, each times a trainable factor; joined with the image; 1x1; ReLU."""

    kernels: Tensor

    def __init__(self, groups: int, width: int) -> None:
        super().__init__()
        self.register_buffer("kernels", _SOBEL.repeat(groups, 1, 1)[:, None], persistent=False)
        self.factors = nn.Parameter(torch.ones(4 * groups))
        self.mix = conv(4 * groups + 1, width, 1)

    def forward(self, image: Tensor) -> Tensor:
        edges = F.conv2d(image, self.kernels * self.factors.view(-1, 1, 1, 1), padding=1)
        return F.relu(self.mix(torch.cat([edges, image], 1)))


class _Attention(nn.Module):
    """A residual block whose channels are weighted by their means over the image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(width // 4, 1)
        self.body = nn.Sequential(conv(width, width, bias=False), nn.ReLU(), conv(width, width, bias=False))
        self.weigh = nn.Sequential(conv(width, narrow, 1), nn.ReLU(), conv(narrow, width, 1), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        body = self.body(features)
        return features + body * self.weigh(body.mean((2, 3), keepdim=True))


class _Encoder(nn.Module):
    def __init__(self, widths: list[int], blocks: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.Sequential(
                *([nn.AvgPool2d(2), conv(widths[level - 1], width, 1)] if level else []),
                *_attention(width, blocks),
            )
            for level, width in enumerate(widths)
        )

    def forward(self, features: Tensor, crossed: list[Tensor] | None = None) -> list[Tensor]:
        outputs = []
        for level, layers in enumerate(self.levels):
            features = layers(features) + crossed[level] if crossed else layers(features)
            outputs.append(features)
        return outputs


class _Decoder(nn.Module):
    def __init__(self, widths: list[int], blocks: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(nn.Sequential(*_attention(width, blocks)) for width in widths)
        self.narrow = nn.ModuleList(conv(widths[i + 1], widths[i], 1) for i in range(_LEVELS - 1))

    def forward(self, encoded: list[Tensor]) -> list[Tensor]:
        """Finest first, as the encoder gives them."""
        outputs = [self.levels[-1](encoded[-1])]
        for level in reversed(range(_LEVELS - 1)):
            outputs.insert(
                0, self.levels[level](encoded[level] + _enlarged(self.narrow[level](outputs[0]), 2))
            )
        return outputs


class _SupervisedAttention(nn.Module):
    """A stage's restored image, and its features gated by a mask made from that image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.residual, self.mask, self.refine = (
            start_at_zero(conv(width, 1, 1)),
            conv(1, width, 1),
            conv(width, width, 1),
        )

    def forward(self, features: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        restored = image + self.residual(features)
        return restored, features + self.refine(features) * torch.sigmoid(self.mask(restored))


def _attention(width: int, count: int) -> list[nn.Module]:
    return [_Attention(width) for _ in range(count)]


def _crossed(layers: nn.ModuleList, encoded: list[Tensor], decoded: list[Tensor]) -> list[Tensor]:
    return [layer(torch.cat(pair, 1)) for layer, *pair in zip(layers, encoded, decoded, strict=True)]


def _enlarged(features: Tensor, factor: int) -> Tensor:
    return F.interpolate(features, scale_factor=float(factor), mode="bilinear") if factor > 1 else features


def _split(images: Tensor, axis: int) -> Tensor:
    """Cut each image in two along `axis`, and put the pieces in one batch."""
    return torch.cat(images.chunk(2, axis))


def _join(pieces: Tensor, axis: int) -> Tensor:
    return torch.cat(pieces.chunk(2), axis)
