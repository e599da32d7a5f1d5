"""Trained models as files: the card, the runtime, and the registry of methods."""
