"""What a sharpener does to edges, noise and HU in a simulated phantom, real anatomy and a real pair."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import ndtr

import tomolens as tl
from benchmarks.harness import parser, print_scores, score
from tomolens.core.arrays import spread
from tomolens.core.grids import section
from tomolens.core.padding import without_padding
from tomolens.metrics.flat_regions import measure_flat_regions
from tomolens.simulate.estimate import TYPICAL_NOISE
from tomolens.simulate.noise import projection_noise
from tomolens.studies.quality.lesion_tasks import SCANNER_BLUR_MM
from tomolens.studies.quality.lesions import room_for, scatter
from tomolens.studies.quality.phantom import HIGH_CONTRAST_HU, Phantom
from tomolens.tasks.sharpen import Sharpen

LOW_CONTRAST_HU, EDGE_HU, EDGE_DISC_MM, REGION_MM = 25.0, 300.0, 12.0, 10.0
BARS_PER_MM, BARS_HU, BARS_PIXEL_MM = 1.0, 1000.0, 0.4
RING_MM, BAR_ABOVE_HU = 47.0, 900.0
SLICES = 8


def phantom_scores(job):
    phantom = Phantom(16)
    before, after = (phantom.measure(process, 1.0) for process in (lambda scan: scan, job))
    where = "A simulated phantom with a soft kernel and 12 HU of noise, 16 images"
    for name, contrast_hu in (("high", HIGH_CONTRAST_HU), ("low", LOW_CONTRAST_HU)):
        old, new = (one.transfer[contrast_hu].f50_per_mm for one in (before, after))
        method = f"{where}; an insert of {contrast_hu:g} HU, from {old:.3f} to {new:.3f} /mm."
        method += " Training draws such discs too, and this phantom guided its settings."
        yield score(f"Change of TTF50 at {name} contrast", 100 * (new / old - 1), "%", method)
    yield score(
        "Noise ratio in the phantom", after.spectrum.level_hu / before.spectrum.level_hu, "", f"{where}."
    )
    method = f"{where}. The input has {before.lesions.false_spots:.3g}."
    yield score("False spots in 100 cm2", after.lesions.false_spots, "", method)


def bar_score(job):
    """The share of the bars' contrast that varies at their own frequency."""
    along_mm = np.arange(128) * BARS_PIXEL_MM
    edges_mm = 20 + np.arange(20) / BARS_PER_MM / 2
    profile = sum((-1) ** n * ndtr((along_mm - mm) / SCANNER_BLUR_MM) for n, mm in enumerate(edges_mm))
    hu = np.tile(BARS_HU * profile, (128, 1)).astype(np.float32)
    hu += projection_noise(hu, BARS_PIXEL_MM, TYPICAL_NOISE, np.random.default_rng(0))
    scan = tl.Scan.from_array(hu, (3, BARS_PIXEL_MM, BARS_PIXEL_MM))
    inner = (along_mm > edges_mm[4]) & (along_mm < edges_mm[-4])
    wave = np.exp(2j * np.pi * BARS_PER_MM * along_mm[inner])
    rows = (one.hu[0][:, inner].mean(0) for one in (scan, job(scan)))
    old, new = (400 * abs(np.mean((row - row.mean()) * wave)) / BARS_HU for row in rows)
    method = f"Simulated bars of {10 * BARS_PER_MM:g} line pairs a cm, beyond the scanner's limit."
    method += f" The input has {old:.2f}%."
    return score("Modulation of unresolved bars", new, "%", method)


def anatomy_scores(job, scan, name):
    """Discs with a soft kernel's blur go into real soft tissue, and their response is averaged by radius."""
    scan, pixel_mm = some_slices(scan), scan.geometry.pixel_mm[0]
    plain = job(scan).load()
    room = [room_for(EDGE_DISC_MM, hu, pixel_mm) for hu in scan.hu]
    discs = scatter(room, [EDGE_DISC_MM], pixel_mm, np.random.default_rng(0))
    offsets_mm = np.arange(-discs.reach, discs.reach + 1) * pixel_mm
    radius_mm, layer = np.hypot(offsets_mm[:, None], offsets_mm), np.zeros_like(scan.hu)
    disc = ndtr((EDGE_DISC_MM / 2 - radius_mm) / SCANNER_BLUR_MM)
    boxes = [
        (index, *(slice(at - discs.reach, at + discs.reach + 1) for at in site))
        for index, sites in enumerate(discs.sites)
        for site in sites
    ]
    for box in boxes:
        layer[box] = EDGE_HU * disc
    response = (job(tl.Scan(scan.geometry, scan.hu + layer)).hu - plain.hu) / EDGE_HU
    (old_mm, _), (new_mm, overshoot) = (
        edge(one, radius_mm) for one in (disc, np.mean([response[box] for box in boxes], 0))
    )
    where = (
        f"{len(boxes)} simulated discs of {EDGE_HU:g} HU in the soft tissue of {len(scan)} slices of {name}"
    )
    yield score(
        "Edge width ratio", new_mm / old_mm, "", f"From 10 to 90%, {old_mm:.2f} to {new_mm:.2f} mm; {where}."
    )
    yield score("Overshoot", 100 * overshoot, "%", f"The larger of the two sides; {where}.")

    where = f"{len(scan)} slices of {name}"
    yield score("Noise ratio in anatomy", noise_ratio(scan, plain), "", f"In flat soft tissue of {where}.")
    shifts = np.abs(ndimage.uniform_filter(plain.hu - scan.hu, (1, *[round(REGION_MM / pixel_mm)] * 2)))
    inside = np.array([room_for(REGION_MM, hu, pixel_mm) for hu in scan.hu])
    method = f"The 99th percentile over all {REGION_MM:g} mm squares of soft tissue in {where}."
    yield score("Shift of a region's mean", np.quantile(shifts[inside], 0.99), "HU", method)


def edge(response, radius_mm):
    """The width from 10 to 90%, and the overshoot."""
    radii_mm, ring = np.unique(np.round(radius_mm, 2), return_inverse=True)
    profile = np.bincount(ring.ravel(), response.ravel()) / np.bincount(ring.ravel())
    falling = np.minimum.accumulate(np.where(radii_mm < EDGE_DISC_MM / 4, 2, profile))
    outer_mm, inner_mm = np.interp([0.1, 0.9], falling[::-1], radii_mm[::-1])
    return outer_mm - inner_mm, max(profile.max() - 1, -profile.min())


def pair_scores(job, soft, sharp, name):
    soft, sharp = some_slices(soft), some_slices(sharp)
    # Compared as structure: the sharp kernel's noise is several times the soft one's.
    before, after, wanted = (tl.denoise(one, strength=1).hu for one in (soft, job(soft), sharp))
    edges = ndimage.gaussian_gradient_magnitude(before, 1, axes=(1, 2)) > 100
    old, new = (np.sqrt(np.mean(np.square(one - wanted)[edges])) for one in (before, after))
    method = (
        f"At edges, against the scanner's own sharp kernel, with all images denoised; {len(soft)} slices of "
        f"{name}. The soft kernel's error: {old:.0f} HU."
    )
    yield score("Error against a real sharp kernel", new, "HU", method)
    again = job(sharp).load()
    where = f"the same {len(sharp)} slices with the sharp kernel"
    yield score(
        "Noise ratio of a sharp scan", noise_ratio(sharp, again), "", f"In flat soft tissue of {where}."
    )
    method = f"Root mean square, at the edges of {where}."
    yield score(
        "Change of a sharp scan", np.sqrt(np.mean(np.square(again.hu - sharp.hu)[edges])), "HU", method
    )


def line_pair_scores(job, scan):
    """The Catphan's 15 groups of bars lie on a ring, and are counted from the finest."""
    pixel_mm = scan.geometry.pixel_mm[0]
    offsets = np.indices(scan.geometry.size) - (np.array(scan.geometry.size)[:, None, None] - 1) / 2
    on_ring = np.abs(np.hypot(*offsets) * pixel_mm - RING_MM) < 3
    index = int(np.argmax([np.count_nonzero(hu[on_ring] > BAR_ABOVE_HU) for hu in scan.hu]))
    centre = ndimage.center_of_mass(ndimage.binary_fill_holes(scan.hu[index] > -500))
    step_mm = 0.1
    # From the middle of the ring's empty part, towards its finest group.
    angles = np.arange(0, 2 * np.pi, step_mm / RING_MM) - 0.75 * np.pi
    places = np.array(centre)[:, None] + RING_MM / pixel_mm * np.array([np.sin(angles), np.cos(angles)])
    before, after = (ndimage.map_coordinates(one.slice(index), places) for one in (scan, job(scan)))
    groups = ndimage.find_objects(
        ndimage.label(ndimage.gaussian_filter1d(before, 0.8 / step_mm) > BAR_ABOVE_HU / 2)[0]
    )
    for pairs_per_cm in (6, 12):
        (group,) = groups[15 - pairs_per_cm]
        quarter = (group.stop - group.start) // 4
        old, new = (one[group.start + quarter : group.stop - quarter].std() for one in (before, after))
        method = f"Their standard deviation, in a real Catphan 604. The input has {old:.0f} HU."
        yield score(f"Real bars at {pairs_per_cm} line pairs a cm", new, "HU", method)


def some_slices(scan):
    picks = spread(range(len(scan)), SLICES)
    return tl.Scan(
        section(scan.geometry, picks), np.stack([without_padding(scan.slice(k))[0] for k in picks])
    )


def noise_ratio(before, after):
    flat = measure_flat_regions(before, after, [(index, index) for index in range(len(before))])
    return flat.noise_after_hu / flat.noise_before_hu


def scores(model, data, scans, validation=False):
    job = Sharpen(model)
    found = [*phantom_scores(job), bar_score(job)]
    if validation:
        return [*found, *anatomy_scores(job, tl.read(scans / "train" / "LIDC-IDRI-0004"), "LIDC-IDRI-0004")]
    found += anatomy_scores(job, tl.read(data / "scans" / "abdomen-CRLM-CT-1004"), "CRLM-CT-1004")
    found += line_pair_scores(job, tl.read(scans / "phantom" / "Catphan-604"))
    soft, sharp = (tl.read(scans / "test" / f"A042359_{series}") for series in ("01073", "50510"))
    return [*found, *pair_scores(job, soft, sharp, "A042359 (Toshiba FC17 and FC56)")]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="sharpen")
    arguments.add_argument(
        "--scans", type=Path, required=True, help="The folder with train/, test/ and phantom/."
    )
    arguments.add_argument("--validation", action="store_true", help="Leave the test patients out.")
    options = arguments.parse_args()
    print_scores(scores(tl.load_model(options.model), options.data, options.scans, options.validation))
