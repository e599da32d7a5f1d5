"""What users ask for: one function a task, from a scan to a result."""
