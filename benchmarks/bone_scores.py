"""The shipped bone detector on nine real lesions, and on test patients with and without simulated ones.

Prints a Markdown table. The thresholds here are its own: score another model with `tomolens evaluate`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.harness import parser, print_scores, score
from tomolens.datasets.labelled import open_labelled
from tomolens.metrics.froc import Froc, match
from tomolens.tasks.bones.simulated_scans import with_lesions

# The first was set by the real lesions, and the second to two annotations in a validation scan.
MIN_SCORE, QUIET_SCORE = 0.012, 0.1
LESIONS_PER_SCAN, SMALLEST_MM = 30, 8
TYPES = {
    "sclerotic": "sclerotic",
    "mixed": "mixed",
    "lytic": "lytic",
    "expansile": "lytic",
    "destructive": "lytic",
}
CREDIT = [
    "The nine real lesions: Zhang et al., Nat Commun 2025, doi:10.1038/s41467-025-59433-7, MIT licence.",
    "The simulator's sizes and densities: ULS23 (de Grauw et al., Med Image Anal 102:103525, 2025).",
]


def judged(model, scan, annotations):
    """The detection with no threshold, and its outcome."""
    detection = tl.find_bone_lesions(scan, model, min_score=0.0)
    positions_mm, scores = (
        [getattr(one, key) for one in detection.findings] for key in ("position_mm", "score")
    )
    return detection, match(positions_mm, scores, annotations, scan.geometry)


def real_figures(model, data):
    cubes = open_labelled(data / "bone" / "lesions", "bone lesion")
    return Froc([judged(model, cube.best, cube.marks)[1] for cube in cubes])


def dice(one, other):
    sizes = one.inside.sum(), other.inside.sum()
    return 2 * one.overlap(other) * min(sizes) / sum(sizes)


def held_out_figures(model, data, scans):
    least, rng = model.decision.min_score, np.random.default_rng(0)
    plain, outcomes, lesions = [], [], []
    for series in open_labelled([data / "scans", scans / "test"], "bone lesion"):
        scan = series.loaded()
        plain.append([one.score for one in tl.find_bone_lesions(scan, model).findings])
        scan, annotations = with_lesions(scan, LESIONS_PER_SCAN, rng)
        annotations = [
            replace(annotation, counts=annotation.diameter_mm >= SMALLEST_MM) for annotation in annotations
        ]
        detection, outcome = judged(model, scan, annotations)
        outcomes.append(outcome)
        counted = [annotation for annotation in annotations if annotation.counts]
        for annotation, best, number in zip(counted, outcome.found, outcome.hit_by, strict=True):
            hit = (
                (detection.findings[number].type, dice(detection.regions[number], annotation.region))
                if best >= least
                else None
            )
            lesions.append((TYPES[annotation.form], hit))

    froc, hits = Froc(outcomes), [(kind, *hit) for kind, hit in lesions if hit]
    method = f"Simulated: {len(lesions)} lesions of {SMALLEST_MM} mm or more in {len(plain)} test scans"
    scores = [
        score(
            f"Simulated lesions found at {rate} false positives a scan",
            100 * froc.sensitivity_at(rate),
            "%",
            f"{method}.",
        )
        for rate in (2, 4, 8)
    ]
    method = f"{method}; threshold {least}."
    for name in ("sclerotic", "lytic", "mixed"):
        own = [hit for kind, hit in lesions if kind == name]
        scores.append(score(f"Simulated {name} lesions found", sum(map(bool, own)), f"of {len(own)}", method))
    scores += [
        score("Median Dice of those found", np.median([hit[2] for hit in hits]), "", method),
        score(
            "Type right among those found", sum(hit[0] == hit[1] for hit in hits), f"of {len(hits)}", method
        ),
    ]
    return scores, plain


def clean_score(plain, least):
    counts = [sum(one >= least for one in scores) for scores in plain]
    method = f"{len(plain)} test scans, not read for lesions of their own; threshold {least}; each: {counts}."
    return score("Marks a scan with no lesion added", np.mean(counts), "", method)


def real_scores(froc, least):
    found, count, false = froc.at_threshold(least)
    method = (
        f"Four 96 mm cubes (Zhang et al. 2025); threshold {least}. "
        "They guided the simulator and the threshold, and never entered training."
    )
    return [
        score("Real lesions found", found, f"of {count}", method),
        score("False positives in their cubes", false, "", method),
    ]


def ship(model, options):
    model = replace(model, decision=model.decision.model_copy(update={"min_score": MIN_SCORE}))
    real, (simulated, plain) = (
        real_figures(model, options.data),
        held_out_figures(model, options.data, options.scans),
    )
    default, quiet = ([*real_scores(real, at), clean_score(plain, at)] for at in (MIN_SCORE, QUIET_SCORE))
    quiet = [one.model_copy(update={"name": f"{one.name}, at {QUIET_SCORE}"}) for one in quiet]
    scores, annotations = [*default, *quiet, *simulated], default[-1].value
    found, count, _ = real.at_threshold(MIN_SCORE)
    statement = (
        f"The model was trained on simulated lesions only. At its default threshold it found {found} of "
        f"{count} real lesions. Those {count} guided the simulator and the threshold, so it may find fewer "
        f"of others. It makes {annotations:.1f} annotations a scan in held-out patients with no lesion added."
    )
    decision = model.decision.model_copy(update={"statement": statement})
    return {"scores": scores, "decision": decision, "credit": [*dict.fromkeys(model.card.credit + CREDIT)]}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "--scans", type=Path, required=True, help="The further scans, with their test/ folder."
    )
    options = arguments.parse_args()
    print_scores(ship(tl.load_model("bones"), options)["scores"])
