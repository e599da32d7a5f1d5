from dataclasses import replace

import pytest

import tomolens as tl
from tests.label_factory import save_mask, small_scan
from tomolens.core.geometry import Geometry
from tomolens.datasets.labelled import open_labelled
from tomolens.tasks import task_data_for
from tomolens.tasks.nodules.detector_data import NoduleData


@pytest.mark.parametrize(("find", "task"), [(tl.find_nodules, "nodules"), (tl.find_bone_lesions, "bones")])
def test_a_detector_without_a_threshold_is_refused(find, task):
    with pytest.raises(tl.TomolensError, match="has no threshold"):
        find(small_scan(), tl.Model("bare", task, abs))


def test_thin_slices_far_apart_do_not_train_a_detector_that_would_refuse_them(tmp_path):
    tl.write(small_scan(), tmp_path / "p1.nii")
    save_mask(tmp_path / "p1_mask.nii", (2, 10, 12))
    (series,) = open_labelled(tmp_path)
    assert task_data_for("nodules").usable([series], NoduleData()) == [series]
    sparse = replace(Geometry.axial(series.best.geometry.shape, (10, 1, 1)), thickness_mm=1.0)
    with pytest.raises(tl.TomolensError, match="no scan with slices of at most"):
        task_data_for("nodules").usable(
            [replace(series, full=replace(series.best, geometry=sparse))], NoduleData()
        )
