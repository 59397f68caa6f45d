"""`split`: which images stay together, where each group goes, and the files."""
