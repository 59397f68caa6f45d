"""Formulas over overlaps and matches. Nothing here reads a pixel."""
