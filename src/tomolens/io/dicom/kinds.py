"""Which DICOM files are CT slices, and what the others are."""

from pydicom import uid as uids

from tomolens.io.dicom.header import Header

_CT_CLASSES = (uids.CTImageStorage, uids.EnhancedCTImageStorage, uids.LegacyConvertedEnhancedCTImageStorage)
_SCREEN = "a screen capture, such as a dose screen"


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
