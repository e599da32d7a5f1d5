"""The one way in which a user's folder tree is walked."""

import os
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Folder:
    """One folder of a tree, with its contents in order of name.

    Attributes:
        name: Its path from the root, with forward slashes. The root's is "".
        folders: Those within it. Take one out of this list, and the walk does not enter it.
        files: Everything else in it, broken links and special files included.
        error: Why it could not be listed, in which case both lists are empty.
    """

    path: Path
    name: str
    folders: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    error: OSError | None = None

    def name_of(self, child: Path) -> str:
        """The path from the root to something in this folder."""
        return f"{self.name}/{child.name}" if self.name else child.name


def walk(root: Path, follow_links: bool = True) -> Iterator[Folder]:
    """Each folder from `root` down, parents first, once however many links lead to it, at any depth.

    A link that leads back above `root` is not followed, since it would bring in all of root's neighbours.

    Args:
        follow_links: If false, a link to a folder is listed among the files.
    """
    seen: set[Hashable] = set()
    for above in root.resolve().parents:
        with suppress(OSError):
            seen.add(_identity(above))
    waiting = deque([(root, "")])
    while waiting:
        path, name = waiting.pop()
        try:
            if (identity := _identity(path)) in seen:
                continue
            seen.add(identity)
            with os.scandir(path) as listing:
                items = sorted(listing, key=lambda item: item.name)
        except OSError as error:
            yield Folder(path, name, error=error)
            continue
        folder = Folder(path, name)
        for item in items:
            (folder.folders if _is_folder(item, follow_links) else folder.files).append(path / item.name)
        yield folder
        links = {item.name for item in items if item.is_symlink()}
        inner = [(child, folder.name_of(child)) for child in folder.folders]
        waiting.extend(reversed([one for one in inner if one[0].name not in links]))
        # Links come last, so that a folder goes by its own name wherever it has one in this tree.
        waiting.extendleft(one for one in inner if one[0].name in links)


def _identity(folder: Path) -> Hashable:
    status = folder.stat()
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else folder.resolve()


def _is_folder(item: os.DirEntry[str], follow_links: bool) -> bool:
    try:
        return item.is_dir(follow_symlinks=follow_links)
    except OSError:  # a link that leads to itself
        return False
