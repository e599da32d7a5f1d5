import subprocess
import sys

import pytest

import tomolens as tl
from tests.cohorts import full_dose

TAKING_SCANS = ["denoise", "upscale", "simulate_dose", "find_nodules", "find_bone_lesions"]


@pytest.mark.parametrize("name", TAKING_SCANS)
def test_an_array_or_a_path_in_place_of_a_scan_is_told_the_way(name):
    for given, way in ((full_dose().hu, "Scan.from_array"), ("study/", "tl.read")):
        with pytest.raises(tl.TomolensError, match=way):
            getattr(tl, name)(given)


def test_scans_in_place_of_a_folder_are_told_the_way():
    with pytest.raises(tl.TomolensError, match=r"tl\.write"):
        tl.evaluate("denoise", data=[full_dose()])


def test_running_a_model_leaves_the_callers_arithmetic_alone():
    code = (
        "import sys, numpy as np, tomolens as tl\n"
        "tl.load_model('denoise').function(np.zeros((1, 64, 64)))\n"
        "assert sys.float_info.min / 2 > 0"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
