"""File names that mean something to both the reader and the writer."""

import os
import uuid
from pathlib import Path, PurePath

from tomolens.core.errors import TomolensError

IMAGE_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
IMAGE_FILE, MASK_FILE, NOT_ASSESSED_FILE = "image.nii.gz", "mask.nii.gz", "not-assessed.nii.gz"
DICOM_FOLDER, SEG_FILE = "dicom", "seg.dcm"
MANIFEST = ".tomolens.json"
UNFINISHED = ".tomolens-unfinished-"
# What this process is still writing, and so may read back.
IN_PROGRESS = f"{UNFINISHED}{uuid.uuid4().hex[:8]}-"
# In the header of each image file that we write, so that --overwrite can tell it from a user's.
SIGNATURE = "Written by Tomolens"


def input_root(path: str | os.PathLike[str]) -> Path:
    """What is read for an INPUT: a DICOMDIR stands for its folder."""
    root = expand_path(path)
    return root.parent if root.name.upper() == "DICOMDIR" and root.is_file() else root


def image_suffix(path: PurePath | str) -> str | None:
    """The image format's suffix that `path` ends in, in lower case, or None."""
    name = str(path).lower()
    return next((suffix for suffix in IMAGE_SUFFIXES if name.endswith(suffix)), None)


def expand_path(path: str | os.PathLike[str]) -> Path:
    """With a leading ~ as the home folder."""
    if not isinstance(path, str | os.PathLike):
        raise TomolensError(
            f"This needs a path or a name, not {type(path).__name__}. Save scans with tl.write, and give "
            "their folder."
        )
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on a name such as "~old")
