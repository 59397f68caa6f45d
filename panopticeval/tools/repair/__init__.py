"""`repair`: the copy of a whole dataset, and the mending of one image."""
