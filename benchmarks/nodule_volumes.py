"""The outliner on test patients: volumes, diameters, densities and types. Prints a Markdown table."""

from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.harness import parser, print_scores, score
from benchmarks.nodule_data import credit_with_labels
from benchmarks.nodule_scores import held_out_crops
from tomolens.datasets.labelled import open_labelled
from tomolens.tasks.nodules import outliner_scores as scoring
from tomolens.tasks.nodules.phantom_study import SIZE_CLASSES_MM, SLICES_MM, read_phantom
from tomolens.tasks.nodules.types import CALCIFIED, GROUND_GLASS, PART_SOLID, SOLID, TYPES

RATED = {1: GROUND_GLASS, 2: GROUND_GLASS, 3: PART_SOLID, 4: SOLID, 5: SOLID}
# Nodules for each slice thickness in a scan. The first two are the only test scans with thin slices.
BACKGROUNDS = {"A042359_09229": 198, "KiTS-00001_92922": 54, "LIDC-IDRI-0003": 36, "LIDC-IDRI-0005": 36}
WHERE = f"the lungs of {len(BACKGROUNDS)} test patients, with shapes and blur that training did not use"


def phantom_figures(model, scans):
    readings = [
        read_phantom(model, phantom)
        for seed, (name, count) in enumerate(BACKGROUNDS.items())
        for phantom in scoring.phantoms_in(open_labelled(scans / "test" / name), count, seed)
    ]
    scores = [
        score(one.name, one.value, one.unit, one.method) for one in scoring.phantom_scores(readings, WHERE)
    ]
    for slice_mm in SLICES_MM:
        for least, most in SIZE_CLASSES_MM:
            chosen = scoring.solid_readings(readings, slice_mm, (least, most))
            figures = scoring.volume_figures(chosen)
            method = (
                f"Simulated: {len(chosen)} solid nodules; median error {figures['Median volume error']:.1f}%."
            )
            scores.append(
                score(
                    f"Volume bias, {least} to {most} mm at {slice_mm} mm", figures["Volume bias"], "%", method
                )
            )
    for kind in TYPES:
        chosen = [one for one in readings if one.phantom.type == kind]
        error = 100 * np.median([abs(one.error) for one in chosen])
        method = (
            f"Simulated: {len(chosen)} such nodules, at both thicknesses; median volume error {error:.1f}%."
        )
        scores.append(
            score(
                f"Simulated {kind} nodules called so",
                100 * np.mean([one.type == kind for one in chosen]),
                "%",
                method,
            )
        )
    return scores + other_measures(readings)


def other_measures(readings):
    solid = [
        one
        for one in readings
        if one.phantom.type == SOLID and one.phantom.diameter_mm >= scoring.SMALLEST_MM
    ]
    cores = [one for one in readings if one.phantom.type == one.type == PART_SOLID]
    hu = [abs(one.measures["mean_hu"] - one.phantom.hu) for one in solid]
    mm = [abs(one.measures["solid_diameter_mm"] - one.phantom.solid_diameter_mm) for one in cores]
    scores = [
        score(
            "Median error of the core's density",
            np.median(hu),
            "HU",
            f"Simulated: {len(hu)} solid nodules of 5 mm or more.",
        ),
        score(
            "Median error of the solid part's diameter",
            np.median(mm),
            "mm",
            f"Simulated: {len(mm)} part-solid nodules.",
        ),
    ]
    if readings[0].measures["volume_uncertainty_mm3"] is not None:
        held = [
            abs(one.error) * one.phantom.volume_mm3 <= one.measures["volume_uncertainty_mm3"]
            for one in readings
        ]
        method = (
            f"Simulated: {len(held)} nodules of all types. The intervals were fitted on validation patients."
        )
        scores.append(score("True volumes within the 95% interval", 100 * np.mean(held), "%", method))
    return scores


def crop_figures(model, data):
    crops = held_out_crops(data)
    agreements = [scoring.compare_crop(model, crop) for crop in crops]
    scores = [
        score(one.name, one.value, one.unit, one.method)
        for one in scoring.agreement_scores(agreements, crops, "test ")
    ]
    method = "Test crops, against the readers' ratings of texture (1-2, 3, 4-5) and of solid calcification."
    rated = [CALCIFIED if crop.calcified else RATED[crop.texture] for crop in crops]
    for kind in TYPES:
        given = [one.type for one, rating in zip(agreements, rated, strict=True) if rating == kind]
        scores.append(score(f"Called {kind} when rated so", given.count(kind), f"of {len(given)}", method))
    return scores


def ship(model, options):
    return {
        "scores": phantom_figures(model, options.scans) + crop_figures(model, options.data),
        "credit": credit_with_labels(model.card),
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "--scans", type=Path, required=True, help="The further scans, with their test/ folder."
    )
    arguments.add_argument("--model", default="nodule-outline")
    options = arguments.parse_args()
    print_scores(ship(tl.load_model(options.model, "nodule-outline"), options)["scores"])
