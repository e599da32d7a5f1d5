"""The data that the nodule models learn from: whole chest scans, and crops of nodules beside them."""

from tomolens.datasets.cohort import Data, data_paths
from tomolens.datasets.labelled import Labelled, open_labelled
from tomolens.datasets.patients import merge_patients
from tomolens.tasks.nodules.crops import CROPS_FILE, Crop, open_crops

Cohort = list[Labelled | Crop]


def open_cohort(data: Data) -> Cohort:
    """Each path is a folder of crops if it holds their table, and otherwise scans with any labels."""
    paths = data_paths(data)
    folders = [path for path in paths if (path / CROPS_FILE).is_file()]
    others = [path for path in paths if path not in folders]
    # Crops come first, so that a scan which does not say whose it is takes their code for its patient.
    cohort: Cohort = [crop for folder in folders for crop in open_crops(folder)]
    return merge_patients([*cohort, *(open_labelled(others) if others else ())])


def scans_and_crops(cohort: Cohort) -> tuple[list[Labelled], list[Crop]]:
    scans = [one for one in cohort if isinstance(one, Labelled)]
    return scans, [one for one in cohort if isinstance(one, Crop)]
