"""Write a format that is a folder of PNG files."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.guard import Folder
from panopticeval.io.outputs import save_mask, staged


@contextlib.contextmanager
def png_folder(path: Path, *, overwrite: bool) -> Iterator[Callable[[str, bytes], None]]:
    """A function that saves a PNG under a stem, in a folder that appears once it is complete."""
    if path.suffix.lower() in (".json", ".zip", ".png", ".yaml"):
        raise PanopticEvalError(f"This format is a folder of PNG files, which {path} is not.")
    with staged([Folder(path, "map")], overwrite=overwrite) as (folder,):
        yield lambda stem, png: save_mask(folder, f"{stem}.png", png, "map")
