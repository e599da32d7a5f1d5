"""Other people's networks at their full sizes, with random weights, in PyTorch on all cores."""

import numpy as np
import torch

from benchmarks.timing.costs import seconds
from tomolens.core.volumes import block_around
from tomolens.networks.bone_fcn import BoneFcn
from tomolens.networks.rdn import Rdn
from tomolens.networks.red_cnn import RedCnn

# From the bundle lung_nodule_ct_detection of MONAI's model zoo, as (slice, row, column).
_BUNDLE_MM, _BUNDLE_HU = (1.25, 0.703125, 0.703125), (-1024, 300)


def slice_seconds(name, hu, repeats=1):
    network = {"RED-CNN": RedCnn, "RDN": Rdn, "FCN-8s": BoneFcn}[name]()
    return _forward_seconds(network, hu, hu[:32, :32], repeats)


def retinanet_seconds(scan, window):
    """The network alone on two small windows, scaled to the scan's voxels at the bundle's spacing."""
    from monai.apps.detection.networks.retinanet_network import RetinaNet, resnet_fpn_feature_extractor
    from monai.networks.nets.resnet import resnet50

    backbone = resnet50(spatial_dims=3, n_input_channels=1, conv1_t_stride=(2, 2, 1), conv1_t_size=7)
    features = resnet_fpn_feature_extractor(backbone, 3, returned_layers=(1, 2))
    network = RetinaNet(3, num_classes=1, num_anchors=3, feature_extractor=features)
    shape = np.array(scan.geometry.shape)
    hu = block_around(scan, scan.geometry.to_patient(shape / 2), window, np.array(_BUNDLE_MM)).hu
    values = np.interp(hu.T, _BUNDLE_HU, (0, 1))
    voxels = np.prod(shape * scan.geometry.spacing_mm / _BUNDLE_MM)
    return _forward_seconds(network, values, values[:16, :16, :8], 2) * voxels / values.size


def _forward_seconds(network, values, warm_up, repeats=1):
    first, image = (
        torch.tensor(np.ascontiguousarray(one, np.float32))[None, None] for one in (warm_up, values)
    )
    with torch.inference_mode():
        network.eval()(first)
        return seconds(lambda: network(image), repeats)
