"""Follow-up on simulated pairs of visits, and on real pairs of scans between which nothing changed.

Prints a Markdown table. Choose settings with `--split train`, and keep the test patients for the end.
"""

import argparse
import math
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.bone_threshold import FAINT_SCORE
from benchmarks.harness import print_scores, score
from benchmarks.visit_pairs import DAYS, Patient
from tomolens.core.volumes import on_grid
from tomolens.tasks.anatomy.inference import anatomy_of
from tomolens.tasks.detection.alignment import align

CHESTS = {
    "train": ["LIDC-IDRI-0004", "QIN-LSC-0003"],
    "test": [*(f"LIDC-IDRI-000{number}" for number in (3, 5, 6, 8)), "QIN-LSC-0049", "A042359_09229"],
}
# Later and earlier. A042359's are reconstructions of one acquisition, and the KiTS are contrast phases.
UNCHANGED = {
    "train": [("KiTS-00000_10134", "KiTS-00000_64798")],
    "test": [
        ("A042359_09229", "A042359_50510"),
        ("A042359_01073", "A042359_09229"),
        ("KiTS-00001_02453", "KiTS-00001_87637"),
        ("KiTS-00001_87637", "KiTS-00001_92922"),
    ],
}
THIN_MM, SMALLEST_MM, TOLERANCE = 1.25, 6.0, 0.15
# For each pair drawn from a scan with thin slices, how many times thicker the later visit's are.
THIN_ROUNDS = (1, 1, 1, 2)


def outcome(nodule, result):
    """Whether it was followed rightly, and its change. None if it was not found at either visit."""

    def at(findings, position_mm):
        near = [one for one in findings if math.dist(one.position_mm, position_mm) < nodule.diameter_mm * 0.7]
        return min(near, key=lambda one: math.dist(one.position_mm, position_mm), default=None)

    now, before = at(result.findings, nodule.later_mm), at(result.follow_up.prior.findings, nodule.earlier_mm)
    if not (now or before):
        return None
    change = now and now.change
    if nodule.fate == "gone":
        gone = [one.prior_label for one in result.follow_up.missing if one.status == "gone"]
        return bool(before and before.label in gone), change
    if nodule.fate == "new":
        return bool(change and change.status == "new"), change
    return bool(change and before and change.prior_label == before.label), change


def simulated_scores(folder, names):
    rng, rows, errors_mm, small, pairs = np.random.default_rng(0), [], [], [], 0
    for name in names:
        patient = Patient(tl.read(folder / name), rng)
        is_thin = patient.earlier.geometry.spacing_mm[0] <= THIN_MM + 0.01
        for thicker in THIN_ROUNDS if is_thin else (1,):
            earlier, later, nodules = patient.visits(rng, thicker)
            result = tl.find_nodules(later, prior=earlier, days=DAYS)
            points_mm = rng.choice(patient.lung_mm, 1000)
            apart_mm = result.follow_up.alignment.to_prior(points_mm) - patient.to_earlier(points_mm)
            errors_mm.append(np.linalg.norm(apart_mm, axis=1))
            own = [(one, is_thin and thicker == 1, outcome(one, result)) for one in nodules]
            print(
                name,
                [(one.fate, round(one.diameter_mm), out and (out[0], str(out[1]))) for one, _, out in own],
            )
            rows, pairs = rows + own, pairs + 1
        small.append(on_grid(patient.earlier, (2.0, 2.0, 2.0)))
    return [*nodule_scores(rows, pairs, len(names), np.concatenate(errors_mm)), *stranger_scores(small)]


def nodule_scores(rows, pairs, patients, errors_mm):
    found = [(nodule, is_thin, *out) for nodule, is_thin, out in rows if out]

    def changes(fate, thin_only=False):
        return [
            change
            for nodule, is_thin, _, change in found
            if nodule.fate == fate and nodule.diameter_mm >= SMALLEST_MM and (is_thin or not thin_only)
        ]

    def count(name, flags, method):
        return score(name, sum(flags), f"of {len(flags)}", method)

    def holds_the_truth(change):
        fast, slow = change.doubling_days_interval
        return 0 < fast <= DAYS <= (slow or math.inf)

    method = f"Simulated: {pairs} pairs of visits from {patients} patients, with 20 nodules each."
    large, thin = f"Those of {SMALLEST_MM:g} mm or more.", f"The same, in slices of {THIN_MM} mm or less."
    timed = [change if change and change.doubling_days else None for change in changes("doubled", True)]
    return [
        score("Error of the alignment in the lungs, median", np.median(errors_mm), "mm", method),
        score("The same, 95th percentile", np.quantile(errors_mm, 0.95), "mm", method),
        count("Nodules found at either visit", [bool(out) for _, _, out in rows], method),
        count("Matched, new or gone as they truly are", [row[2] for row in found], "Those found."),
        count(
            "Stable nodules called grown",
            [bool(one) and one.status == "grown" for one in changes("stable")],
            large,
        ),
        count(
            "Doubled nodules called grown",
            [bool(one) and one.status == "grown" for one in changes("doubled")],
            large,
        ),
        count(
            f"A doubling time of {DAYS} days within {TOLERANCE:.0%}",
            [bool(one) and abs(one.doubling_days / DAYS - 1) <= TOLERANCE for one in timed],
            thin,
        ),
        count("Its interval holds the truth", [bool(one) and holds_the_truth(one) for one in timed], thin),
    ]


def stranger_scores(scans):
    """Two patients' scans, with no ID to tell them apart."""
    scores = []
    for tissue in ("lung", "bone"):
        refused = 0
        for one, other in pairwise(scans):
            try:
                align(one, other, anatomy_of(one), tissue)
            except tl.TomolensError:
                refused += 1
        method = "Real chests of different patients, with no patient ID."
        scores.append(score(f"Strangers refused by their {tissue}s", refused, f"of {len(scans) - 1}", method))
    return scores


def unchanged_scores(folder, pairs):
    statuses, burdens, errors_mm = Counter(), [], {"lung": [], "bone": []}
    for names in pairs:
        later, earlier = (tl.read(folder / name) for name in names)
        result = tl.find_bone_lesions(later, min_score=FAINT_SCORE, prior=earlier)
        statuses.update(one.change.status for one in result.findings)
        statuses.update(one.status for one in result.follow_up.missing)
        before_ml, change_ml = (result.assessment[key] for key in ("prior_burden_ml", "burden_change_ml"))
        burdens.append(f"{before_ml:.1f} to {before_ml + change_ml:.1f}")
        print(names, [str(one.change) for one in result.findings], result.conclusions)
        anatomy = anatomy_of(later)
        for tissue in errors_mm if names[0].startswith("A042359") else ():
            points_mm = anatomy.grid.geometry.to_patient(np.argwhere(anatomy.inside(tissue))[::100])
            apart_mm = align(later, earlier, anatomy, tissue).to_prior(points_mm) - points_mm
            errors_mm[tissue] += np.linalg.norm(apart_mm, axis=1).tolist()
    compared = statuses.total() - statuses["not covered"]
    method = f"Real: {len(pairs)} pairs of scans; threshold {FAINT_SCORE}; {dict(statuses)}."
    method += f" Burden in ml: {'; '.join(burdens)}."
    scores = [score("Unchanged bone findings called stable", statuses["stable"], f"of {compared}", method)]
    for tissue, own in errors_mm.items():
        if own:
            name = f"Error of the alignment in {tissue}, 95th percentile"
            scores.append(
                score(name, np.quantile(own, 0.95), "mm", "Real: 1 and 5 mm slices of one acquisition.")
            )
    return scores


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--scans", type=Path, required=True, help="The folder with train/ and test/.")
    arguments.add_argument("--split", choices=CHESTS, default="test")
    arguments.add_argument("--only", choices=("simulated", "real"))
    options = arguments.parse_args()
    folder = options.scans / options.split
    simulated = simulated_scores(folder, CHESTS[options.split]) if options.only != "real" else []
    real = unchanged_scores(folder, UNCHANGED[options.split]) if options.only != "simulated" else []
    print_scores([*simulated, *real])
