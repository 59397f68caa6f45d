"""What `convert` and `fuse` are made of: options, plans for categories, and the formats."""
