"""Measures of image quality, in NumPy and SciPy alone."""
