"""Experiments: comparing, evaluating, sweeping, reproducing papers, and measuring image quality."""
