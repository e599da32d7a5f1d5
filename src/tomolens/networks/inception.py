"""Inception's view of images, for the Inception score and FID."""

import numpy as np
import torch
from torch.nn import functional as F

from tomolens.core.arrays import Array
from tomolens.networks.backbones import load_pretrained

BACKBONE = "inception_v3.tv_in1k"
_BATCH, _SIDE = 8, 299


class Inception:
    def __init__(self) -> None:
        self._model = load_pretrained(BACKBONE)

    @torch.no_grad()
    def __call__(self, images: Array) -> tuple[Array, Array]:
        """Pooled features and class probabilities of (image, row, column) 0..1 images."""
        features, probabilities = [], []
        for batch in torch.from_numpy(images.astype(np.float32))[:, None].split(_BATCH):
            # At any other size or scaling than it was trained on, its activations are wild.
            photographs = F.interpolate(batch, (_SIDE, _SIDE), mode="bilinear").expand(-1, 3, -1, -1) * 2 - 1
            maps = self._model.forward_features(photographs)  # type: ignore[operator]
            features.append(maps.mean((2, 3)))
            probabilities.append(self._model.forward_head(maps).softmax(1))  # type: ignore[operator]
        return torch.cat(features).numpy(), torch.cat(probabilities).numpy()
