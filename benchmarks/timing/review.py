"""Applying a review, as the viewer does after each key, and the `measure` command."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tomolens as tl
from benchmarks.timing.costs import command_cost, duration, seconds, table
from tomolens.io.results.review import Added, Decision, Review
from tomolens.tasks.detection.review import Reviewer


def review(inputs):
    study = inputs.chest.usual
    found = tl.find_nodules(tl.read(study.path))
    reviewer, blank = Reviewer(found), Review.blank(found)
    reviewer.apply(blank)
    first = found.lesions[0].finding
    rejected = Decision(label=first.label, status="rejected")
    keys = {
        "Reject a finding": (rejected,),
        "Grow its outline": (Decision(label=first.label, grow_mm=0.5),),
        "Click on it": (rejected, Decision(label=1000, added=Added(position_mm=first.position_mm))),
    }
    rows = []
    for name, decisions in keys.items():
        decided = blank.model_copy(update={"decisions": decisions})
        rows.append([name, duration(seconds(partial(reviewer.apply, decided)))])
    with TemporaryDirectory() as folder:
        mailed, result = Path(folder, "review.json"), tl.write(found, Path(folder, "result"))
        decided.write(mailed)
        for option, path in (("--review", mailed), ("--mask", result / "mask.nii.gz")):
            cost = command_cost("measure", study.path, inputs.out(), option, path)
            rows.append([f"`tomolens measure {option}`", cost])
    return table(["", study], rows)
