"""The bone detector's default threshold, and the repeatability of its volumes, from validation patients.

Those are all the patients in SCANS/train that the model did not train on. Prints each one's findings.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.harness import parser
from benchmarks.scans import public_patients
from tomolens.core.geometry import Geometry
from tomolens.datasets.labelled import open_labelled
from tomolens.metrics.froc import match
from tomolens.models.card import CARD_FILE
from tomolens.models.registry import SHIPPED
from tomolens.tasks.bones.inference import FAINT_REPEATABILITY, REPEATABILITY
from tomolens.tasks.bones.simulated_scans import with_lesions

# What a scan with no known lesion may get by default: a count, and a total volume.
MOST_FINDINGS, MOST_ML = 2.0, 2.0
THRESHOLDS = np.arange(2, 51) / 100
REPEATED_SCANS, LESIONS_PER_SCAN, NEW_NOISE_HU = 3, 30, 15.0
# Contrast phases of validation patients, between which no bone has changed.
UNCHANGED = [
    ("KiTS-00000_10134", "KiTS-00000_64798"),
    ("KiTS-00000_64798", "KiTS-00000_66994"),
    ("HCC_015_06472", "HCC_015_44492"),
]
# Far under the default, so that unchanged bone gives findings to follow.
FAINT_SCORE = 0.012


def with_threshold(model, min_score):
    return replace(model, decision=model.decision.model_copy(update={"min_score": float(min_score)}))


def one_for_each_patient(data):
    """The series with the thinnest slices, down to a millimetre; and of those the longest."""

    def rank(series):
        return -max(series.voxel_mm[0], 1), len(series.best)

    return list({one.patient: one for one in sorted(open_labelled(data, "bone lesion"), key=rank)}.values())


def quiet_threshold(findings_by_scan):
    """The lowest at which the mean count and volume stay within their limits by a standard error."""
    for threshold in THRESHOLDS:
        kept = [[one.volume_mm3 / 1000 for one in own if one.score >= threshold] for own in findings_by_scan]
        totals = np.array([(len(volumes_ml), sum(volumes_ml)) for volumes_ml in kept])
        if (
            totals.mean(0) + totals.std(0, ddof=1) / math.sqrt(len(totals)) <= (MOST_FINDINGS, MOST_ML)
        ).all():
            print(f"At {threshold}: {totals.mean(0).round(2)} findings and ml a scan.")
            return float(threshold)
    raise SystemExit("No threshold is quiet enough.")


def rescan(scan, rng):
    """Half a voxel along each axis, which also blurs it, and with new noise."""
    hu = (scan.hu[1:] + scan.hu[:-1]) / 2
    hu = (hu[:, 1:, 1:] + hu[:, :-1, :-1]) / 2
    hu += NEW_NOISE_HU * rng.standard_normal(hu.shape, np.float32)
    affine = scan.geometry.affine.copy()
    affine[:3, 3] = scan.geometry.to_patient((0.5, 0.5, 0.5))
    return tl.Scan(Geometry.from_affine(hu.shape, affine, scan.geometry.thickness_mm, space="LPS"), hu)


def repeatability(model, cohort):
    """Half the width of a volume's 95% interval, as a share of it, from simulated lesions found twice."""
    rng, differences = np.random.default_rng(0), []
    for series in cohort:
        scan, annotations = with_lesions(series.load(), LESIONS_PER_SCAN, rng)
        volumes_mm3 = []
        for visit in (scan, rescan(scan, rng)):
            findings = tl.find_bone_lesions(visit, model).findings
            hits = match([one.position_mm for one in findings], [one.score for one in findings], annotations)
            volumes_mm3.append([findings[at].volume_mm3 if at >= 0 else np.nan for at in hits.hit_by])
        differences += [one for one in np.abs(np.log(np.divide(*volumes_mm3))) if np.isfinite(one)]
    return half_width(differences)


def faint_repeatability(model, folder):
    """The same, from the faint findings in real pairs of scans."""
    differences = []
    for later, earlier in UNCHANGED:
        result = tl.find_bone_lesions(
            tl.read(folder / later), model, FAINT_SCORE, prior=tl.read(folder / earlier)
        )
        percents = [one.change.volume_change_percent for one in result.findings]
        differences += [abs(math.log1p(percent / 100)) for percent in percents if percent is not None]
    return half_width(differences)


def half_width(differences):
    """For one measurement, from the logarithms of the ratios between two."""
    print(f"{len(differences)} were measured twice; median and 95%: {np.quantile(differences, (0.5, 0.95))}.")
    return round(float(np.quantile(differences, 0.95)) / math.sqrt(2), 2)


def calibrate(model, scans):
    """The model with its threshold and its repeatability, and with the patients that set them in its card."""
    card, findings_by_scan = model.card, []
    cohort = [one for one in one_for_each_patient(scans / "train") if not one.keys & {*card.training_keys}]
    for series in cohort:
        findings = tl.find_bone_lesions(series.load(), with_threshold(model, THRESHOLDS[0])).findings
        print(series.name, [(round(one.score, 2), round(one.volume_mm3), one.location) for one in findings])
        findings_by_scan.append(findings)
    model = with_threshold(model, quiet_threshold(findings_by_scan))
    repeated = [one for one in cohort if one.patient.startswith(("L109", "LIDC"))][:REPEATED_SCANS]
    update = {
        "calibration": {
            REPEATABILITY: repeatability(model, repeated),
            FAINT_REPEATABILITY: faint_repeatability(model, scans / "train"),
        },
        "validation_patients": sorted({one.patient for one in cohort}),
    }
    return replace(model, card=card.model_copy(update=update))


def options_of(description):
    arguments = parser(description)
    arguments.add_argument("--scans", type=Path, required=True, help="The folder with train/ and test/.")
    arguments.add_argument("--write", action="store_true", help="Put the results in the shipped card.")
    return arguments.parse_args()


def write_card(card):
    (SHIPPED / "bones" / CARD_FILE).write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    options = options_of(__doc__)
    model = calibrate(tl.load_model("bones"), options.scans)
    print(f"Threshold {model.decision.min_score}; {model.card.calibration}.")
    if options.write:
        card = model.card.model_copy(update={"decision": model.decision})
        write_card(card.model_copy(update=public_patients(card)))
