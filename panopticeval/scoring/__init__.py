"""Entry points that turn files, arrays or a model into a result."""
