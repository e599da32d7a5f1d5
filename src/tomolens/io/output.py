"""Output that appears whole or not at all, and never at the cost of a user's file."""

import gzip
import logging
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tomolens.core.errors import TomolensError
from tomolens.io.entries import READ_ERRORS
from tomolens.io.manifest import Manifest
from tomolens.io.names import (
    IN_PROGRESS,
    MANIFEST,
    SIGNATURE,
    UNFINISHED,
    expand_path,
    image_suffix,
    input_root,
)

_log = logging.getLogger(__name__)
_DETACHED = {".nhdr": ".nrrd", ".mhd": ".mha"}
_OTHER_FILES = (
    ".dcm",
    ".ima",
    ".zip",
    ".gz",
    ".png",
    ".jpg",
    ".tif",
    ".tiff",
    ".npy",
    ".npz",
    ".hdr",
    ".raw",
)


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Create or replace a file, so that a reader sees all of the old or all of the new."""
    target = expand_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = _unfinished_in(target.parent)
    try:
        temporary.write_bytes(data)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def staged_output(
    out: str | os.PathLike[str], overwrite: bool = False, inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """A temporary path to fill, which becomes `out` if the block succeeds.

    It is an empty folder or, if `out` has an image suffix, the name of a file yet to be written.

    Args:
        overwrite: Replace what Tomolens wrote to `out` before. Other files stay.
        inputs: Files and folders that `out` may not be, hold or lie in.
    """
    shown = expand_path(out)
    target = shown.resolve()
    is_file = image_suffix(shown) is not None
    require_apart(shown, inputs)
    (_check_file if is_file else _check_folder)(shown, target, overwrite)
    # On OUT's own file system, so that moving is renaming; an existing OUT may be a mount point.
    home = target if target.is_dir() else next(parent for parent in target.parents if parent.exists())
    work = _unfinished_in(home)
    try:
        work.mkdir()
    except OSError as error:
        raise TomolensError(f"Cannot write {shown}: {error.strerror} ({home}).") from error
    try:
        staged = work / (shown.name if is_file else "new")
        if not is_file:
            staged.mkdir()
        yield staged
        target.parent.mkdir(parents=True, exist_ok=True)
        # Checked again, since another run may have finished meanwhile.
        if is_file:
            _check_file(shown, target, overwrite)
            staged.replace(target)
        else:
            _check_folder(shown, target, overwrite)
            _publish(staged, target, work / "old")
        if shown.suffix.lower() in _OTHER_FILES and not is_file:
            _log.warning(
                "Note: %s is a folder. For one file, end OUT in .nii.gz, .nii, .nrrd or .mha.", shown
            )
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _unfinished_in(folder: Path) -> Path:
    return folder / f"{IN_PROGRESS}{uuid.uuid4().hex[:8]}"


def _lies_in(path: Path, other: Path) -> bool:
    """By identity, not by name, for links and for file systems that ignore case."""
    return other.exists() and any(step.exists() and step.samefile(other) for step in (path, *path.parents))


def require_apart(shown: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an output that is, holds or lies in an input."""
    target = shown.resolve()
    for given in inputs:
        source = input_root(given).resolve()
        if _lies_in(source, target):
            raise TomolensError(f"{shown} is or holds the input, which is never changed. Choose another OUT.")
        if _lies_in(target, source):
            raise TomolensError(
                f"{shown} lies inside the input {given}, which is never changed. Choose an OUT outside it."
            )


def _check_file(shown: Path, target: Path, overwrite: bool) -> None:
    if whole := _DETACHED.get(image_suffix(shown) or ""):
        raise TomolensError(f"{shown.suffix} keeps its data in a second file. Write {whole}, which is one.")
    if target.is_dir():
        raise TomolensError(f"{shown} is named as an image file, but is a folder.")
    if target.exists() and not overwrite:
        raise TomolensError(f"{shown} exists. Choose another OUT, or pass --overwrite.")
    if target.exists() and not _is_signed(target):
        raise TomolensError(f"{shown} was not written by Tomolens, so --overwrite does not replace it.")


def _is_signed(path: Path) -> bool:
    with suppress(*READ_ERRORS), (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        return SIGNATURE.encode() in file.read(1024)
    return False


def _check_folder(shown: Path, target: Path, overwrite: bool) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise TomolensError(f"{shown} is a file, but OUT must be a folder or end in an image suffix.")
    if not overwrite and any(
        not item.name.startswith((UNFINISHED, ".DS_Store")) for item in target.iterdir()
    ):
        raise TomolensError(f"{shown} exists and is not empty. Choose another OUT, or pass --overwrite.")
    Manifest.read(target)


def _save(manifest: Manifest) -> None:
    write_atomically(manifest.folder / MANIFEST, manifest.as_json())


def _files_under(path: Path, root: Path) -> set[str]:
    """Links are listed, not followed."""
    if path.is_symlink() or not path.is_dir():
        return {path.relative_to(root).as_posix()}
    return {name for item in path.iterdir() for name in _files_under(item, root)}


def _publish(staged: Path, target: Path, trash: Path) -> None:
    new = _files_under(staged, staged) - {MANIFEST}
    if not target.exists():
        _save(Manifest.of(staged, new))
        staged.rename(target)
        return
    present = _files_under(target, target)
    before = Manifest.read(target)
    ours = {name for name in present & before.files if not before.is_edited(name)}
    theirs = present - ours
    needed = new | {parent.as_posix() for name in new for parent in Path(name).parents}
    in_the_way = (theirs & needed) | {name for name in new if any(t.startswith(f"{name}/") for t in theirs)}
    if in_the_way:
        raise TomolensError(
            f"{target / min(in_the_way)} was not written by Tomolens, or has been changed since, "
            "so --overwrite does not replace it."
        )
    # Listing both sets first lets a later run clear up after a kill between these steps.
    _save(Manifest(target, ours | new))
    trash.mkdir()
    _retire(target, target, ours, trash)
    (staged / MANIFEST).unlink(missing_ok=True)
    _move_into(staged, target)
    _save(Manifest.of(target, new))


def _retire(folder: Path, root: Path, ours: set[str], trash: Path) -> None:
    """Whole folders go in one step where they can, so that half a series is never left."""
    for item in list(folder.iterdir()):
        files = _files_under(item, root)
        if files and files <= ours:
            item.rename(trash / uuid.uuid4().hex)
        elif files & ours:
            _retire(item, root, ours, trash)


def _move_into(source: Path, target: Path) -> None:
    for item in list(source.iterdir()):
        place = target / item.name
        if place.is_dir() and not any(place.iterdir()):
            place.rmdir()
        if place.is_dir():
            _move_into(item, place)
        else:
            item.rename(place)
