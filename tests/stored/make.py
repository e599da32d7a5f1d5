"""Makes VERSION.tar.xz: what a release stores for a generated phantom. Run it in that release's checkout:

PYTHONPATH=src:. python path/to/make.py
"""

import os
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.dicom_factory import body_hu, ct_slices, write_series
from tests.node.peers import free_port, send, serving
from tomolens.version import __version__

UPSCALE = ("--model", "bicubic")
# A whole second, which an archive keeps exactly.
INPUT_TIME = 1_700_000_000


def run(*words):
    subprocess.run([sys.executable, "-m", "tomolens", *map(str, words)], check=True)


def fill(folder):
    spotted = body_hu((8, 24, 32))
    spotted[1:3, 8:10, 18:21], spotted[4:7, 11:16, 9:13] = 900, 600
    for name, hu in (("0001", spotted), ("0002", body_hu((2, 24, 32)))):
        for file in write_series(folder / "in" / name, hu).iterdir():
            os.utime(file, (INPUT_TIME, INPUT_TIME))
    for out in ("folder", "x.nii.gz", "x.nrrd", "x.nii"):
        run("convert", folder / "in" / "0002", folder / out)
    run("batch", "upscale", folder / "in", folder / "upscaled", *UPSCALE, "--no-report")
    port, options = free_port(), ("--task", "upscale", *UPSCALE, "--quiet-seconds", "600")
    with serving(folder / "spool", port, free_port(), *options):
        assert send(port, ct_slices(body_hu((2, 24, 32)))) == [0, 0]
    if __version__ == "0.2.0":
        from tomolens.batch.running import run_batch

        from tests.batch.odd_jobs import Detect

        run_batch(Detect(), folder / "in", folder / "detected", workers=1, report=False)


def without_owner(member):
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        fill(Path(temporary))
        with tarfile.open(Path(__file__).with_name(f"{__version__}.tar.xz"), "w:xz") as archive:
            archive.add(temporary, ".", filter=without_owner)
