"""Blinded reading of several methods' images, as in the MSRGAN paper: make the page, then score it."""
