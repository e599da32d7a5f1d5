"""Simulated noise, lesions and phantoms."""
