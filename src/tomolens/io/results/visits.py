"""What a result keeps of a follow-up: the earlier visit's findings, and the alignment of the two scans."""

from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from pydantic import TypeAdapter, ValidationError

from tomolens.core.change import Alignment, Missing
from tomolens.core.concepts import LesionKind
from tomolens.core.errors import TomolensError
from tomolens.core.findings import FollowUp
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io.results.snapshot import Snapshot

PRIOR_FOLDER, ALIGNMENT_FILE = "prior", "alignment.npz"
FORMAT_VERSION = 1


def write_alignment(alignment: Alignment, folder: Path) -> None:
    """Into a result's folder. The earlier findings go in its `PRIOR_FOLDER`, as any result's tables do."""
    np.savez_compressed(
        folder / ALIGNMENT_FILE,
        format_version=FORMAT_VERSION,
        affine=alignment.grid.affine,
        shifts_mm=alignment.shifts_mm,
    )


def read_follow_up(folder: Path, prior: Scan, kind: LesionKind) -> FollowUp | None:
    """The follow-up in a result's folder; None if the result had no prior scan.

    Raises:
        TomolensError: `prior` is not the scan that it was compared with, or its files are damaged.
    """
    if not (folder / PRIOR_FOLDER).is_dir():
        return None
    earlier, later = Snapshot.read(folder / PRIOR_FOLDER).detection(prior, kind), Snapshot.read(folder)
    try:
        with np.load(folder / ALIGNMENT_FILE) as stored:
            if stored["format_version"] > FORMAT_VERSION:
                raise TomolensError(
                    f"{folder / ALIGNMENT_FILE} is from a newer Tomolens. Upgrade to read it."
                )
            shifts_mm = stored["shifts_mm"]
            alignment = Alignment(Geometry.from_affine(shifts_mm.shape[1:], stored["affine"]), shifts_mm)
        missing = TypeAdapter(tuple[Missing, ...]).validate_python([*later.gone, *later.not_covered])
    except (OSError, EOFError, ValueError, LookupError, BadZipFile, ZlibError, ValidationError) as error:
        raise TomolensError(f"The follow-up in {folder} is damaged. Run it again with `prior`.") from error
    return FollowUp(earlier, later.days, alignment, missing)
