"""A phantom that the physicist scanned, measured in the manner of AAPM Task Group 233."""
