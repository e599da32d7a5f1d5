"""Make the anatomy network's training labels, in a folder for `tomolens train anatomy --data`.

Round 1 carries the labelled chest over by registration, and trusts the rules where they are sure.
Round 2 moves the lobes onto the fissures, and adds the labelled abdomen and the phantoms.
Round 3 takes the labels of `--model`, corrects them, and covers every training scan.
anatomy_corrections.toml holds what a look at each scan's labels showed.
"""

import json
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

import tomolens as tl
from benchmarks import anatomy_rules as rules
from benchmarks.anatomy_fissures import FINE_MM, on_fissures
from benchmarks.anatomy_phantoms import labelled_phantoms
from benchmarks.anatomy_registration import VOXEL_MM, carry_over
from benchmarks.anatomy_relabelling import (
    BONE,
    IGNORED,
    IS_RIB,
    LIMB,
    LUNG,
    PELVIS,
    SPINE,
    correct_bones,
    correct_lungs,
    fill_slices,
    nearest_labels,
    pieces_over,
    within,
)
from benchmarks.harness import parser
from tomolens.core.regions import box_closing, box_opening, dilate, erode
from tomolens.core.volumes import on_grid
from tomolens.io.reading import open_all
from tomolens.io.tables import write_csv
from tomolens.tasks.anatomy.inference import label_grid
from tomolens.tasks.anatomy.label_files import read_labels
from tomolens.tasks.anatomy.regridding import labels_on, nearest_on
from tomolens.tasks.anatomy.structures import (
    IS_BONE,
    IS_LUNG,
    LABELS,
    TRAINING_NAMES,
    group_structures,
    side_of,
)

SEEN = tomllib.loads(Path(__file__).with_name("anatomy_corrections.toml").read_text(encoding="utf-8"))
GRID_MM = tuple(VOXEL_MM.tolist())
# Beside the lobes and bones that registration carries over.
TRACHEA = 20
MIDDLE_LOBE, UPPER_LOBE = LABELS["lung_middle_lobe_right"], LABELS["lung_upper_lobe_right"]


@dataclass
class Case:
    """One scan. What is slow to work out is kept in `cache`, for the next round."""

    name: str
    path: Path
    cache: Path

    @cached_property
    def series(self):
        return open_all(self.path)

    @property
    def scan(self):
        return max(self.series, key=len)

    @cached_property
    def grid(self):
        def make():
            grid = on_grid(self.scan, GRID_MM)
            return {"hu": grid.hu.round().clip(-1024, 3071).astype(np.int16), "affine": grid.geometry.affine}

        stored = self.kept("grid", make)
        hu = stored["hu"].astype(np.float32)
        return tl.Scan(tl.Geometry.from_affine(hu.shape, stored["affine"], space="LPS"), hu)

    @cached_property
    def rules(self):
        hu = self.grid.hu
        return self.kept(
            "rules",
            lambda: {
                "aerated": rules.find_aerated(hu, GRID_MM),
                "skeleton": rules.find_skeleton(hu, GRID_MM),
                "certain": rules.find_skeleton(hu, GRID_MM, certain=True),
            },
        )

    @cached_property
    def aerated(self):
        aerated = rules.at_full_size(self.rules["aerated"], self.grid.hu.shape)
        return dilate(aerated, within(3)) & (self.grid.hu < -400)

    def kept(self, kind, make):
        path = self.cache / kind / f"{self.name}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez_compressed(path, **make())
        return dict(np.load(path))

    def given(self, path):
        mask = read_labels(path, self.scan)
        return labels_on(self.grid.geometry, mask), mask.names

    def is_among(self, key):
        return self.name in SEEN[key] or (self.name.startswith("STS") and int(self.name[4:]) in SEEN[key])


class Atlas:
    """The labelled chest."""

    def __init__(self, data, cache):
        self.case = Case("LIDC-IDRI-0001", data / "scans" / "chest-LIDC-IDRI-0001", cache)
        given, names = self.case.given(data / "anatomy" / "LIDC-IDRI-0001.nii.gz")
        self.labels = group_structures(given, names)
        self.trachea = given == next(label for label, name in names.items() if name == "trachea")

    def carried_to(self, case):
        def make():
            pair = [(one.grid.hu, box_closing(one.aerated, within(3))) for one in (self.case, case)]
            return {
                "labels": carry_over(np.where(self.trachea, TRACHEA, self.labels).astype(np.uint8), *pair)
            }

        carried = case.kept("registered", make)["labels"]
        return carried * (carried != TRACHEA), carried == TRACHEA


def first_labels(case, atlas):
    """Only what is sure. The rest of whatever may be lung or bone is ignored."""
    hu, skeleton = case.grid.hu, case.rules["skeleton"]
    smooth, flesh = ndimage.uniform_filter(hu, (1, 3, 3)), box_opening(hu > -400, within((0, 6, 6)))
    labels = dilate((skeleton | (smooth > 130)) & flesh, within(3)) * np.uint8(IGNORED)
    if case.name.startswith("STS"):
        bone = fill_slices(box_closing(pieces_over((smooth > 200) & flesh, 4), within((0, 2, 2))))
        labels[dilate(bone, within(3))] = IGNORED
        labels[erode(bone, within((0, 1.5, 1.5)))] = LIMB if case.is_among("limbs") else BONE
        return labels
    lung, lobes = case.aerated, np.full_like(labels, LUNG)
    if case.is_among("chests"):
        carried, trachea = atlas.carried_to(case)
        names, distances_mm = nearest_labels(carried * IS_BONE[carried])
        bottom, top = np.flatnonzero(IS_LUNG[carried].any((1, 2)))[[0, -1]]
        if not case.is_among("long_chests"):
            mediastinum = erode(dilate(IS_LUNG[carried], within(60)), within(60)) & (distances_mm > 24)
            labels[: top - 15][mediastinum[: top - 15]] = 0
        sure = skeleton & (smooth > 190) & (distances_mm <= 6) & ~dilate(hu > 1400, within(9))
        sure[:bottom] = False
        labels[sure] = names[sure]
        lobes, distances_mm = nearest_labels(carried * IS_LUNG[carried])
        lung = lung & ~dilate(trachea, within(12)) & (distances_mm < 15)
    else:
        labels[case.rules["certain"] & (smooth > 190)] = BONE
    labels[erode(dilate(case.aerated, within(18)), within(15)) & (labels == 0)] = IGNORED
    lung = box_closing(lung, within(3)) & (smooth < 150)
    labels[lung] = lobes[lung]
    return labels


def lobes_of(case, atlas):
    """A whole chest's lobes, divided at its fissures."""

    def make():
        first = first_labels(case, atlas)
        rough = box_closing(IS_LUNG[first], within(3)) * nearest_labels(first * IS_LUNG[first])[0]
        fine_hu = on_grid(case.scan, tuple(FINE_MM)).hu
        return {"labels": on_fissures(rough, fine_hu, SEEN["fissures"].get(case.name))}

    lobes = case.kept("fissures", make)["labels"]
    # Behind, the horizontal sheet may run on just above the oblique fissure and cut off a sliver.
    middle = lobes == MIDDLE_LOBE
    lobes[middle & ~dilate(box_opening(middle, within(4)), within(6))] = UPPER_LOBE
    hidden = SEEN["without_fissures"].get(case.name, ())
    lobes[np.isin(lobes, [label for name, label in LABELS.items() if side_of(name) in hidden])] = LUNG
    return lobes


def second_labels(case, atlas):
    labels = first_labels(case, atlas)
    if case.is_among("chests"):
        lobes = lobes_of(case, atlas)
        labels = np.where(IS_LUNG[labels] & (lobes > 0), lobes, labels)
    return labels


def body_region(case):
    regions = {"limbs": "limb", "shoulders": "shoulder", "with_thighs": "thighs", "with_pelvis": "pelvis"}
    other = "hip" if case.name.startswith("STS") else "chest" if case.is_among("chests") else "trunk"
    return next((region for key, region in regions.items() if case.is_among(key)), other)


def third_labels(case, atlas, model, tumours):
    def make():
        anatomy = label_grid(case.grid, model)
        return {"labels": anatomy.labels, "logits": anatomy.logits}

    hu, found = case.grid.hu, case.kept(f"model-{model.card.sha256[:8]}", make)
    labels = correct_bones(hu, found["labels"], found["logits"], body_region(case))
    if case.is_among("bowel_at_pelvis"):
        labels[(labels == PELVIS) & ~dilate(case.rules["certain"], within(6))] = 0
    if case.is_among("bright_cartilage"):
        front = np.nonzero(labels == SPINE)[1].mean() - within(75)[1]
        labels[:, : int(front)][labels[:, : int(front)] > 0] = IGNORED
    if case.is_among("misnamed"):
        labels[IS_BONE[labels] & ~IS_RIB[labels]] = BONE
    if body_region(case) in ("limb", "hip"):
        return labels
    lobes = lobes_of(case, atlas) if case.is_among("chests") else None
    lungs = correct_lungs(hu, found["labels"], found["logits"], case.aerated, lobes)
    for path in tumours.glob(f"{case.name}*"):
        tumour = case.given(path)[0] > 0
        lungs[tumour] = nearest_labels(lobes)[0][tumour]
    return np.where(IS_LUNG[lungs] | (labels == 0), lungs, labels)


def labelled_cases(options):
    """Each scan's name, its file or folder if that holds it alone, the scan, its grid and its labels."""
    data, atlas = options.data, Atlas(options.data, options.cache)
    known = [(atlas.case, atlas.labels)]
    if options.round > 1:
        abdomen = Case("ct", data / "bone" / "skeleton" / "ct.nii.gz", options.cache)
        known.append((abdomen, group_structures(*abdomen.given(abdomen.path.with_name("labels.nii.gz")))))
    for case, labels in known:
        yield case.name, case.path, case.scan, case.grid, labels
    model = options.round == 3 and tl.load_model(options.model)
    for path in sorted([*(options.scans / "train").iterdir(), *(options.scans / "limbs").iterdir()]):
        case = Case(path.name, path, options.cache)
        is_clean = any(map(case.is_among, ("chests", "clean_abdomens", "limbs", "clean_hips")))
        if case.is_among("never_trained_on") or not (model or is_clean):
            continue
        if model:
            labels = third_labels(case, atlas, model, data / "nodules" / "tumours")
        else:
            labels = (first_labels, second_labels)[options.round - 1](case, atlas)
        yield case.name, path if len(case.series) == 1 else None, case.scan, case.grid, labels
    if options.round > 1:
        for name, scan, grid, labels in labelled_phantoms(GRID_MM):
            yield name, None, scan, grid, labels


def main():
    arguments = parser(__doc__)
    arguments.add_argument("out", type=Path)
    arguments.add_argument("--scans", type=Path, required=True, help="The folder with train/ and limbs/.")
    arguments.add_argument("--round", type=int, choices=(1, 2, 3), required=True)
    arguments.add_argument("--model", type=Path, help="For round 3: the run whose labels are corrected.")
    arguments.add_argument("--cache", type=Path, default=Path("anatomy-cache"))
    options, rows = arguments.parse_args(), []
    options.out.mkdir(parents=True, exist_ok=True)
    for name, path, scan, grid, labels in labelled_cases(options):
        if path is None and not (path := options.cache / "scans" / f"{name}.nii").exists():
            tl.write(scan, path)
        mask = tl.Mask(nearest_on(scan.geometry, labels, grid.geometry), scan.geometry)
        tl.write(mask, options.out / f"{name}.nii.gz", overwrite=True)
        rows.append((name, str(path.absolute()), f"{name}.nii.gz"))
    write_csv(options.out / "scans.csv", ("patient", "scan", "mask"), rows)
    (options.out / "labels.json").write_text(json.dumps(TRAINING_NAMES, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
