"""Pretrained image networks from timm, for perceptual losses and the GAN measures."""

import timm
import torch
from torch import Tensor, nn

from tomolens.core.errors import TomolensError


def load_pretrained(name: str, **options: object) -> nn.Module:
    """A frozen timm model. `name` may also be `local-dir:FOLDER`, for a machine with no network."""
    try:
        model = timm.create_model(name, pretrained=True, **options)  # type: ignore[arg-type]
    # timm passes on whatever the hub's client and its HTTP library raise.
    except Exception as error:
        raise TomolensError(
            f"The pretrained backbone {name} could not be loaded ({type(error).__name__}). It downloads "
            "from huggingface.co on first use; the `small` presets name vgg16.tv_in1k."
        ) from error
    return model.eval().requires_grad_(False)


def as_photograph(image: Tensor) -> Tensor:
    """A 0..1 grey image as the three normalised channels that ImageNet networks expect."""
    mean, deviation = image.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (image - mean) / deviation


def vgg_features(name: str, convolutions: int) -> nn.Sequential:
    """A VGG up to the ReLU after this many convolutions."""
    layers = list(load_pretrained(name).get_submodule("features").children())
    ends = [index + 1 for index, layer in enumerate(layers) if isinstance(layer, torch.nn.ReLU)]
    if not 1 <= convolutions <= len(ends):
        raise TomolensError(f"{name} has {len(ends)} convolutions, not {convolutions}.")
    return nn.Sequential(*layers[: ends[convolutions - 1]])
