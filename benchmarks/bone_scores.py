"""The shipped bone detector on nine real lesions, and on test patients with and without simulated ones.

Prints a Markdown table. The threshold is the card's, which bone_threshold.py sets. Score another model with
`tomolens evaluate`.
"""

import csv
from dataclasses import replace
from itertools import cycle

import numpy as np

import tomolens as tl
from benchmarks.bone_threshold import calibrate, one_for_each_patient, options_of, write_card
from benchmarks.harness import print_scores, score
from benchmarks.scans import public_patients
from tomolens.core.regions import Annotation
from tomolens.datasets.labelled import open_labelled
from tomolens.metrics.froc import Froc, match
from tomolens.tasks.bones import Bones
from tomolens.tasks.bones.simulated_scans import with_lesions

# The lesions simulated in one test scan after another, so that the burden runs from small to large.
LESIONS_PER_SCAN, CLICKS_PER_SCAN, SMALLEST_MM = (3, 12, 30, 60), 12, 8
# Low enough for more than eight false positives a scan.
LOWEST_SCORE = 0.005
LARGE_MM3 = 2500
# The anatomy model trained on it.
LEFT_OUT = "LIDC-IDRI-0001"
TYPES = {"expansile": "lytic", "destructive": "lytic"}
CUBES = (
    "Nine real lesions in four 96 mm cubes (Zhang et al. 2025). They guided the simulator and the settings "
    "of the outline, and did not enter the detector's training or set its threshold."
)
CREDIT = [
    "The nine real lesions: Zhang et al., Nat Commun 2025, doi:10.1038/s41467-025-59433-7, MIT licence.",
    "The simulator's sizes and densities: ULS23 (de Grauw et al., Med Image Anal 102:103525, 2025).",
]


def judge(detection, annotations):
    findings = detection.findings
    positions_mm, scores = [one.position_mm for one in findings], [one.score for one in findings]
    return match(positions_mm, scores, annotations, detection.scan.geometry)


def click(model, scan, annotation, with_diameter):
    """The outline from a point at the lesion's centre; None if it is refused."""
    diameter_mm = annotation.diameter_mm if with_diameter else None
    try:
        return Bones(model=model).outline(scan, annotation.position_mm, diameter_mm).region
    except tl.TomolensError:
        return None


def real_cubes(data):
    """Each cube, with the ball of the volume of each box's ellipsoid, and the ball that holds the box."""
    folder = data / "bone" / "lesions"
    with (folder / "boxes.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for cube in open_labelled(folder, "bone lesion"):
        sides_mm = [
            [float(row[side]) for side in ("width", "height", "depth")]
            for one in cube.marks
            for row in rows
            if np.allclose([float(row[axis]) for axis in "xyz"], one.position_mm, atol=0.01)
        ]
        balls = map(Annotation, [one.position_mm for one in cube.marks], np.cbrt(np.prod(sides_mm, axis=1)))
        yield cube.load(), list(balls), cube.marks


def real_scores(model, data):
    true_mm3, found_mm3, faint, clicked_mm3, false = [], [], 0, [], 0
    for scan, balls, annotations in real_cubes(data):
        detection, voxel_mm3 = tl.find_bone_lesions(scan, model), np.prod(scan.geometry.spacing_mm)
        outcome = judge(detection, annotations)
        false += len(outcome.false)
        true_mm3 += [np.pi / 6 * ball.diameter_mm**3 for ball in balls]
        found_mm3 += [detection.findings[at].volume_mm3 if at >= 0 else np.nan for at in outcome.hit_by]
        everything = replace(detection, findings=tuple(one.finding for one in detection.lesions))
        faint += int(((judge(everything, annotations).hit_by >= 0) & (outcome.hit_by < 0)).sum())
        regions = [[click(model, scan, ball, sized) for sized in (False, True)] for ball in balls]
        clicked_mm3 += [[one.size * voxel_mm3 if one else 0 for one in pair] for pair in regions]
    true_mm3, found = np.array(true_mm3), np.isfinite(found_mm3)
    shares, large = np.divide(clicked_mm3, true_mm3[:, None]), true_mm3 > LARGE_MM3
    within, count = ((shares >= 0.5) & (shares <= 2)).sum(0), f"of {len(found)}"
    ellipsoid = "The real lesions, against the ellipsoid in each one's box"
    each = [f"{ellipsoid}; each: {column.round(2).tolist()}." for column in shares.T]
    return [
        score("Real lesions found", found.sum(), count, CUBES),
        score("False positives in their cubes", false, "", "The same cubes."),
        score("Real lesions over 2.5 ml found", found[large].sum(), f"of {large.sum()}", "The same cubes."),
        score("Further real lesions among the faint candidates", faint, count, "The same cubes."),
        score("Median volume of those found", 100 * np.nanmedian(found_mm3 / true_mm3), "%", f"{ellipsoid}."),
        score("Real volumes within a factor of two, from a point", within[0], count, each[0]),
        score("Real volumes within a factor of two, from a point and a diameter", within[1], count, each[1]),
    ]


def held_out_scores(model, data, scans):
    least, rng = model.decision.min_score, np.random.default_rng(0)
    cohort = [
        one for one in one_for_each_patient([data / "scans", scans / "test"]) if one.patient != LEFT_OUT
    ]
    plain, outcomes, lesions, clicks, burdens_ml = [], [], [], [], []
    for series, count in zip(cohort, cycle(LESIONS_PER_SCAN)):
        scan = series.load()
        detection = tl.find_bone_lesions(scan, model)
        plain.append((len(detection.findings), round(detection.total_volume_mm3 / 1000, 1)))
        scan, annotations = with_lesions(scan, count, rng)
        annotations = [replace(one, counts=one.diameter_mm >= SMALLEST_MM) for one in annotations]
        detection = tl.find_bone_lesions(scan, model, LOWEST_SCORE)
        outcomes.append(judge(detection, annotations))
        counted = [one for one in annotations if one.counts]
        for annotation, best, at in zip(counted, outcomes[-1].found, outcomes[-1].hit_by, strict=True):
            kind = TYPES.get(annotation.form, annotation.form)
            if best >= least:
                is_right = detection.findings[at].type == kind
                lesions.append((kind, detection.regions[at].dice(annotation.region), is_right))
            else:
                lesions.append((kind, None, None))
        for annotation in counted[:CLICKS_PER_SCAN]:
            regions = (click(model, scan, annotation, sized) for sized in (False, True))
            clicks.append([one.dice(annotation.region) if one else 0 for one in regions])
        true_mm3 = sum(np.pi / 6 * one.diameter_mm**3 for one in annotations)
        found_mm3 = sum(one.volume_mm3 for one in detection.findings if one.score >= least)
        burdens_ml.append((round(true_mm3 / 1000, 1), round(found_mm3 / 1000, 1)))
    return [*plain_scores(plain), *simulated_scores(outcomes, lesions), *outline_scores(clicks, burdens_ml)]


def plain_scores(plain):
    method = f"{len(plain)} test patients, whom nobody has read for lesions of their own; each"
    counts, volumes_ml = map(list, zip(*plain, strict=True))
    return [
        score("Findings a scan with no lesion added", np.mean(counts), "", f"{method}: {counts}."),
        score("Their volume a scan", np.mean(volumes_ml), "ml", f"{method}: {volumes_ml}."),
    ]


def simulated_scores(outcomes, lesions):
    method = (
        f"Simulated: {len(lesions)} lesions of {SMALLEST_MM} mm or more in {len(outcomes)} test patients."
    )
    scores = [
        score(f"Simulated lesions found at {rate} false positives a scan", 100 * share, "%", method)
        for rate in (2, 4, 8)
        for share in [Froc(outcomes).sensitivity_at(rate)]
    ]
    for name in ("sclerotic", "lytic", "mixed"):
        own = [dice is not None for kind, dice, _ in lesions if kind == name]
        scores.append(score(f"Simulated {name} lesions found by default", sum(own), f"of {len(own)}", method))
    dices, rights = zip(*(lesion[1:] for lesion in lesions if lesion[1] is not None), strict=True)
    return [
        *scores,
        score("Median Dice of those found", np.median(dices), "", method),
        score("Type right among those found", sum(rights), f"of {len(rights)}", method),
    ]


def outline_scores(clicks, burdens_ml):
    method = f"Simulated: {len(clicks)} of those lesions, from their centres. A refusal counts as 0."
    means, medians = np.mean(clicks, axis=0), np.median(clicks, axis=0)
    within = sum(abs(found - true) <= 0.25 * true for true, found in burdens_ml)
    each = "; ".join(f"{true:g} as {found:g}" for true, found in sorted(burdens_ml))
    return [
        score("Mean Dice from a point", means[0], "", f"{method} Median {medians[0]:.2f}."),
        score("Mean Dice from a point and a diameter", means[1], "", f"{method} Median {medians[1]:.2f}."),
        score("Simulated burden within 25%, by default", within, f"of {len(burdens_ml)}", f"In ml: {each}."),
    ]


def card_fields(model, options):
    scores = [*real_scores(model, options.data), *held_out_scores(model, options.data, options.scans)]
    values = {one.name: one for one in scores}
    real, faint = values["Real lesions found"], values["Further real lesions among the faint candidates"]
    statement = (
        f"The model was trained on simulated lesions only. By default it found {real.value:g} {real.unit} "
        f"real lesions, and {faint.value:g} more were among its faint candidates. Those lesions guided the "
        "simulator, so it may find fewer of others. Test patients with no known lesion got "
        f"{values['Findings a scan with no lesion added'].value:.1f} findings a scan."
    )
    decision = model.decision.model_copy(update={"statement": statement})
    return {"scores": scores, "decision": decision, "credit": [*dict.fromkeys(model.card.credit + CREDIT)]}


def ship(model, options):
    model = calibrate(model, options.scans)
    model = replace(model, card=model.card.model_copy(update=public_patients(model.card)))
    return model.card.model_dump(include={"calibration", "validation_patients"}) | card_fields(model, options)


if __name__ == "__main__":
    options, model = options_of(__doc__), tl.load_model("bones")
    fields = card_fields(model, options)
    print_scores(fields["scores"])
    if options.write:
        write_card(model.card.model_copy(update=fields))
