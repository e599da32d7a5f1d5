"""Every task on a generated phantom, with no download and no input."""

from pathlib import Path

from tomolens.core.scan import Scan
from tomolens.io.writing import write_into
from tomolens.jobs import Denoise, Upscale, write_result
from tomolens.metrics.image import psnr
from tomolens.report.picture import before_after_png
from tomolens.simulate.phantom import body_phantom
from tomolens.tasks.simulate import simulate

PICTURE = "before-after.png"


def run_demo(folder: Path) -> str:
    """Fill an empty folder, and return a sentence on its result."""
    truth = body_phantom()
    low = simulate(truth, dose=0.25).loaded()
    write_into(truth, folder / "phantom.nii.gz")
    write_into(low, folder / "low-dose.nii.gz")
    for name in ("denoised", "upscaled"):
        (folder / name).mkdir()
    clean = write_result(Denoise(), low, folder / "denoised")
    assert isinstance(clean, Scan)
    write_result(Upscale(scale=2, slice_mm=3.0), body_phantom(20, 192, 6.0), folder / "upscaled")

    middle = len(truth) // 2
    before, after = (psnr(truth.slice(middle), scan.slice(middle)) for scan in (low, clean))
    labels = ("Simulated quarter dose", "Denoised by Tomolens")
    (folder / PICTURE).write_bytes(before_after_png(low.slice(middle), clean.slice(middle), labels))
    return (
        f"PSNR against the noise-free phantom (-160..240 HU): {before:.1f} dB before, {after:.1f} dB after."
    )
