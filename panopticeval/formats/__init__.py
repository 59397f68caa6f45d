"""File formats: a module for each, which turns files into records and runs."""
