"""Datasets in any format: opening, pairing, reading in batches, and writing."""
