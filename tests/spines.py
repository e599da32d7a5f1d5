"""A generated trunk whose vertebra can hold lesions."""

import numpy as np

import tomolens as tl
from tomolens.simulate.phantom import body_phantom

SCLEROTIC_MM, LYTIC_MM = (7.0, 43.0, 14.0), (-6.0, 44.0, -16.0)
RADIUS_MM = 6.0


def ball(scan, centre_mm, radius_mm=RADIUS_MM):
    axes = np.indices(scan.geometry.shape, sparse=True)
    offsets = zip(axes, scan.geometry.to_index(centre_mm), scan.geometry.spacing_mm, strict=True)
    return sum(((axis - at) * mm) ** 2 for axis, at, mm in offsets) < radius_mm**2


def trunk(lesions=False, slices=28):
    scan = body_phantom(slices, 240, 2.5)
    hu = scan.hu.copy()
    if lesions:
        hu[ball(scan, SCLEROTIC_MM)], hu[ball(scan, LYTIC_MM)] = 750, 30
    return tl.Scan(scan.geometry, hu + 10 * np.random.default_rng(0).standard_normal(hu.shape, np.float32))
