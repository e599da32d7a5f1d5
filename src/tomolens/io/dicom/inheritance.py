"""What a derived classic image takes over from its source's header."""

import struct

import numpy as np

from tomolens.io.dicom.elements import Elements, tag_of
from tomolens.io.dicom.encoding import Value, element, encode_values, item, public_copy
from tomolens.io.dicom.frames import Frame
from tomolens.io.dicom.header import functional_groups
from tomolens.io.dicom.kinds import HOUNSFIELD_UCUM, unit_of
from tomolens.io.dicom.stored_values import HIGHEST_STORED, LOWEST_STORED, Stored


def tags_of(keywords: str) -> frozenset[int]:
    return frozenset(map(tag_of, keywords.split()))


# These describe the source's pixels, its file, or its place among other files.
_STALE = tags_of("""
    IconImageSequence SmallestImagePixelValue LargestImagePixelValue SmallestPixelValueInSeries
    LargestPixelValueInSeries SmallestImagePixelValueInPlane LargestImagePixelValueInPlane PixelPaddingValue
    PixelPaddingRangeLimit ModalityLUTSequence VOILUTSequence RealWorldValueMappingSequence PixelAspectRatio
    PlanarConfiguration NumberOfFrames ExtendedOffsetTable ExtendedOffsetTableLengths PixelDataProviderURL
    SourceImageSequence DerivationCodeSequence InstanceCreatorUID InstanceCoercionDateTime LengthToEnd
    MACParametersSequence OriginalAttributesSequence EncryptedAttributesSequence StorageMediaFileSetUID
    PrivateDataElementCharacteristicsSequence RelatedGeneralSOPClassUID OriginalSpecializedSOPClassUID
    RedPaletteColorLookupTableDescriptor GreenPaletteColorLookupTableDescriptor
    BluePaletteColorLookupTableDescriptor RedPaletteColorLookupTableData GreenPaletteColorLookupTableData
    BluePaletteColorLookupTableData
""")
_ONLY_MULTI_FRAME = tags_of("""
    SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence DimensionOrganizationSequence
    DimensionIndexSequence DimensionOrganizationType DimensionIndexValues StackID InStackPositionNumber
    TemporalPositionIndex FrameType FrameAcquisitionNumber FrameAcquisitionDateTime FrameReferenceDateTime
    FrameAcquisitionDuration FrameComments FrameLabel PixelPresentation VolumetricProperties
    VolumeBasedCalculationTechnique AcquisitionContextSequence ContentQualification AcquisitionDuration
    ReferencedRawDataSequence ReferencedImageEvidenceSequence SourceImageEvidenceSequence ConcatenationUID
    ConcatenationFrameOffsetNumber InConcatenationNumber InConcatenationTotalNumber RepresentativeFrameNumber
    SOPInstanceUIDOfConcatenationSource ContrastBolusAgentSequence ReconstructionPixelSpacing
    ReconstructionFieldOfView ReconstructionAlgorithm ReconstructionAngle ConvolutionKernelGroup ImageFilter
    ReferencedSeriesSequence FilterMaterial FrameLaterality
""")
_OF_ONE_SLICE = tags_of(
    "SliceLocation DataCollectionCenterPatient ReconstructionTargetCenterPatient ImagesInAcquisition"
)
# Enhanced CT's groups on dose and motion, and those of their attributes that a classic image has too.
_ACQUISITION_GROUPS = {
    "CTExposureSequence": "CTDIvol CTDIPhantomTypeCodeSequence ExposureModulationType "
    "WaterEquivalentDiameter WaterEquivalentDiameterCalculationMethodCodeSequence",
    "CTTableDynamicsSequence": "SpiralPitchFactor TableSpeed TableFeedPerRotation",
    "CTAcquisitionDetailsSequence": "RotationDirection RevolutionTime SingleCollimationWidth "
    "TotalCollimationWidth TableHeight GantryDetectorTilt DataCollectionDiameter",
    "CTGeometrySequence": "DistanceSourceToDetector",
    "CTPositionSequence": "DataCollectionCenterPatient ReconstructionTargetCenterPatient",
    "IrradiationEventIdentificationSequence": "IrradiationEventUID",
}
_CLASSIC_EXPOSURE = {
    "XRayTubeCurrentInmA": "XRayTubeCurrent",
    "ExposureInmAs": "Exposure",
    "ExposureTimeInms": "ExposureTime",
}
# A classic multi-energy image holds these in one sequence, since each tube has its own values.
_MULTI_ENERGY_DEVICES = tags_of(
    "MultienergyCTXRaySourceSequence MultienergyCTXRayDetectorSequence MultienergyCTPathSequence"
)
_MULTI_ENERGY_GROUPS = tags_of(
    "CTExposureSequence CTXRayDetailsSequence CTAcquisitionDetailsSequence CTGeometrySequence"
)


def inherit(source: Elements, frame: Frame, stored: Stored, same_slice: bool) -> dict[int, bytes]:
    """The source slice's elements that still hold for values stored as `stored`, encoded, by tag."""
    dropped = _STALE if same_slice else _STALE | _OF_ONE_SLICE
    elements = dict(source.by_tag)
    added: dict[str, Value] = {}
    if "PerFrameFunctionalGroupsSequence" in source:
        groups = functional_groups(source, frame.index)
        dropped |= _ONLY_MULTI_FRAME | _MULTI_ENERGY_DEVICES | {tag_of("ReferencedPathIndex")}
        for keyword, wanted in _ACQUISITION_GROUPS.items():
            for group in groups.readable_items(keyword)[:1]:
                elements |= _only(group, tags_of(wanted)).by_tag
        added |= _classic_values(source, groups)
    # The standard wants one of the two for any body part that may be paired; this one may be empty.
    if "Laterality" not in source and "ImageLaterality" not in source:
        added["ImageLaterality"] = source.text("FrameLaterality")
    if not source.text("SpecificCharacterSet"):
        dropped |= {tag_of("SpecificCharacterSet")}
    mappings = source.readable_items("RealWorldValueMappingSequence")
    if mapped := b"".join(_move_mapping(mapping, frame, stored) for mapping in mappings):
        added["RealWorldValueMappingSequence"] = mapped
    kept = {tag: value for tag, value in elements.items() if tag not in dropped}
    return public_copy(Elements(kept, source.little)) | encode_values(added)


def _only(source: Elements, tags: frozenset[int]) -> Elements:
    return Elements({tag: source.by_tag[tag] for tag in tags & source.by_tag.keys()}, source.little)


def _classic_values(source: Elements, groups: Elements) -> dict[str, Value]:
    """What a classic image holds under another tag than Enhanced CT does."""
    values: dict[str, Value] = {}
    for agent in source.readable_items("ContrastBolusAgentSequence")[:1]:
        values["ContrastBolusAgent"] = agent.raw("CodeMeaning")
    exposures = groups.readable_items("CTExposureSequence")
    for enhanced, classic in _CLASSIC_EXPOSURE.items():
        # With two tubes, no one value is the image's.
        if len(exposures) == 1 and 0 < (amount := exposures[0].real(enhanced) or 0) < 2**31:
            values[classic] = round(amount)
    if "MultienergyCTXRaySourceSequence" in source:
        parts = public_copy(_only(source, _MULTI_ENERGY_DEVICES)) | public_copy(
            _only(groups, _MULTI_ENERGY_GROUPS)
        )
        values |= {"MultienergyCTAcquisitionSequence": item(parts), "KVP": ""}
    return values


def _move_mapping(mapping: Elements, frame: Frame, stored: Stored) -> bytes:
    """A Real World Value Mapping speaks of stored values, so it has to follow any change in their scale."""
    # An old stored value is a new one times `scale`, plus `shift`.
    scale, shift = stored.slope / frame.slope, (stored.intercept - frame.intercept) / frame.slope
    ends = ("RealWorldValueFirstValueMapped", "RealWorldValueLastValueMapped")
    words = np.array([mapping.word(end) or 0 for end in ends], np.uint16)
    span = (words.view(np.int16) if frame.encoding.signed else words).astype(float)
    span = np.sort(np.rint((span - shift) / scale))
    copy = public_copy(mapping)
    slope, intercept = mapping.real("RealWorldValueSlope"), mapping.real("RealWorldValueIntercept")
    if slope is not None and intercept is not None:
        copy |= encode_values(
            {"RealWorldValueSlope": slope * scale, "RealWorldValueIntercept": intercept + slope * shift}
        )
        if unit_of(mapping) == HOUNSFIELD_UCUM:  # processing may take values past the source's range
            span = np.array([LOWEST_STORED, HIGHEST_STORED])
    elif scale != 1 or span[0] < LOWEST_STORED or span[1] > HIGHEST_STORED:
        return b""  # a look-up table has one entry for each stored value
    for end, value in zip(ends, span.clip(LOWEST_STORED, HIGHEST_STORED), strict=True):
        copy[tag_of(end)] = element(tag_of(end), b"SS", struct.pack("<h", int(value)))
    return item(copy)
