"""`quality --phantom` on a real Catphan 604, beside pylinac, and the time that the command takes.

pylinac pins its libraries tightly, so it runs in an environment of its own: `pip install pylinac` there.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

# pylinac finds the phantom, and places every region, by itself.
ORACLE = """
import json, sys
import pylinac
phantom = pylinac.CatPhan604(sys.argv[1])
phantom.analyze()
inserts, uniform = phantom.ctp404.rois, phantom.ctp486
print(json.dumps({
    "version": pylinac.__version__,
    "inserts": {name: [roi.center.y, roi.center.x, roi.pixel_value] for name, roi in inserts.items()},
    "noise": {name: [roi.pixel_value, roi.std] for name, roi in uniform.rois.items()},
    "slice": int(uniform.slice_num) + 1,
}, default=float))
"""


def run(*command):
    start = time.monotonic()
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout
    return json.loads(output), time.monotonic() - start


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("scan", type=Path, help="The folder of DICOM files.")
    arguments.add_argument(
        "--pylinac-python", type=Path, help="A Python that has pylinac. Without it, only time."
    )
    options = arguments.parse_args()
    command = (sys.executable, "-m", "tomolens", "quality", "--phantom", options.scan, "--json")
    with TemporaryDirectory() as work:
        result, seconds = run(*command, "--model", "denoise", "--out", Path(work) / "out")
    print(f"With the denoiser and the report, the command took {seconds:.1f} s.\n")
    if options.pylinac_python:
        compare(result["scans"][0], run(options.pylinac_python, "-c", ORACLE, options.scan)[0])


def compare(ours, theirs):
    print(f"| HU | Tomolens | pylinac {theirs['version']} | Difference |\n|---|---|---|---|")
    found = list(zip(ours["regions"]["inserts"], ours["inserts"], strict=True))
    for name, (row, column, hu) in theirs["inserts"].items():
        _, insert = min(found, key=lambda one: abs(one[0]["row"] - row) + abs(one[0]["column"] - column))
        print_row(name, insert["mean_hu"], hu)
    # Our squares lie around the axis, as pylinac's four outer regions do.
    outer = [values for name, values in theirs["noise"].items() if name != "Center"]
    mean_hu, noise_hu = (sum(column) / len(outer) for column in zip(*outer, strict=True))
    print_row("Uniform section", ours["background_hu"], mean_hu)
    print_row("Noise", ours["noise_hu"], noise_hu)
    section = ours["regions"]["noise"]
    print(
        f"\nNoise: slices {section['first_slice']} to {section['last_slice']}; pylinac's, {theirs['slice']}."
    )


def print_row(name, ours, theirs):
    print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours - theirs:+.1f} |")


if __name__ == "__main__":
    main()
