"""3D layers as 2D ones over a batch of slices, which ONNX Runtime runs in its blocked layout on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def planar(module: nn.Module) -> nn.Module:
    """Change a module in evaluation mode, in place, to take one volume as (slice, channel, row, column)."""
    if isinstance(module, nn.Conv3d):
        return _Stacked(module)
    if isinstance(module, nn.Upsample):
        return _Doubled()
    if isinstance(module, nn.BatchNorm3d):
        norm = nn.BatchNorm2d(module.num_features, module.eps)
        norm.load_state_dict(module.state_dict())
        return norm.eval()
    for name, child in module.named_children():
        setattr(module, name, planar(child))
    return module


class _Doubled(nn.Module):
    def forward(self, slices: Tensor) -> Tensor:
        twice = torch.arange(slices.shape[0])[:, None].expand(-1, 2).flatten()
        return F.interpolate(slices.index_select(0, twice), scale_factor=2.0)


class _Stacked(nn.Module):
    """A 3D convolution, with the slices that its kernel spans stacked as channels.

    Across slices it must either keep their number, or divide them into groups that do not overlap.
    """

    def __init__(self, source: nn.Conv3d) -> None:
        super().__init__()
        self.depth, self.overlaps = source.kernel_size[0], source.stride[0] < source.kernel_size[0]
        self.weight = nn.Parameter(source.weight.transpose(1, 2).flatten(1, 2))
        self.bias, self.stride, self.padding = source.bias, source.stride[1:], source.padding[1:]

    def forward(self, slices: Tensor) -> Tensor:
        if self.overlaps:
            beyond = [torch.zeros_like(slices[:1])] * (self.depth // 2)
            near = torch.arange(slices.shape[0])[:, None] + torch.arange(self.depth)
            slices = torch.cat([*beyond, slices, *beyond]).index_select(0, near.flatten())
        if self.depth > 1:
            slices = slices.reshape(-1, self.weight.shape[1], *slices.shape[2:])
        return F.conv2d(slices, self.weight, self.bias, self.stride, self.padding)
