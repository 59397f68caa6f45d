"""One module for each format that `convert` reads or writes. `base.py` says what they provide."""
