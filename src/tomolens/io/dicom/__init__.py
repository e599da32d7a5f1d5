"""DICOM: headers, pixels, stacks, and the objects that Tomolens derives."""
