"""PyTorch networks, one method a file."""
