"""Numba kernels on plain arrays: runs, overlaps, matching and bands."""
