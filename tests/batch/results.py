"""Reading a batch's tables, and correcting its results as people do."""

import csv

import nibabel
import numpy as np

from tomolens.io.reading import read
from tomolens.io.results.review import Decision, Review
from tomolens.tasks.detection.results import read_detection


def table(out, name="status.csv"):
    with (out / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def column(out, key, name="status.csv"):
    return [row[key] for row in table(out, name)]


def erase_label(mask, label):
    image = nibabel.load(mask)
    labels = np.asarray(image.dataobj).copy()
    labels[labels == label] = 0
    nibabel.save(nibabel.Nifti1Image(labels, image.affine, image.header), mask)


def review(result, source, *decisions, finished=False):
    changes = {"decisions": tuple(Decision(**one) for one in decisions), "finished": finished}
    Review.blank(read_detection(result, read(source))).model_copy(update=changes).write(
        result / "review.json"
    )
