"""Deep learning for CT."""
