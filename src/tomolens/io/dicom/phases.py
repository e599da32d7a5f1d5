"""What may tell apart the slices that lie at one position, and how their volumes are then named."""

from collections.abc import Sequence
from typing import NamedTuple

from tomolens.io.dicom.elements import Elements
from tomolens.io.entries import Entry


class Phase(NamedTuple):
    """A slice's tags, in the order in which they are tried. The texts complete `_NAMES`."""

    image_type: str
    kernel: str
    time_point: str
    cycle: str
    energy: str
    acquisition: float
    stack: str
    folder: str


_NAMES = {
    "cycle": "phase {}",
    "energy": "{}",
    "time_point": "time point {}",
    "kernel": "kernel {}",
    "image_type": "{}",
}


def read_phase(elements: Elements, entry: Entry) -> Phase:
    time_point = elements.text("TemporalPositionIdentifier")
    image_type, stack, acquisition = elements.text("ImageType"), "", elements.number("AcquisitionNumber")
    if "PerFrameFunctionalGroupsSequence" in elements:
        time_point = str(elements.word("TemporalPositionIndex") or time_point)
        image_type, stack = elements.text("FrameType") or image_type, elements.text("StackID") + entry.name
        acquisition = elements.word("FrameAcquisitionNumber") or acquisition
    percents = map(elements.real, ("NominalPercentageOfCardiacPhase", "NominalPercentageOfRespiratoryPhase"))
    cycle = " and ".join(f"{percent:g}%" for percent in percents if percent is not None)
    kernel = elements.text("ConvolutionKernel")
    return Phase(
        image_type, kernel, time_point, cycle, _energy(elements), acquisition or 0.0, stack, entry.folder
    )


def _energy(elements: Elements) -> str:
    for characteristics in elements.readable_items("MultienergyCTCharacteristicsSequence"):
        if kev := characteristics.real("MonoenergeticEnergyEquivalent"):
            return f"{kev:g} keV"
    return f"{kv:g} kV" if (kv := elements.number("KVP")) else ""


def name_phases(volumes: Sequence[Sequence[Phase]]) -> list[str]:
    """For the volumes of one series, given by their slices' phases, a few words that tell them apart."""
    firsts = [volume[0] for volume in volumes]
    differing = [field for field in _NAMES if len({getattr(phase, field) for phase in firsts}) > 1]
    names = [
        ", ".join(_NAMES[field].format(getattr(phase, field)) for field in differing if getattr(phase, field))
        for phase in firsts
    ]
    if len(set(names)) == len(names) and all(names):
        return names
    spans = [_acquisitions(volume) for volume in volumes]
    if len(set(spans)) < len(spans):
        spans = [f"volume {number} of {len(spans)}" for number in range(1, len(spans) + 1)]
    return [", ".join(filter(None, pair)) for pair in zip(names, spans, strict=True)]


def _acquisitions(volume: Sequence[Phase]) -> str:
    first, last = (f"{pick(phase.acquisition for phase in volume):g}" for pick in (min, max))
    return f"acquisition {first}" if first == last else f"acquisitions {first} to {last}"
