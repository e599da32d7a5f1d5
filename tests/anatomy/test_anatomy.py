"""Reading labels off, locations and coverage, on labels that are known exactly."""

import json

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import tomolens as tl
from tomolens.tasks.anatomy.coverage import coverage_of
from tomolens.tasks.anatomy.inference import anatomy_of
from tomolens.tasks.anatomy.label_files import TOTAL_NAMES, read_labels
from tomolens.tasks.anatomy.locations import Location
from tomolens.tasks.anatomy.regridding import Regridding, nearest_on
from tomolens.tasks.anatomy.structures import BONES, LOBES, NAMES, group_of

NUMBERS = {name: label for label, name in TOTAL_NAMES.items()}
# In voxels of 3 mm, so that a face of 20 x 10 of them is 18 cm².
BOXES = {
    "lung_upper_lobe_right": np.s_[15:25, 8:28, 6:16],
    "lung_lower_lobe_right": np.s_[5:15, 8:28, 6:16],
    "lung_upper_lobe_left": np.s_[5:20, 8:28, 24:34],
    "vertebrae_T7": np.s_[10:18, 30:36, 17:23],
    "rib_left_5": np.s_[12:16, 8:28, 35:37],
}


def body():
    labels = np.zeros((30, 40, 40), np.uint8)
    hu = np.random.default_rng(0).normal(30, 5, labels.shape)
    hu[:, :2] -= 1000
    for name, box in BOXES.items():
        labels[box] = NUMBERS[name]
        hu[box] += -880 if name in LOBES else 500
    return hu, labels


def labelled(hu, labels):
    scan = tl.Scan.from_array(hu, (3, 3, 3))
    return scan, anatomy_of(scan, tl.Mask(labels, scan.geometry, TOTAL_NAMES))


@given(st.permutations(range(3)), st.lists(st.booleans(), min_size=3, max_size=3), st.sampled_from([0, 25]))
def test_regridding_reads_each_place_in_any_orientation(order, flips, angle_deg):
    source = tl.Geometry.axial((9, 10, 11), (3, 2, 1.5), (-8, -9, -12))
    slopes = np.array([1.0, -2.0, 3.0])
    values = 100 + source.to_patient(np.moveaxis(np.indices(source.shape), 0, -1)) @ slopes
    turn = Rotation.from_euler("xz", [angle_deg] * 2, degrees=True).as_matrix()
    affine = np.eye(4)
    affine[:3, :3] = turn @ np.eye(3)[:, order] * np.where(flips, -0.7, 0.9)
    affine[:3, 3] = -affine[:3, :3] @ (2, 2.5, 3)
    target = tl.Geometry.from_affine((5, 6, 7), affine, space="LPS")
    points = target.to_patient(np.moveaxis(np.indices(target.shape), 0, -1))
    regridding = Regridding(source, target)
    linear = regridding.volume(lambda index: regridding.linear(values, index), np.float32)
    assert linear == pytest.approx(100 + points @ slopes, abs=1e-3)
    assert np.abs(nearest_on(target, values, source) - linear).max() <= np.abs(slopes) @ (1.5, 2, 3) / 2


def test_labels_come_back_on_the_scans_grid_and_nothing_lies_beyond_it():
    hu, labels = body()
    scan, anatomy = labelled(hu[:20], labels[:20])
    longer = tl.Geometry.axial(labels.shape, (3, 3, 3))
    assert np.array_equal(anatomy.mask(scan.geometry).labels, labels[:20])
    assert anatomy.lungs(longer)[19].any() and not anatomy.lungs(longer, 6)[20:].any()
    assert np.array_equal(anatomy.skeleton(longer), labels > 20)
    assert anatomy.skeleton(longer, 6)[8, 32, 20] and not anatomy.skeleton(longer, 6)[7, 32, 20]
    assert anatomy.volumes_ml("bone") == pytest.approx({"vertebrae_T7": 7.776, "rib_left_5": 4.32})


@pytest.mark.parametrize(
    ("index", "tissue", "text", "side", "code"),
    [
        ((22, 15, 10), "lung", "right upper lobe", "right", "45653009"),
        ((7, 15, 4), "lung", "right lower lobe", "right", "90572001"),
        ((15, 15, 10), "lung", "right upper lobe (uncertain: near a fissure)", "right", "39607008"),
        ((15, 15, 24), "lung", "left upper lobe", "left", "45653009"),
        ((14, 32, 20), "bone", "T7", None, "62487009"),
        ((14, 15, 33), "bone", "rib 5, left", "left", "113197003"),
    ],
)
def test_locations(index, tissue, text, side, code):
    scan, anatomy = labelled(*body())
    location = anatomy.locate(scan.geometry.to_patient(index), tissue)
    assert (location.text, location.side, location.site.value) == (text, side, code)


def test_a_finding_is_where_most_of_it_is_and_nowhere_if_far_from_its_tissue():
    scan, anatomy = labelled(*body())
    points = scan.geometry.to_patient([(index, 15, 10) for index in range(5, 18)])
    assert anatomy.locate(points, "lung") == Location("lung_lower_lobe_right")
    assert anatomy.locate(points, "bone") is None
    assert anatomy.locate((900, -900, 0), "lung") is None


def test_every_structure_has_a_group_and_a_code_of_its_own_kind():
    assert {group_of(name) for name in TOTAL_NAMES.values()} == {*LOBES, *BONES}
    assert not any(map(group_of, ["heart", "costal_cartilages", "spinal_cord", "lung_vessels"]))
    names = [*TOTAL_NAMES.values(), *NAMES.values()]
    assert not [name for name in names if Location(name).site.meaning in ("Bone", "Lung")]


def test_whole_lungs_get_no_note():
    coverage = coverage_of(labelled(*body())[1], "lung")
    assert coverage.whole and coverage.notes == ()


@pytest.mark.parametrize("blank_hu", [None, -2048, -1000, 0])
def test_an_end_that_cuts_a_lung_is_named_even_behind_blank_slices(blank_hu):
    hu, labels = body()
    labels[22:], hu[22:] = 0, blank_hu or 0
    kept = slice(22 if blank_hu is None else None)
    coverage = coverage_of(labelled(hu[kept], labels[kept])[1], "lung")
    assert coverage.notes == ("The top of the scan cuts through the right lung (18 cm²).",)
    assert not coverage.whole


@pytest.mark.parametrize("padded", [False, True])
def test_a_field_of_view_that_cuts_a_lung_is_named(padded):
    hu, labels = body()
    labels[..., 30:], hu[..., 30:] = 0, -3024
    kept = np.s_[..., : None if padded else 30]
    notes = coverage_of(labelled(hu[kept], labels[kept])[1], "lung").notes
    assert notes == ("The edge of the field of view cuts through the left lung (27 cm²).",)


def test_missing_slices_metal_and_an_absent_or_dense_lung_are_named():
    hu, labels = body()
    hu[8:10], labels[8:10] = -2048, 0
    assert "A gap between the slices cuts through" in coverage_of(labelled(hu, labels)[1], "lung").notes[0]

    hu, labels = body()
    hu[13:15, 32:34, 19:21] = 4000
    (note,) = coverage_of(labelled(hu, labels)[1], "bone").notes
    assert note.startswith("Metal or undiluted contrast hides part of the spine (")

    hu[BOXES["lung_upper_lobe_left"]] = -200
    coverage = coverage_of(labelled(hu, labels)[1], "lung")
    assert coverage.whole and coverage.notes[-1].startswith("Part of the left lung (")
    assert coverage.dense_ml == pytest.approx(81, rel=0.15)

    labels[BOXES["lung_upper_lobe_left"]] = 0
    coverage = coverage_of(labelled(hu, labels)[1], "lung")
    assert not coverage.whole and coverage.notes[0] == "No left lung was found in the scan."


def save(labels, path, xml=None):
    """As TotalSegmentator does: in RAS order, with any names in an extension."""
    affine = np.diag([3.0, 3, 3, 1])
    affine[:2, 3] = -39 * 3
    image = nibabel.Nifti1Image(labels.T[::-1, ::-1].astype(np.uint8), affine)
    if xml:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, xml.encode()))
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("form", ["numbers", "header", "json", "json with a mark", "folder"])
def test_every_form_of_given_labels_reads_alike(form, tmp_path):
    hu, labels = body()
    scan, path = tl.Scan.from_array(hu, (3, 3, 3)), tmp_path / "labels.nii.gz"
    names = {NUMBERS[name] + 100: name for name in BOXES} | {1: "liver"}
    renumbered = np.where(labels > 0, labels + 100, 1)
    if form == "numbers":
        save(labels, path)
    elif form == "header":
        save(
            renumbered,
            path,
            "".join(f'<Label Key="{k}" Red="1"><![CDATA[{v}]]></Label>' for k, v in names.items()),
        )
    elif form == "folder":
        path = tmp_path
        for label, name in names.items():
            save(renumbered == label, tmp_path / f"{name}.nii.gz")
    else:
        save(renumbered, path)
        (tmp_path / "labels.json").write_text(json.dumps(names), "utf-8" if form == "json" else "utf-8-sig")
    mask = anatomy_of(scan, path).mask(scan.geometry)
    assert sorted(mask.names.values()) == sorted(BOXES)
    for label, name in mask.names.items():
        assert np.array_equal(mask.labels == label, labels == NUMBERS[name])


def test_labels_that_do_not_fit_are_refused(tmp_path):
    hu, labels = body()
    scan = tl.Scan.from_array(hu, (3, 3, 3))
    with pytest.raises(tl.TomolensError, match="holds no mask of a lobe"):
        anatomy_of(scan, tmp_path)
    with pytest.raises(tl.TomolensError, match="does not exist"):
        anatomy_of(scan, tmp_path / "absent.nii")
    with pytest.raises(tl.TomolensError, match="no lobe and no bone"):
        anatomy_of(scan, save(labels > 0, tmp_path / "liver.nii"))
    with pytest.raises(tl.TomolensError, match="do not lie on this scan's"):
        anatomy_of(scan, save(labels[:, ::-1], tmp_path / "flipped.nii"))
    (tmp_path / "labels.json").write_text('["spine"]')
    with pytest.raises(tl.TomolensError, match="should give each label its name"):
        anatomy_of(scan, save(labels, tmp_path / "listed.nii"))


def test_an_answer_is_kept_until_the_scan_or_the_file_changes(tmp_path):
    hu, labels = body()
    scan, path = tl.Scan.from_array(hu, (3, 3, 3)), save(labels, tmp_path / "total.nii")
    first = anatomy_of(scan, path)
    assert anatomy_of(scan, path) is first
    scan.hu[:] += 1
    assert anatomy_of(scan, path) is not first
    (tmp_path / "total.json").write_text(json.dumps({NUMBERS["vertebrae_T7"]: "vertebrae_T8"}))
    assert [*anatomy_of(scan, path).names.values()] == ["vertebrae_T8"]


def test_totalsegmentators_own_file_agrees_with_our_table_of_its_numbers(shared):
    folder = shared / "bone" / "skeleton"
    names = read_labels(folder / "labels.nii.gz", tl.read(folder / "ct.nii.gz")).names
    assert "liver" in names.values()
    assert {label: name for label, name in names.items() if group_of(name)} == TOTAL_NAMES
