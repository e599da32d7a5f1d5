"""Inception's view of images, for the Inception score and FID."""

import numpy as np
import torch

from tomolens.core.arrays import Array
from tomolens.networks.backbones import as_photograph, pretrained

BACKBONE = "inception_v3.tv_in1k"
_BATCH = 16


class Inception:
    def __init__(self) -> None:
        self._model = pretrained(BACKBONE)

    @torch.no_grad()
    def __call__(self, images: Array) -> tuple[Array, Array]:
        """Pooled features and class probabilities of (image, row, column) 0..1 images, 75 pixels or more."""
        features, probabilities = [], []
        for batch in torch.from_numpy(images.astype(np.float32))[:, None].split(_BATCH):
            maps = self._model.forward_features(as_photograph(batch))  # type: ignore[operator]
            features.append(maps.mean((2, 3)))
            probabilities.append(self._model.forward_head(maps).softmax(1))  # type: ignore[operator]
        return torch.cat(features).numpy(), torch.cat(probabilities).numpy()
