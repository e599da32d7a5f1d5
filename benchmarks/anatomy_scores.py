"""The anatomy model's test figures, and with --time its speed."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

import tomolens as tl
from benchmarks.anatomy_labels import Atlas, Case
from benchmarks.anatomy_registration import carry_over
from benchmarks.anatomy_relabelling import SPINE, VOXEL_ML, within
from benchmarks.harness import heading, parser, print_scores, row, score
from benchmarks.scans import public_patients
from tomolens.core.padding import PADDING_HU
from tomolens.core.regions import box_closing, box_opening, erode
from tomolens.datasets.label_tables import read_annotations
from tomolens.datasets.labelled import open_labelled
from tomolens.datasets.patients import patient_code
from tomolens.tasks.anatomy.inference import label_grid, label_scan
from tomolens.tasks.anatomy.label_files import read_labels
from tomolens.tasks.anatomy.structures import IS_BONE, IS_LUNG, LABELS, NAMES, group_structures
from tomolens.tasks.anatomy.training import agreement

LOBES_SCAN = "LIDC-IDRI-0009"
VESSELS = ("heart", "aorta", "vein", "vena_cava", "artery", "trunk", "atrial")
FIELD_MM, OFF_CENTRE_MM = 160, 40
PHANTOMS = [f"phantom-{name}" for name in ("chest", "trunk", "spine")]
DISCLOSURE = (
    "Its labels are model-labelled: two scans by TotalSegmentator, and the rest by registration, rules, a "
    "search for fissures and earlier rounds of this network, corrected by a model that looked at them. "
    "It also learned from three generated phantoms, and from no scan of a head. The labelled abdomen "
    "guided the schedule of round 4."
)
CREDIT = "The labels of LIDC-IDRI-0001 are from the DiffDRR package (MIT), apparently by TotalSegmentator."


def lobe_scores(model, data, scans):
    scan = tl.read(scans / "train" / LOBES_SCAN)
    given = read_labels(data / "anatomy" / f"{LOBES_SCAN}-lobes.nii.gz", scan)
    anatomy, truth = label_scan(scan, model), group_structures(given.labels, given.names)
    found, lung = anatomy.mask(scan.geometry).labels, IS_LUNG[truth]
    whose = f"{LOBES_SCAN}, never trained on, against the lobes of Tang et al. (ISBI 2019)"
    indices = np.random.default_rng(0).choice(np.argwhere(lung[::2, ::4, ::4]) * (2, 4, 4), 500)
    places = [anatomy.locate(point, "lung") for point in scan.geometry.to_patient(indices)]
    sure = [
        place.structure == NAMES[truth[tuple(index)]]
        for place, index in zip(places, indices, strict=True)
        if place and not place.uncertain
    ]
    return [
        score(
            "Lung in the correct lobe",
            100 * (found == truth)[lung].mean(),
            "%",
            f"{whose}. Missed lung counts as wrong.",
        ),
        score("Lung Dice", agreement(found, truth)["Lung Dice"], "", f"{whose}."),
        score(
            "Correct lobe where it is not called uncertain",
            100 * np.mean(sure),
            "%",
            f"The {len(sure)} of {len(places)} random points in those lungs that are not called uncertain.",
        ),
    ]


def tumour_scores(model, data, scans):
    shares = []
    for folder in sorted((scans / "test").glob("QIN-*")):
        scan = tl.read(folder)
        tumour = tl.read_mask(data / "nodules" / "tumours" / f"{folder.name}.nii.gz", scan).labels > 0
        shares.append(label_scan(scan, model).lungs(scan.geometry)[tumour].mean())
    method = f"The lower of {len(shares)} lung cancers in QIN test scans, as outlined by the QIN challenge."
    return [score("Tumour within the lungs", 100 * min(shares), "%", method)]


def skeleton_scores(trial, data):
    folder = data / "bone" / "skeleton"
    scan = tl.read(folder / "ct.nii.gz")
    given = read_labels(folder / "labels.nii.gz", scan)
    scores = agreement(tl.find_anatomy(scan, trial).labels, group_structures(given.labels, given.names))
    method = (
        "One abdomen and pelvis at 3 mm against TotalSegmentator, by the model of round 3, which was not "
        "trained on it. That round's training labels came from a network that was."
    )
    return [
        score("Skeleton Dice", scores["Skeleton Dice"], "", method),
        score(
            "Bone correctly named",
            100 * scores["Bone correctly named"],
            "%",
            "The same, where both have bone.",
        ),
    ]


def before_the_spine(labels):
    """Where the aorta, the vena cava and their branches lie: 12 to 80 mm in front of the vertebral bodies."""
    cores, zone = box_opening(labels == SPINE, within((0, 4.5, 4.5))), np.zeros(labels.shape, bool)
    hips = np.flatnonzero((labels == LABELS["pelvis"]).sum((1, 2)) > 300).max(initial=-1)
    slices = [index for index in np.flatnonzero(cores.any((1, 2))) if index > hips]
    fronts = ndimage.median_filter(cores[slices].any(2).argmax(1), 21, mode="nearest")
    for index, front in zip(slices, fronts, strict=True):
        middle = int(np.nonzero(cores[index])[1].mean())
        rows = slice(max(front - within(80)[1], 0), front - within(12)[1])
        zone[index, rows, middle - within(40)[2] : middle + within(40)[2]] = True
    return zone


def skeleton_in_vessels(model, data, scans):
    """The ml of skeleton in each test scan's heart and vessels, which nobody has outlined in them."""
    with tempfile.TemporaryDirectory() as cache:
        atlas = Atlas(data, Path(cache))
        given, names = atlas.case.given(data / "anatomy" / "LIDC-IDRI-0001.nii.gz")
        vessels = np.isin(given, [label for label, name in names.items() if any(k in name for k in VESSELS)])
        source = atlas.case.grid.hu, box_closing(atlas.case.aerated, within(3))
        for path in [*sorted((data / "scans").iterdir()), *sorted((scans / "test").iterdir())]:
            case = Case(path.name, path, Path(cache))
            labels = label_grid(case.grid, model).labels
            if path == atlas.case.path:
                zone = vessels
            elif path.name.startswith(("KiTS", "abdomen")):
                zone = before_the_spine(labels)
            else:
                target = case.grid.hu, box_closing(case.aerated, within(3))
                zone = erode(carry_over(vessels.astype(np.uint8), source, target) > 0, within((3, 6, 6)))
            yield path.name, np.count_nonzero(IS_BONE[labels] & zone) * VOXEL_ML


def vessel_scores(model, data, scans):
    volumes_ml = dict(skeleton_in_vessels(model, data, scans))
    print(*(f"{name}: {ml:.2f} ml" for name, ml in volumes_ml.items()), sep="\n", file=sys.stderr)
    trained = volumes_ml.pop("chest-LIDC-IDRI-0001")
    method = (
        f"The most in {len(volumes_ml)} test scans. In a chest, the region is the heart and great vessels of "
        "LIDC-IDRI-0001, registered and eroded by 6 mm; in an abdomen, it is 12 to 80 mm in front "
        "of the spine."
    )
    return [
        score("Skeleton in the heart and vessels", max(volumes_ml.values()), "ml", method),
        score(
            "The same in LIDC-IDRI-0001", trained, "ml", "Against its own labels, which the model trained on."
        ),
    ]


def narrow_field(scan, nodule_mm):
    """A round field whose centre lies from the nodule towards the middle of the scan."""
    geometry = scan.geometry
    nodule, pixel_mm = geometry.to_index(nodule_mm)[1:], np.array(geometry.pixel_mm)
    inward_mm = (np.array(geometry.size) / 2 - nodule) * pixel_mm
    centre = nodule + OFF_CENTRE_MM * inward_mm / np.linalg.norm(inward_mm) / pixel_mm
    inside = np.hypot(*((np.indices(geometry.size).T - centre) * pixel_mm).T) <= FIELD_MM / 2
    rows, columns = np.flatnonzero(inside.any(1)), np.flatnonzero(inside.any(0))
    hu = np.where(inside, scan.hu, np.float32(PADDING_HU))[:, rows][:, :, columns]
    affine = geometry.affine.copy()
    affine[:3, 3] = geometry.to_patient((0, rows[0], columns[0]))
    return tl.Scan(tl.Geometry.from_affine(hu.shape, affine, geometry.thickness_mm, space="LPS"), hu)


def field_scores(model, data, scans):
    def found(scan, nodules):
        findings = tl.find_nodules(scan, anatomy=label_scan(scan, model)).findings
        places_mm = np.reshape([one.position_mm for one in findings], (-1, 3))
        return [
            one
            for one in nodules
            if (np.linalg.norm(places_mm - one.position_mm, axis=1) < one.diameter_mm / 2).any()
        ]

    listed, again = read_annotations(data / "nodules" / "luna16" / "annotations.csv", True), []
    for series in open_labelled([data / "scans" / "chest-LIDC-IDRI-0001", *(scans / "test").glob("LIDC-*")]):
        scan = series.load()
        for nodule in found(scan, listed.get(series.uid, [])):
            again.append(bool(found(narrow_field(scan, nodule.position_mm), [nodule])))
    method = (
        "LUNA16's nodules that are found in five whole LIDC-IDRI test scans, each in a field cut from its "
        f"scan, {OFF_CENTRE_MM} mm off centre. The model trained on the anatomy of one of the five."
    )
    return [score(f"Nodules found again in a {FIELD_MM} mm field", sum(again), f"of {len(again)}", method)]


def all_scores(model, trial, data, scans):
    return [
        *lobe_scores(model, data, scans),
        *tumour_scores(model, data, scans),
        *(skeleton_scores(trial, data) if trial else ()),
        *vessel_scores(model, data, scans),
        *field_scores(model, data, scans),
    ]


def ship(model, options):
    """The run of round 3 must lie beside that of round 4, as `anatomy-3`."""
    card, names = model.card, {patient_code(name): name for name in PHANTOMS}
    public = public_patients(card)
    return {
        "scores": all_scores(model, options.run.with_name("anatomy-3"), options.data, options.scans),
        "training": f"{card.training} {DISCLOSURE}",
        "training_patients": sorted(names.get(code, code) for code in public["training_patients"]),
        "credit": [*public["credit"], CREDIT],
    }


def print_times(data):
    source = data / "scans" / "chest-LIDC-IDRI-0001"
    scan = tl.read(source)

    def median_seconds(run):
        times = []
        for _ in range(5):
            started = time.perf_counter()
            run()
            times.append(time.perf_counter() - started)
        return f"{np.median(times):.2f} s"

    heading(f"Anatomy of {len(scan)} slices")
    row("`tl.find_anatomy`", median_seconds(lambda: tl.find_anatomy(scan)), "1.5 s")
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "tomolens", "anatomy", source, Path(out, "out"), "--overwrite"]
        seconds = median_seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    row("`tomolens anatomy`, from JPEG-LS files to the report", seconds)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--scans", type=Path, help="The folder with train/ and test/.")
    arguments.add_argument("--model", type=Path, help="A run, in place of the shipped model.")
    arguments.add_argument("--trial", type=Path, help="A run that left the labelled abdomen out.")
    arguments.add_argument("--time", action="store_true", help="Only time it. The machine should be idle.")
    options = arguments.parse_args()
    if options.time:
        print_times(options.data)
    else:
        model = tl.load_model(options.model, "anatomy")
        print_scores(all_scores(model, options.trial, options.data, options.scans))


if __name__ == "__main__":
    main()
