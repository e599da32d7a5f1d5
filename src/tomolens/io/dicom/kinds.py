"""What a DICOM file holds: CT slices or something else, in which units, and of whom."""

import re

from pydicom import uid as uids

from tomolens.core.scan import Facts
from tomolens.io.dicom.elements import Elements
from tomolens.io.dicom.header import Header
from tomolens.io.images.provenance import Provenance

_CT_CLASSES = (uids.CTImageStorage, uids.EnhancedCTImageStorage, uids.LegacyConvertedEnhancedCTImageStorage)
_SCREEN = "a screen capture, such as a dose screen"
HOUNSFIELD_UCUM = "[hnsf'U]"
# HU_MOD, the standard's term for modified HU, is not among them.
_SPELLINGS_OF_HU = re.compile(r"HU(?![ _]?MOD).*|HOUN.*|H\.U.*")
_SPECTRAL_MAPS = re.compile(r"MAT_(SPECIFIC|FRACTIONAL|MODIFIED|VALUE_BASED)|EFF_ATOMIC_NUM|ELECTRON_DENSITY")
_HEAD_PARTS = ("HEAD", "BRAIN", "SKULL", "SINUS", "ORBIT", "FACE", "JAW", "IAC", "EAR", "HEADNECK")
_ADULT_YEARS = 18
_PER_YEAR = {"D": 365.0, "W": 52.0, "M": 12.0, "Y": 1.0}


def why_not_ct(header: Header) -> str | None:
    """The reason to set a file aside; None if it is CT, or too bare to say otherwise."""
    elements, sop_class = header.elements, header.sop_class
    modality, image_type = elements.text("Modality").upper(), elements.text("ImageType").upper()
    if sop_class == uids.MediaStorageDirectoryStorage:
        return "a DICOMDIR index (the files that it lists are read directly)"
    if modality in ("SR", "KO", "DOC"):
        return f"a report ({modality})"
    if modality in ("SEG", "RTSTRUCT"):
        return f"a segmentation ({modality})"
    if modality.isalnum() and modality != "CT" and not (modality == "OT" and sop_class in _CT_CLASSES):
        return f"not CT (modality {modality[:16]})"
    if is_localizer(image_type):
        return "a localizer"
    if any(kind in image_type for kind in ("SCREEN SAVE", "DOSE_INFO", "CT_SOM5 PROT")):
        return _SCREEN
    placed = elements.raw("ImagePositionPatient") or "PerFrameFunctionalGroupsSequence" in elements
    if sop_class not in _CT_CLASSES:
        if sop_class.startswith(uids.SecondaryCaptureImageStorage):
            # Some converters store real slices under this class.
            if not (modality and placed):
                return _SCREEN
        elif uids.UID(sop_class).type == "SOP Class":
            return f"not a CT image ({uids.UID(sop_class).name})"
    if header.pixels and (elements.word("SamplesPerPixel") or 1) > 1:
        return "a colour picture, not HU"
    if header.pixels and "SECONDARY" in image_type and not placed and not elements.raw("PixelSpacing"):
        return _SCREEN
    return None


def is_localizer(image_type: str) -> bool:
    return any(kind in image_type for kind in ("LOCALIZER", "SCOUT", "TOPOGRAM"))


def other_units(elements: Elements, enhanced: bool) -> str | None:
    """The header's evidence that a slice's rescaled values are not HU; None if there is none."""
    kind = elements.text("RescaleType").upper()
    if _SPELLINGS_OF_HU.fullmatch(kind):
        return None
    # Common converters label true HU "US" (unspecified); only in Enhanced CT is that a statement.
    if kind and (kind != "US" or enhanced):
        return f"Rescale Type {kind[:16]}"
    units = [unit_of(mapping) for mapping in elements.readable_items("RealWorldValueMappingSequence")]
    if HOUNSFIELD_UCUM in units:
        return None
    if units and (kind or is_multi_energy(elements)):
        return f"a Real World Value Mapping to {units[0][:16] or 'other units'}"
    spectral = _SPECTRAL_MAPS.search(elements.text("FrameType") or elements.text("ImageType"))
    return f"Image Type {spectral[0]}" if spectral else None


def unit_of(mapping: Elements) -> str:
    """The UCUM code of a Real World Value Mapping's unit, or ""."""
    return "".join(
        code.text("CodeValue") for code in mapping.readable_items("MeasurementUnitsCodeSequence")[:1]
    )


def is_multi_energy(elements: Elements) -> bool:
    return elements.text("MultienergyCTAcquisition") == "YES"


def read_facts(elements: Elements) -> Facts:
    """What a slice's header says that bears on whether a model suits its scan."""
    facts = Facts()
    for equipment in elements.readable_items("ContributingEquipmentSequence"):
        if equipment.text("Manufacturer") == "Tomolens":
            stated = Provenance.from_line(equipment.text("ContributionDescription"))
            # 0.2.0 named its steps only at the end of the series description.
            facts = stated.facts if stated else Facts(_earlier_labels(elements.text("SeriesDescription")))
    is_head = elements.text("BodyPartExamined").upper() in _HEAD_PARTS
    return facts._replace(is_head=is_head, is_child=0 < _age_years(elements) < _ADULT_YEARS)


def _earlier_labels(description: str) -> str:
    return " ".join(re.findall(r"denoised|upscaled|thin slices|simulated dose|edited", description))


def _age_years(elements: Elements) -> float:
    """0 if unknown, which is also what anonymisers write."""
    if age := re.fullmatch(r"(\d{1,3})([DWMY])", elements.text("PatientAge").upper()):
        # A newborn's age is in days, weeks or months; "000Y" stands for one that was removed.
        return int(age[1]) / _PER_YEAR[age[2]]
    born, scanned = elements.text("PatientBirthDate"), elements.text("StudyDate")
    if re.fullmatch(r"\d{8} \d{8}", f"{born} {scanned}") and not born.endswith("0101"):  # another stand-in
        return max(int(scanned) - int(born), 0) / 10_000
    return 0.0
