"""What can be learned from a graph without running it."""
