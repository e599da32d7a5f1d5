"""What the node and a batch share: worker processes, and folders that outlive a crash."""
