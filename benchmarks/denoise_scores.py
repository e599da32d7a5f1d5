"""A denoiser's image quality at its default and at full strength, on test patients. Prints a table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

import tomolens as tl
from benchmarks.anatomy_rules import lung_region
from benchmarks.harness import parser, print_scores, score
from tomolens.core.arrays import spread
from tomolens.datasets.cohort import open_cohort
from tomolens.metrics.image import psnr, ssim
from tomolens.metrics.profiles import Line, fwhm_mm, line_profile
from tomolens.metrics.regions import SOFT_TISSUE_HU
from tomolens.models.card import CARD_FILE
from tomolens.models.registry import SHIPPED
from tomolens.simulate.phantom import disc
from tomolens.studies.comparison.texture import METHOD, FlatTissue
from tomolens.studies.quality.anatomy import TARGET_HU, Anatomy
from tomolens.studies.quality.lesion_tasks import TARGET_MM
from tomolens.studies.quality.lesions import contrast_kept, room_for, scatter
from tomolens.studies.quality.study import describe_settings, measure_quality, process_of

WINDOW = "-160..240 HU, range 400, mean over slices"
EMPHYSEMA_BELOW_HU, LUNG_BELOW_HU = -950, -500
SHARP_CHEST = "A042359_09229"
CHEST_SLICES = 16
LARGEST_AIRWAY_MM2 = 800
LESIONS = {
    "a 3 mm, -30 HU lesion": (3, -30, "soft"),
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


def texture(label, low, full, clean):
    tissue = FlatTissue.choose(full)
    before, after, real = (
        np.nanmean([list(tissue.measure(at, scan.slice(at)).values()) for at in tissue.corners], axis=0)
        for scan in (low, clean, full)
    )
    for at, name in enumerate(("Noise", "Mean frequency of noise")):
        method = (
            f"As a share of the real full-dose scan's. {METHOD} Input: {100 * before[at] / real[at]:.0f}%."
        )
        yield score(f"{name}, {label}", 100 * after[at] / real[at], "%", method)


def in_anatomy(process, label, scan):
    anatomy = Anatomy(scan)
    noisy = anatomy.at_dose(0.5)
    before, after = (anatomy.measure(one, noisy).trial for one in (lambda same: same, process))
    method = (
        f"Hotelling observer; simulated {TARGET_MM:g} mm, {TARGET_HU:g} HU lesions at {after.sites.sum()} "
        f"test sites in {label}, at a simulated half dose. Input: {before.d_prime:.3f}."
    )
    return score("d' in anatomy", after.d_prime, "", method)


def lung_slices(chest):
    """A few slices through the lungs, and the lungs in them without the large airways."""
    lungs = lung_region(chest)
    indices = spread(np.flatnonzero(lungs.any(axis=(1, 2))), CHEST_SLICES)
    hu = chest.hu[indices]
    aerated = ndimage.gaussian_filter(hu, (0, 1, 1)) < LUNG_BELOW_HU
    masks = lungs[indices] & aerated
    for mask in masks:
        parts, _ = ndimage.label(mask)
        mask &= np.bincount(parts.ravel())[parts] * np.prod(chest.geometry.pixel_mm) > LARGEST_AIRWAY_MM2
    return tl.Scan.from_array(hu, chest.geometry.spacing_mm), masks


def emphysema(process, kind, patient, scan, lungs):
    before, after = (100 * np.mean(one.hu[lungs] < EMPHYSEMA_BELOW_HU) for one in (scan, process(scan)))
    method = f"The share of lung below {EMPHYSEMA_BELOW_HU} HU in {len(scan)} slices of {patient}."
    return score(f"Emphysema index, {kind}", after, "%", f"{method} Input: {before:.2f}%.")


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


def scores(model, data, more_scans):
    """Each score at the default, then at full strength."""
    test = data / "low-dose" / "test"
    (low, full), (thin_low, thin_full) = pairs(test / "L506_3mm_B30"), pairs(test / "L506_1mm_B30")
    abdomen = tl.read(data / "scans" / "abdomen-CRLM-CT-1004")
    soft = lung_slices(tl.read(data / "scans" / "chest-LIDC-IDRI-0001"))
    sharp = lung_slices(tl.read(more_scans / "test" / SHARP_CHEST))
    found = []
    for process in (process_of(model), process_of(model, strength=1)):
        clean, thin_clean = process(low).load(), process(thin_low).load()
        own = [
            *fidelity("L506 3 mm", low, full, clean),
            *fidelity("L506 1 mm", thin_low, thin_full, thin_clean),
            *texture("L506 3 mm", low, full, clean),
            *texture("L506 1 mm", thin_low, thin_full, thin_clean),
            *contrasts(process, "L506", low, clean),
            shift("L506", low, full, clean),
            *widening(process, "L506", full),
            in_anatomy(process, "CRLM-CT-1004", abdomen),
            emphysema(process, "2.5 mm soft kernel", "LIDC-IDRI-0001", *soft),
            emphysema(process, "1 mm sharp kernel", SHARP_CHEST, *sharp),
            *measure_quality(process, model.name, doses=[0.25]).scores(),
        ]
        found += [
            one.model_copy(update={"name": f"{one.name} ({describe_settings(process)})"}) for one in own
        ]
    return found


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--scans", type=Path, required=True, help=f"The folder with test/{SHARP_CHEST}.")
    choice = arguments.add_mutually_exclusive_group()
    choice.add_argument("--model")
    choice.add_argument("--write", action="store_true", help="Put the scores in the shipped model's card.")
    options = arguments.parse_args()
    chosen = tl.load_model(options.model, "denoise")
    measured = scores(chosen, options.data, options.scans)
    print_scores(measured)
    if options.write:
        card = chosen.card.model_copy(update={"scores": measured})
        text = card.model_dump_json(indent=1, exclude_unset=True) + "\n"
        (SHIPPED / "denoise" / CARD_FILE).write_text(text, encoding="utf-8")
