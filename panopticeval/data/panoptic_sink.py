"""Write a converted source as a panoptic JSON, or as a submission."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.video_layout import VideoLayout
from panopticeval.data.writer import PanopticWriter
from panopticeval.formats.journal import Journal
from panopticeval.formats.source import Sink, Source, other_keys
from panopticeval.schema.reading import Writing
from panopticeval.text import some


@contextlib.contextmanager
def open_sink(path: Path, source: Source, writing: Writing, report: Reporter) -> Iterator[Sink]:
    if source.videos and path.suffix.lower() != ".json":
        raise PanopticEvalError(f"Videos are written as a .json, which {path} is not.")

    def write(batch: Source, at: int, panoptic: Panoptic, journal: Journal) -> None:
        writer.add(
            panoptic,
            batch.image_ids[at],
            file_name=f"{batch.stem(at)}.png",
            image=batch.entry(at, panoptic.shape),
            extra=batch.annotation_keys(at),
            position=batch.start + at,
        )

    extra = other_keys(source.extra, ("videos",) if source.videos else ())
    records = source.categories.coco_records()
    writer = PanopticWriter(path, records, overwrite=writing.overwrite, extra=extra)
    if source.videos:
        writer.layout = VideoLayout(source)
        document = source.file.document if source.file else []
        clips = document if isinstance(document, list) else document["annotations"]
        if keys := {key for clip in clips for key in clip} - {"video_id", "annotations"}:
            message = f"{some(sorted(keys))} of a whole video's annotations will not be written."
            report(rules.NOT_STORED, message)
    with writer:
        yield Sink(write)
