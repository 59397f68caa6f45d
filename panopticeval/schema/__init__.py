"""Pydantic models of files, categories and options. Nothing here opens a file."""
