"""The base of the losses that show an image to another network."""

from torch import Tensor, nn


class Windowed(nn.Module):
    """Maps `window_hu` to 0..1. Values beyond it are not clipped, so that their errors still count."""

    def __init__(self, window_hu: tuple[float, float] = (-1024, 3072)) -> None:
        super().__init__()
        self.window_hu = window_hu

    def shown(self, hu: Tensor) -> Tensor:
        return (hu - self.window_hu[0]) / (self.window_hu[1] - self.window_hu[0])
