"""PNG files to runs and back, without building the pixels."""
