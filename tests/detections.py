"""Findings with no model: each bright spot of a scan is one."""

import numpy as np
from scipy import ndimage

from tests.dicom_factory import body_hu
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Proposal
from tomolens.core.regions import Region
from tomolens.tasks import detector_for
from tomolens.tasks.base import DetectorJob
from tomolens.tasks.detection.measuring import measure_proposals

NODULE = detector_for("nodule").kind
STATEMENT = "It found 7 of 9 <real> lesions."
SPOT_HU = 300


def spotted_hu():
    """A small spot of 900 HU, which scores 0.9, and a larger one of 600 HU."""
    hu = body_hu((8, 24, 32))
    hu[1:3, 8:10, 18:21], hu[4:7, 11:16, 9:13] = 900, 600
    return hu


def bright_spots(scan, min_score=0.0, kind="nodule", statement=STATEMENT, **details):
    labels, _ = ndimage.label(scan.hu > SPOT_HU)
    proposals = []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        region = Region.around(labels[box] == label, [part.start for part in box])
        score = min(float(np.max(scan.hu[box])) / 1000, 1)
        proposals.append(Proposal(region, score, "solid" if score > 0.7 else "ground-glass", "left"))
    return measure_proposals(scan, detector_for(kind).kind, proposals, statement, min_score, **details)


class SpotJob(DetectorJob):
    """Outlines the bright spot under a click."""

    def outline(self, scan, position_mm, diameter_mm=None):
        labels, _ = ndimage.label(scan.hu > SPOT_HU)
        label = labels[tuple(np.rint(scan.geometry.to_index(position_mm)).astype(int))]
        if not label:
            raise TomolensError("Nothing stands out there.")
        return Proposal(Region.around(labels == label), 1.0, "solid")
