"""Output that appears whole or not at all, and never at the cost of a user's file."""

import hashlib
import logging
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from tomolens.core.errors import TomolensError
from tomolens.io.folders import walk
from tomolens.io.lock import folder_lock, retry_while_open
from tomolens.io.manifest import Manifest
from tomolens.io.names import IN_PROGRESS, MANIFEST, UNFINISHED, expand_path, image_suffix, input_root
from tomolens.io.seal import is_as_written, seal

_log = logging.getLogger(__name__)
_DETACHED = {".nhdr": ".nrrd", ".mhd": ".mha"}
_OTHER_FILES = (
    *(".dcm", ".ima", ".zip", ".gz", ".hdr", ".raw"),
    *(".png", ".jpg", ".tif", ".tiff", ".npy", ".npz"),
)
# How long another run may take to move its finished files into the same place.
_PUBLISH_SECONDS = 60


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Create or replace a file, so that a reader sees all of the old or all of the new."""
    target = expand_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = _unfinished_in(target.parent)
    try:
        temporary.write_bytes(data)
        replace_file(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def replace_file(new: Path, target: Path) -> None:
    """Rename `new` over `target`, in one step."""
    try:
        retry_while_open(lambda: new.replace(target))
    except PermissionError as error:
        raise PermissionError(
            f"Cannot replace {target}: another program has it open, or you may not write it."
        ) from error


@contextmanager
def staged_output(
    out: str | os.PathLike[str], overwrite: bool = False, inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """A temporary path to fill, which becomes `out` if the block succeeds.

    It is an empty folder or, if `out` has an image suffix, the name of a file yet to be written. Of two
    runs into one `out`, the one that finishes later finds the other's whole result there.

    Args:
        overwrite: Replace what Tomolens wrote to `out` before, unless it was changed. Other files stay.
        inputs: Files and folders that `out` may not be, hold or lie in.
    """
    shown = expand_path(out)
    target = shown.resolve()
    is_file = image_suffix(shown) is not None
    require_apart(shown, inputs)
    (_check_file if is_file else _check_folder)(shown, target, overwrite)
    # On the target's own file system, so that moving is renaming; a folder may be a mount point.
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
        (_publish_file if is_file else _publish_folder)(staged, shown, target, overwrite)
        if shown.suffix.lower() in _OTHER_FILES and not is_file:
            _log.warning(
                "Note: %s is a folder. For one file, end its name in .nii.gz, .nii, .nrrd or .mha.", shown
            )
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _unfinished_in(folder: Path) -> Path:
    return folder / f"{IN_PROGRESS}{uuid.uuid4().hex[:8]}"


def require_apart(out: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an output that is, holds or lies in an input, or anything that an input links to."""
    target = Path(os.path.realpath(out))
    for given in inputs:
        for source in _places_read(input_root(given)):
            if _lies_in(source, target):
                raise TomolensError(
                    f"{out} is or holds the input, or a file that the input links to. "
                    "An input is never changed, so choose another `out`."
                )
            if _lies_in(target, source):
                raise TomolensError(
                    f"{out} lies inside the input {given}, which is never changed. Choose another `out`."
                )


def _places_read(root: Path) -> Iterator[Path]:
    """Where an input really lies, and where each link in it leads."""
    real = Path(os.path.realpath(root))
    yield real
    for folder in walk(root) if os.path.isdir(root) else ():  # noqa: PTH112 (pathlib's may raise)
        for link in filter(os.path.islink, (*folder.folders, *folder.files)):
            # A link to a folder above the input is never followed.
            if (place := Path(os.path.realpath(link))) not in real.parents:
                yield place


def _lies_in(path: Path, other: Path) -> bool:
    """By identity as well as by name, for mounts and for file systems that ignore case."""
    if path.is_relative_to(other):
        return True
    with suppress(OSError):
        # Some network drives give every file the number 0.
        if other.stat().st_ino:
            return any(step.exists() and step.samefile(other) for step in (path, *path.parents))
    return False


def _check_file(shown: Path, target: Path, overwrite: bool) -> None:
    if whole := _DETACHED.get(image_suffix(shown) or ""):
        raise TomolensError(f"{shown.suffix} keeps its data in a second file. Write {whole}, which is one.")
    if target.is_dir():
        raise TomolensError(f"{shown} is named as an image file, but is a folder.")
    if target.exists() and not overwrite:
        raise TomolensError(f"{shown} exists. Choose another `out`, or pass `overwrite`.")
    if target.exists() and target.stat().st_size and not is_as_written(target):
        raise not_ours(shown)


def _check_folder(shown: Path, target: Path, overwrite: bool) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise TomolensError(f"{shown} is a file, but `out` must be a folder or end in an image suffix.")
    if not overwrite and any(
        not item.name.startswith((UNFINISHED, ".DS_Store")) for item in target.iterdir()
    ):
        raise TomolensError(f"{shown} exists and is not empty. Choose another `out`, or pass `overwrite`.")
    Manifest.read(target)


def not_ours(path: Path) -> TomolensError:
    """The refusal to replace a file that may hold someone's work."""
    return TomolensError(
        f"{path} was not written by Tomolens, or has been changed since, so it is never replaced. "
        "Move it, or write to another place."
    )


def _publish_file(staged: Path, shown: Path, target: Path, overwrite: bool) -> None:
    seal(staged)
    name = hashlib.sha256(os.fsencode(target.name.lower())).hexdigest()[:8]
    with folder_lock(target.parent, name, _PUBLISH_SECONDS):
        _check_file(shown, target, overwrite)
        replace_file(staged, target)


def _publish_folder(staged: Path, shown: Path, target: Path, overwrite: bool) -> None:
    manifest = Manifest.of(staged, _files_under(staged, staged) - {MANIFEST})
    (staged / MANIFEST).write_bytes(manifest.as_json())
    if not target.exists():
        # This fails if another run has just made the folder.
        with suppress(OSError):
            staged.rename(target)
            return
    with folder_lock(target, "publish", _PUBLISH_SECONDS):
        _check_folder(shown, target, overwrite)
        ours = _replaceable(target, manifest.files)
        trash = staged.with_name("old")
        trash.mkdir()
        # In this order, whatever a kill leaves in the folder is listed in the manifest that it leaves.
        _retire(target, target, ours, trash)
        replace_file(staged / MANIFEST, target / MANIFEST)
        _move_into(staged, target)


def _files_under(path: Path, root: Path) -> set[str]:
    """Links are listed, not followed. Another run's unfinished files are left out."""
    if path.is_symlink() or not path.is_dir():
        return {path.relative_to(root).as_posix()}
    files = []
    for folder in walk(path, follow_links=False):
        folder.folders[:] = [inner for inner in folder.folders if not inner.name.startswith(UNFINISHED)]
        # A folder that cannot be listed counts as a file that is not ours.
        files += [folder.path] if folder.error else folder.files
    return {file.relative_to(root).as_posix() for file in files}


def _replaceable(target: Path, new: set[str]) -> set[str]:
    """Our own unchanged files in `target`. Refuses if any other lies where a new one must go."""
    present, before = _files_under(target, target), Manifest.read(target)
    ours = {name for name in present & before.files if not before.is_edited(name)}
    theirs = present - ours
    needed = new | {parent.as_posix() for name in new for parent in Path(name).parents}
    in_the_way = (theirs & needed) | {name for name in new if any(t.startswith(f"{name}/") for t in theirs)}
    if in_the_way:
        raise not_ours(target / min(in_the_way))
    return ours


def _retire(folder: Path, root: Path, ours: set[str], trash: Path) -> None:
    """Whole folders go in one step where they can, so that half a series is never left."""
    for item in [item for item in folder.iterdir() if not item.name.startswith(UNFINISHED)]:
        files = _files_under(item, root)
        if files and files <= ours:
            retry_while_open(partial(item.rename, trash / uuid.uuid4().hex))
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
