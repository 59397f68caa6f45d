"""Write a converted source as a panoptic JSON, or as a submission."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.video_layout import VideoLayout
from panopticeval.data.writer import PanopticWriter
from panopticeval.formats.source import Sink, Source, other_keys
from panopticeval.schema.reading import Writing


@contextlib.contextmanager
def open_sink(path: Path, source: Source, writing: Writing, report: Reporter) -> Iterator[Sink]:
    def write(batch: Source, at: int, panoptic: Panoptic, _: Any) -> Any:
        add_image(writer, batch, at, panoptic)
        return writer.receipt(batch.image_ids[at])

    with writer_for(path, source, overwrite=writing.overwrite) as writer:
        yield Sink(write, writer.adopt, forkable=True)


def writer_for(path: Path, source: Source, *, overwrite: bool) -> PanopticWriter:
    if source.videos and path.suffix.lower() != ".json":
        raise PanopticEvalError(f"Videos are written as a .json, which {path} is not.")
    extra = other_keys(source.extra, ("videos", "annotations") if source.videos else ())
    records = source.categories.coco_records()
    writer = PanopticWriter(path, records, overwrite=overwrite, extra=extra)
    if source.videos:
        writer.layout = VideoLayout(source)
    return writer


def add_image(
    writer: PanopticWriter, batch: Source, at: int, panoptic: Panoptic, png: bytes | None = None
) -> None:
    writer.add(
        panoptic,
        batch.image_ids[at],
        file_name=f"{batch.stem(at)}.png",
        image=batch.entry(at, panoptic.shape),
        extra=batch.annotation_keys(at),
        position=batch.start + at,
        png=png,
    )
