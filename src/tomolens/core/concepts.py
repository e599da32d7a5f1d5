"""How a task's results are named, coded and shown. It imports nothing, so the command line starts at once."""

from typing import NamedTuple


class Window(NamedTuple):
    """A display window."""

    name: str
    level_hu: int
    width_hu: int


SOFT_TISSUE = Window("Soft tissue", 40, 400)
LUNG = Window("Lung", -600, 1500)
BONE = Window("Bone", 400, 1800)


class Concept(NamedTuple):
    """A coded term, in the order of DICOM's code sequences."""

    value: str
    scheme: str
    meaning: str


class LesionKind(NamedTuple):
    """What a detector looks for: all that the writers and the pages need to know about it.

    Attributes:
        name: One lesion, such as "nodule".
        title: The heading of a report, such as "Lung nodules".
        code: What SEG and SR call the lesion.
        site: The organ that it lies in.
        types: Those that a finding may have, such as "solid".
        limits: Plain sentences on what its detector misses.
    """

    name: str
    title: str
    window: Window
    code: Concept
    site: Concept
    types: tuple[str, ...]
    limits: tuple[str, ...]
