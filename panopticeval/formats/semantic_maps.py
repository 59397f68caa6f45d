"""A PNG of category ids for each image."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage
from panopticeval.formats.label_images import void_value
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.writing import SaveMap, Writer, Writing, png_folder
from panopticeval.io.png.encoding import encode

_Depth = Literal["grey8", "grey16"]


@contextlib.contextmanager
def open_writer(path: Path, dataset: Dataset, writing: Writing) -> Iterator[Writer]:
    ids = dataset.categories.ids
    if not 0 <= min(ids) <= max(ids) <= 65535:
        raise PanopticEvalError(
            f"A PNG holds classes from 0 to 65535, but category ids run from {min(ids)} to "
            f"{max(ids)}.",
            Phrase("Pass ", Option("to_ids", "contiguous"), "."),
        )
    void = void_value(ids, writing.void)
    # By the categories and not by the pixels, so that all files of a dataset have one depth.
    kind: _Depth = "grey8" if max(void, *ids) < 256 else "grey16"

    with png_folder(path, overwrite=writing.overwrite) as save:
        yield Writer(partial(_write, save, void, kind), void=void)


def _write(
    save: SaveMap, void: int, kind: _Depth, image: OutputImage, panoptic: Panoptic, log: ImageLog
) -> None:
    entries = panoptic.segments_info
    classes = {0: void} | {entry["id"]: entry["category_id"] for entry in entries}
    log.lose("joined", len(classes) - len(set(classes.values())))
    log.store_only_classes([*entries, image.annotation_keys], is_video=image.frame is not None)
    log.lose("crowd_flag", sum(bool(entry.get("iscrowd")) for entry in entries))
    save(image.stem, encode(panoptic.runs.remap(classes), kind))
