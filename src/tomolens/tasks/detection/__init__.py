"""What the detectors share: sampling, validation, measuring and scoring."""
