"""The sections of `python -m benchmarks`. Each takes the `Inputs`, and returns Markdown."""
