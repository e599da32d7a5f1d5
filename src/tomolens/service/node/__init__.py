"""`tomolens serve`: a DICOM node that receives series, processes them and forwards the results."""
