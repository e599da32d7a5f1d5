"""Whole commands and the Python API, beside their peers in PyTorch. Run it on an idle machine."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import tomolens as tl
from benchmarks.harness import command_cost, heading, parser, row, seconds
from tomolens.core.interpolation import block_means
from tomolens.networks.rdn import Rdn
from tomolens.networks.red_cnn import RedCnn


def forward_seconds(network, hu):
    """One pass in PyTorch on all cores, after a small one to warm up."""
    image = torch.tensor(hu)[None, None]
    with torch.inference_mode():
        network.eval()(image[..., :64, :64])
        return seconds(lambda: network(image), 3)


def cost(wall, peak_mb):
    return f"{wall:.2f} s, {peak_mb:.0f} MB"


def long_study(chest, count, folder):
    """The chest scan's slices, repeated, as one uncompressed series."""
    positions = chest.geometry.positions_mm[0] + np.arange(count)[:, None] * chest.geometry.slice_step_mm
    geometry = replace(chest.geometry, positions_mm=positions)
    return tl.write(replace(chest, geometry=geometry, voxels=lambda i: chest.hu[i % len(chest)]), folder)


def time_denoising(study, chest, work, longest):
    out = [work / "denoised", "--overwrite"]
    peer = forward_seconds(RedCnn(), chest.hu[60])
    row("RED-CNN in PyTorch, one 512x512 slice", f"{peer:.2f} s")
    wall, peak_mb = command_cost("denoise", study, *out, repeats=3)
    ratio = peer * len(chest) / wall
    row(
        f"`denoise`, {len(chest)} slices of JPEG-LS",
        f"{cost(wall, peak_mb)}; {ratio:.0f} times RED-CNN",
        "100 times",
    )
    bare, _ = command_cost("denoise", study, *out, "--no-report", repeats=3)
    row("The same with `--no-report`", f"{bare:.2f} s; the report adds {wall / bare - 1:.0%}", "10%")
    row(f"`tl.denoise`, {len(chest)} slices", f"{seconds(lambda: tl.denoise(chest)):.2f} s")
    row("`denoise`, one slice", cost(*command_cost("denoise", next(study.glob("*.dcm")), *out, repeats=3)))
    one = tl.Scan.from_array(chest.hu[60], chest.geometry.spacing_mm)
    row("`tl.denoise`, one slice", f"{seconds(lambda: tl.denoise(one), 5):.3f} s")
    if longest:
        wall, peak_mb = command_cost("denoise", long_study(chest, longest, work / "long"), *out)
        row(
            f"`denoise`, {longest:,} slices",
            f"{cost(wall, peak_mb)}; {1000 * wall / longest:.0f} ms a slice",
            "1 GB",
        )


def time_upscaling(study, chest, abdomen, work):
    out = [work / "upscaled", "--overwrite"]
    small = tl.Scan.from_array(block_means(chest.hu[60], 4), (2.5, 2.8, 2.8))
    peer, ours = forward_seconds(Rdn(), small.hu[0]), seconds(lambda: tl.upscale(small, 4), 9)
    row(
        "`tl.upscale`, x4 of 128x128",
        f"{ours:.3f} s; RDN in PyTorch {peer:.2f} s; {peer / ours:.0f} times",
        "50 times",
    )
    row(
        f"`upscale --scale 2`, {len(chest)} slices", cost(*command_cost("upscale", study, *out)), "60 s, 2 GB"
    )
    thinning = command_cost("upscale", abdomen, *out, "--slice-mm", 1.25)
    row("`upscale --slice-mm 1.25`, 41 slices of 5 mm", cost(*thinning), "30 s, 2 GB")
    thick = tl.read(abdomen)
    row("`tl.upscale`, the same", f"{seconds(lambda: tl.upscale(thick, slice_mm=1.25)):.2f} s")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--longest", type=int, default=2000, help="Slices in the long study; 0 skips it.")
    options = arguments.parse_args()
    study = options.data / "scans" / "chest-LIDC-IDRI-0001"
    chest = tl.read(study)
    heading("Speed")
    with TemporaryDirectory() as name:
        work = Path(name)
        time_denoising(study, chest, work, options.longest)
        time_upscaling(study, chest, options.data / "scans" / "abdomen-CRLM-CT-1004", work)
        row(f"`simulate`, {len(chest)} slices", cost(*command_cost("simulate", study, work / "simulated")))
        row("`tl.simulate_dose`, the same", f"{seconds(lambda: tl.simulate_dose(chest)):.2f} s")


if __name__ == "__main__":
    main()
