"""A denoiser's picture quality on the real Mayo test pairs. Prints a Markdown table."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

import tomolens as tl
from benchmarks.harness import parser, print_scores, score
from tomolens.datasets.cohort import open_cohort
from tomolens.metrics.image import psnr, ssim
from tomolens.metrics.profiles import Line, fwhm_mm, line_profile
from tomolens.metrics.regions import SOFT_TISSUE_HU
from tomolens.simulate.lesions import disc
from tomolens.studies.quality.lesions import contrast_kept, room_for, scatter

WINDOW = "-160..240 HU, range 400, mean over slices"
LESIONS = {
    "an 8 mm, -30 HU lesion": (8, -30, "soft"),
    "a 3 mm, +800 HU lung nodule": (3, 800, "lung"),
    "a 2 mm, +400 HU calcification": (2, 400, "soft"),
}


def pairs(folder):
    """The low- and full-dose slices of a folder, as two scans."""
    cohort = open_cohort(folder)
    spacing_mm = (3, *cohort[0].full.geometry.pixel_mm)
    return [
        tl.Scan.from_array(np.concatenate([getattr(s, dose).hu for s in cohort]), spacing_mm)
        for dose in ("low", "full")
    ]


def fidelity(label, low, full, clean):
    for name, measure, unit in (("PSNR", psnr, "dB"), ("SSIM", ssim, "")):
        before, after = (np.mean([*map(measure, full.hu, scan.hu)]) for scan in (low, clean))
        method = f"{len(low)} real quarter-dose pair{'s' * (len(low) > 1)}; {WINDOW}. Input: {before:.4g}."
        yield score(f"{name}, {label}", after, unit, method)


def contrasts(process, label, low, clean):
    for name, lesion in LESIONS.items():
        method = (
            f"Simulated sharp discs all over that tissue in {len(low)} real quarter-dose slices of {label}: "
            "the mean change over the whole disc, over what was inserted."
        )
        yield score(f"Contrast kept, {name}", 100 * contrast_kept(process, low, *lesion, clean), "%", method)


def shift(label, low, full, clean):
    smooth = ndimage.gaussian_filter(full.hu, (0, 2, 2))
    soft = (smooth > SOFT_TISSUE_HU[0]) & (smooth < SOFT_TISSUE_HU[1])
    method = f"Output minus input, over all soft tissue in {len(low)} slices of {label}."
    return score("Shift of soft tissue", (clean.hu - low.hu)[soft].mean(), "HU", method)


def widening(process, label, full):
    """Of beads 1.5 mm wide, alone and in a full-dose image."""
    pixel_mm = full.geometry.pixel_mm[0]
    room = [room_for(1.5, hu, pixel_mm) for hu in full.hu]
    beads = scatter(room, [1.5], pixel_mm, np.random.default_rng(0), blur_mm=0.5)
    water = disc(full.geometry.size, (255.5, 255.5), 500 * pixel_mm, pixel_mm) * 1040 - 1000
    noise_free = replace(full, voxels=np.broadcast_to(water, full.hu.shape))

    def width_mm(change):
        around = [change[k, r - 6 : r + 7, c - 6 : c + 7] for k, at in enumerate(beads.sites) for r, c in at]
        return fwhm_mm(line_profile(np.mean(around, axis=0), Line(6, 0, 6, 12), (pixel_mm, pixel_mm)))

    for name, scan in (("noise-free", noise_free), (f"{label} at full dose", full)):
        change = process(beads.added_to(scan, 500)).hu - process(scan).hu
        method = f"The mean profile of {sum(map(len, beads.sites))} simulated 1.5 mm, 500 HU beads."
        yield score(f"FWHM growth, {name}", 100 * (width_mm(change) / width_mm(beads.layer) - 1), "%", method)


def scores(model, data):
    process, test = partial(tl.denoise, model=model), data / "low-dose" / "test"
    (low, full), (thin_low, thin_full) = pairs(test / "L506_3mm_B30"), pairs(test / "L506_1mm_B30")
    clean = process(low)
    return [
        *fidelity("L506 3 mm", low, full, clean),
        *fidelity("L506 1 mm", thin_low, thin_full, process(thin_low)),
        *contrasts(process, "L506", low, clean),
        shift("L506", low, full, clean),
        *widening(process, "L506", full),
    ]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="denoise")
    options = arguments.parse_args()
    print_scores(scores(tl.load_model(options.model, "denoise"), options.data))
