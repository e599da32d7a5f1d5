"""Folders of scans as training and test data: cohorts, patient splits, pairs and patches."""
