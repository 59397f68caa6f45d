"""What changed between two versions of a dataset, or between two annotators."""
