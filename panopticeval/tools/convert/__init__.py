"""`convert`: from an opened dataset into any format that can be written."""
