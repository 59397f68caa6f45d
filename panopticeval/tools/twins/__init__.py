"""Copies of one photograph, which `validate` finds across splits and `split` keeps together."""
