"""What a format provides to be written, and the options that say how."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats import NATIVE, OUTPUT_FORMATS, OutputFormat
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage
from panopticeval.formats.panoptic import Panoptic
from panopticeval.io.guard import Folder
from panopticeval.io.outputs import save_mask, staged

WriteImage = Callable[[OutputImage, Panoptic, ImageLog], Any]
SaveMap = Callable[[str, bytes], None]  # takes a stem and a PNG


class Writing(NamedTuple):
    format: OutputFormat = OUTPUT_FORMATS[NATIVE]
    results: bool = False
    void: int | None = None
    data_yaml: Path | None = None
    min_score: float | None = None
    min_area: int = 0
    overwrite: bool = False


class Writer(NamedTuple):
    """An open output. Workers call `write` for each image, and `collect` then gets what those
    calls returned, in order. `write` may be pickled, so it can keep nothing in memory."""

    write: WriteImage
    collect: Callable[[Iterable[Any]], None] | None = None
    void: int | None = None  # the class that unlabelled pixels are given
    omitted: int | None = None  # the id of a category whose segments it does not write


@contextlib.contextmanager
def png_folder(path: Path, *, overwrite: bool) -> Iterator[SaveMap]:
    """A function that saves a PNG under a stem, in a folder that appears once it is complete."""
    if path.suffix.lower() in (".json", ".zip", ".png", ".yaml"):
        raise PanopticEvalError(f"This format is a folder of PNG files, which {path} is not.")
    with staged([Folder(path, "map")], overwrite=overwrite) as (folder,):
        yield partial(_save_map, folder)


def _save_map(folder: Path, stem: str, png: bytes) -> None:
    save_mask(folder, f"{stem}.png", png, "map")
