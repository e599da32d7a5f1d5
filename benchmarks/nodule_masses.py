"""Whether large lung cancers come out as one sure finding of the right volume. Prints a Markdown table."""

from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.harness import parser, print_scores, score
from benchmarks.nodule_data import credit_with_labels
from benchmarks.nodule_scores import held_out_scans
from tomolens.core.regions import Region
from tomolens.io.masks import read_mask
from tomolens.tasks.nodules.compositing import composite, wall_share
from tomolens.tasks.nodules.lesions import REACH
from tomolens.tasks.nodules.real_lesions import RealLesion, SourceLesion
from tomolens.tasks.nodules.sites import FREE, WALL, choose_site, find_sites

CANCERS = ("QIN-LSC-0049", "QIN-LSC-0055")
SIZES_MM = (30, 40, 50, 60, 70)
SURE, VOLUME_TOLERANCE = 0.5, 0.25
INNER_NOISE_HU = 15


def judge(result, region, volume_mm3):
    """How many findings touch a tumour, and the best one's score and its volume over the true one."""
    touching = [one for one, own in zip(result.findings, result.regions, strict=True) if own.overlap(region)]
    return (len(touching), touching[0].score, touching[0].volume_mm3 / volume_mm3) if touching else (0, 0, 0)


def insert_tumour(rng, scan, source, site_mm, diameter_mm):
    """Changes the scan in place, and gives the tumour's voxels and true volume, less what is wall."""
    voxel_mm, centre = np.array(scan.geometry.spacing_mm), scan.geometry.to_index(site_mm)
    reach = REACH * diameter_mm / 2 / voxel_mm
    start, stop = (
        np.maximum(centre - reach, 0).astype(int),
        np.minimum(centre + reach, scan.hu.shape).astype(int),
    )
    offsets_mm = [
        (np.arange(*ends) - at) * mm for *ends, at, mm in zip(start, stop, centre, voxel_mm, strict=True)
    ]
    box = tuple(map(slice, start, stop))
    lesion, wall = (
        source.lesion(rng, offsets_mm, diameter_mm),
        wall_share(scan.hu[box], voxel_mm, diameter_mm),
    )
    unblurred = [np.eye(len(axis), dtype=np.float32) for axis in offsets_mm]
    scan.hu[box] = composite(scan.hu[box], lesion, unblurred, wall, rng.normal(0, INNER_NOISE_HU, wall.shape))
    occupancy = lesion.occupancy * (1 - wall)
    return Region.around(occupancy > 0.5, start), occupancy.sum() * voxel_mm.prod()


def scaled_tumours(model, sources, backgrounds):
    """Each scan is searched twice, with one tumour in each lung: first free in it, then on its wall."""
    rng, sizes_mm, results = np.random.default_rng(0), cycle(SIZES_MM), []
    for scan, annotations in backgrounds:
        sites = find_sites(scan, annotations)
        on_left = sites[:, 0] > (sites[:, 0].min() + sites[:, 0].max()) / 2
        for contact in (FREE, WALL):
            changed, tumours = replace(scan, voxels=scan.hu.copy()), []
            for source, side in zip(sources, rng.permutation([on_left, ~on_left]), strict=True):
                diameter_mm = next(sizes_mm)
                site_mm = choose_site(rng, sites[side], diameter_mm / 2, contact, (0.5, 0.95))
                tumours.append(insert_tumour(rng, changed, source, site_mm, diameter_mm))
            result = tl.find_nodules(changed, model)
            results += [judge(result, *tumour) for tumour in tumours]
    return np.array(results)


def mass_figures(model, data, cancers, backgrounds):
    scores, sources = [], []
    for name, scan in cancers.items():
        region = Region.around(read_mask(data / "nodules" / "tumours" / f"{name}.nii.gz", scan).labels > 0)
        volume_mm3 = region.size * np.prod(scan.geometry.spacing_mm)
        count, best, ratio = judge(tl.find_nodules(scan, model), region, volume_mm3)
        method = f"A real cancer, {volume_mm3 / 1000:.1f} ml by algorithms' consensus. Findings: {count}."
        scores += [
            score(f"{name}: score", best, "", method),
            score(f"{name}: ratio of volumes", ratio, "", method),
        ]
        sources.append(SourceLesion(RealLesion.from_region(scan, region)))
    counts, best, ratios = scaled_tumours(model, sources, backgrounds).T
    whole, sure, true = counts == 1, best >= SURE, np.abs(ratios - 1) <= VOLUME_TOLERANCE
    method = (
        "Simulated: those cancers, scaled to 30 to 70 mm and inserted into other scans, half on the wall."
    )
    criteria = {
        "as one finding": whole,
        "with a score of 0.5 or more": sure,
        "within 25% in volume": true,
        "with all three": whole & sure & true,
    }
    return scores + [
        score(f"Scaled tumours found {name}", met.sum(), f"of {len(met)}", method)
        for name, met in criteria.items()
    ]


def ship(model, options):
    cancers = {name: tl.read(options.scans / "test" / name).load() for name in CANCERS}
    backgrounds = (
        (scan, annotations) for scan, annotations, _ in held_out_scans(options.data, options.scans)
    )
    return {
        "scores": mass_figures(model, options.data, cancers, backgrounds),
        "credit": credit_with_labels(model.card),
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "--scans", type=Path, required=True, help="The further scans, with their test/ folder."
    )
    arguments.add_argument("--model", default="nodule-masses")
    options = arguments.parse_args()
    print_scores(ship(tl.load_model(options.model), options)["scores"])
