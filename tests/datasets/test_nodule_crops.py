import numpy as np
import pytest

import tomolens as tl
from tests.label_factory import blocks, save_luna16_scan, save_table, small_scan
from tomolens.datasets.splits import split_cohort
from tomolens.tasks import task_data_for
from tomolens.tasks.nodules.crops import open_crops

MASK = blocks((2, 10, 12))


def save_crops(folder, mask=MASK, row=("n", "test", "LIDC-IDRI-0901", 0.7, 2)):
    save_table(folder / "crops.csv", "name,split,patient_id,pixel_mm,slice_mm", row)
    np.savez(folder / "crops-test.npz", **{"n/hu": small_scan().hu, "n/mask": mask})
    return folder


@pytest.mark.parametrize(("stated", "has_line"), [(1.0, False), (1 / 1.4, True)])
def test_masks_much_larger_than_their_stated_diameters_lose_the_drawn_line(tmp_path, stated, has_line):
    mask = np.zeros(MASK.shape, bool)
    mask[2, 5:11, 5:11] = True
    save_crops(tmp_path, mask)
    row = ("n", "test", "p1", 1, 1, np.cbrt(6 / np.pi * 36 * stated))
    save_table(tmp_path / "crops.csv", "name,split,patient_id,pixel_mm,slice_mm,diameter_mm", row)
    assert open_crops(tmp_path)[0].outline.sum() == (16 if has_line else 36)


def test_a_luna16_scan_stays_on_the_side_of_its_patients_crops(tmp_path):
    uids = [save_luna16_scan(tmp_path / "luna16", number, small_scan(number)) for number in (1, 2)]
    crops = save_crops(tmp_path / "crops")
    save_table(crops / "candidates.csv", "patient_id,seriesuid", ("LIDC-IDRI-0901", uids[0]))
    split = split_cohort(task_data_for("nodules").open([tmp_path / "luna16", crops]))
    assert [one.patient for one in split.test] == ["LIDC-IDRI-0901"] * 2
    assert [one.uid for one in split.train] == uids[1:]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mask": 0 * MASK}, "empty mask"),
        ({"mask": MASK[:4]}, "shaped as its hu"),
        ({"row": ("n", "test", "", 0.7, 2)}, "line 2: patient_id is empty"),
        ({"row": ("n", "test", "p1", 0, 2)}, "line 2: pixel_mm is '0'"),
        ({"row": ("n", "train", "p1", 0.7, 2)}, "crops-train.npz is missing"),
        ({"row": ("m", "test", "p1", 0.7, 2)}, "lacks its hu or mask"),
    ],
)
def test_a_bad_crop_is_refused(tmp_path, change, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        open_crops(save_crops(tmp_path, **change))[0].mask.sum()
