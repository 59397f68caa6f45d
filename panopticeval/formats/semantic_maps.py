"""A PNG of category ids for each image."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats.folders import void_value
from panopticeval.formats.journal import Journal
from panopticeval.formats.png_folders import png_folder
from panopticeval.formats.source import Sink, Source
from panopticeval.io.png.encoding import encode
from panopticeval.schema.reading import Writing

if TYPE_CHECKING:
    from panopticeval.data.panoptic import Panoptic


@contextlib.contextmanager
def open_sink(path: Path, source: Source, writing: Writing, report: Reporter) -> Iterator[Sink]:
    ids = source.categories.ids
    if not 0 <= min(ids) <= max(ids) <= 65535:
        raise PanopticEvalError(
            f"A PNG holds classes from 0 to 65535, but category ids run from {min(ids)} to "
            f"{max(ids)}. Pass --to-ids contiguous."
        )
    void = void_value(ids, writing.void)
    # By the categories and not by the pixels, so that all files of a dataset have one depth.
    kind: Literal["grey8", "grey16"] = "grey8" if max(void, *ids) < 256 else "grey16"

    def write(batch: Source, at: int, panoptic: Panoptic, journal: Journal) -> None:
        entries = panoptic.segments_info
        classes = {0: void} | {entry["id"]: entry["category_id"] for entry in entries}
        journal.lose("joined", len(classes) - len(set(classes.values())))
        journal.store_only_classes(
            [*entries, batch.annotation_keys(at)], is_video=bool(batch.videos)
        )
        journal.lose("crowd_flag", sum(bool(entry.get("iscrowd")) for entry in entries))
        save(batch.stem(at), encode(panoptic.runs.remap(classes), kind))

    with png_folder(path, overwrite=writing.overwrite) as save:
        yield Sink(write, void=void, forkable=True)
