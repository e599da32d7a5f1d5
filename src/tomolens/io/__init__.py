"""Files in and out: DICOM, NIfTI, NRRD, MetaImage, masks and tables."""
