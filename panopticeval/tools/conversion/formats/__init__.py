"""A module for each format, with `open_source` or `open_sink`, and the helpers that they share."""
