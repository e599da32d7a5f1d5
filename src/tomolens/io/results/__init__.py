"""The files of a result with findings: tables, masks, and DICOM objects."""
