"""Lungs and skeleton."""
