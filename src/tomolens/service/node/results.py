"""From a folder of received images to the files to forward. This runs in the worker process."""

import io
import shutil
from pathlib import Path

import pydicom
from pydicom import uid as uids

from tomolens.core.errors import TomolensError
from tomolens.io.dicom.elements import Elements
from tomolens.io.dicom.encoding import uid_from_name
from tomolens.io.dicom.header import read_header
from tomolens.io.entries import SkipKind
from tomolens.io.survey import survey
from tomolens.service.storage import sync_folder, write_synced
from tomolens.tasks.base import Job


def make_result(job: Job, images: Path, out: Path, seed: str, revision: int) -> list[str]:
    """Make the folder `out`, with each DICOM file that the job writes for each scan. Returns the notes.

    Args:
        seed: Decides the UIDs, so that the same work done twice is one object in the archive.
        revision: Goes into the series description, if above 1.
    """
    found = survey(images)
    # A copy or a lone odd image is no loss. Without any other, a result would only look whole.
    lost = [file for file in found.skipped if file.kind not in (SkipKind.OTHER, SkipKind.SPARE)]
    if lost or not found.scans:
        reasons = dict.fromkeys(file.reason for file in lost or found.skipped)
        raise TomolensError(
            f"{len(lost or found.skipped)} of its files cannot be used: {'; '.join(reasons)}."
        )
    notes: list[str] = []
    written = out / "written"
    shutil.rmtree(out, ignore_errors=True)
    for one in found.scans:
        folder = written / str(one.number)
        folder.mkdir(parents=True)
        notes += job.write(one.open(), folder, report=False).notes
    files, renamed = _lasting_uids(written, seed, job.slicewise)
    for number, path in enumerate(files, 1):
        write_synced(out / f"{number:06}.dcm", _relabel(path, renamed, revision))
        path.unlink()
    shutil.rmtree(written)
    sync_folder(out)
    return list(dict.fromkeys(notes))


def _lasting_uids(folder: Path, seed: str, slicewise: bool) -> tuple[list[Path], dict[str, str]]:
    """The DICOM files, and a UID to take the place of each one's random series and instance UIDs."""
    files: list[Path] = []
    series: dict[str, str] = {}
    instances: dict[str, str] = {}
    for path in sorted(folder.rglob("*.dcm")):
        with path.open("rb") as file:
            header = read_header(file)
        assert header
        # Many archives refuse these, and unreviewed contours do not belong in a planning system.
        if header.sop_class == uids.RTStructureSetStorage:
            continue
        files.append(path)
        # A slicewise result mirrors its source, image for image, so that late slices join the same series.
        name = _source_of(header.elements) if slicewise else path.relative_to(folder).as_posix()
        instances[header.elements.text("SOPInstanceUID")] = uid_from_name(f"{seed}/instance/{name}")
        series.setdefault(
            header.elements.text("SeriesInstanceUID"),
            uid_from_name(f"{seed}/series/{'' if slicewise else name}"),
        )
    if len(set(instances.values())) < len(files):
        raise TomolensError("Several of its images have the same SOP Instance UID.")
    return files, series | instances


def _source_of(image: Elements) -> str:
    return " ".join(
        f"{source.text('ReferencedSOPInstanceUID')}#{source.text('ReferencedFrameNumber')}"
        for source in image.items("SourceImageSequence")
    )


def _relabel(path: Path, renamed: dict[str, str], revision: int) -> bytes:
    dataset = pydicom.dcmread(path)
    # A segmentation or report may refer to the job's other files; an image refers only to its sources.
    own = [dataset["SOPInstanceUID"], dataset["SeriesInstanceUID"]]
    for element in own if dataset.SOPClassUID == uids.CTImageStorage else dataset.iterall():
        if element.VR == "UI" and element.VM == 1 and element.value in renamed:
            element.value = renamed[element.value]
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    if revision > 1:
        # The end is kept, because it says what was done.
        dataset.SeriesDescription = f"Revision {revision}: {dataset.get('SeriesDescription', '')[-50:]}"
    data = io.BytesIO()
    dataset.save_as(data)
    return data.getvalue()
