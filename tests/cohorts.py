"""Tiny generated cohorts, and recipes small enough to train in a test."""

import subprocess
import sys
from functools import cache

import numpy as np

import tomolens as tl
from tomolens.simulate.phantom import body_phantom

TINY = {
    "start_from": "",
    "steps": 4,
    "batch": 2,
    "validations": 1,
    "data.patch": 32,
    "modules.network.widths": [8, 8, 8],
    "modules.network.blocks": 1,
}


@cache
def _anatomy(slices, size, slice_mm):
    return body_phantom(slices, size, slice_mm)


def full_dose(seed=0, slices=3, size=64, slice_mm=3.0):
    return noisier(_anatomy(slices, size, slice_mm), 8, seed)


def noisier(scan, noise_hu=25, seed=1000):
    noise = np.random.default_rng(seed).normal(0, noise_hu, scan.hu.shape)
    return tl.Scan(scan.geometry, np.rint(scan.hu + noise).astype(np.float32))


def write_pair(folder, seed=0):
    full = full_dose(seed)
    tl.write(full, folder / "full.nii")
    tl.write(noisier(full, seed=seed + 1000), folder / "low.nii")


def write_pairs(root, *folders):
    for seed, folder in enumerate(folders):
        write_pair(root / folder, seed)
    return root


def set_options(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def run(*arguments, **options):
    """The real command, in a process of its own."""
    command = [sys.executable, "-m", "tomolens", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
