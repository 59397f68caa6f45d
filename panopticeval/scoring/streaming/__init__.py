"""The metrics for training loops, and their state."""
