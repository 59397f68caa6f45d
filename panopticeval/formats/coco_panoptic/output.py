"""Write a dataset as a panoptic JSON, or as a submission."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats.coco_panoptic.video_layout import VideoLayout
from panopticeval.formats.coco_panoptic.writer import PanopticWriter
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage, other_keys
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.writing import Writer, Writing


@contextlib.contextmanager
def open_writer(path: Path, dataset: Dataset, writing: Writing) -> Iterator[Writer]:
    def write(image: OutputImage, panoptic: Panoptic, log: ImageLog) -> Any:
        add_image(writer, image, panoptic)
        return writer.receipt(image.id)

    with panoptic_writer(path, dataset, overwrite=writing.overwrite) as writer:
        yield Writer(write, writer.adopt, forkable=True)


def panoptic_writer(path: Path, dataset: Dataset, *, overwrite: bool) -> PanopticWriter:
    has_videos = bool(dataset.images.videos)
    if has_videos and path.suffix.lower() != ".json":
        raise PanopticEvalError(f"Videos are written as a .json, which {path} is not.")
    extra = other_keys(dataset.extra, ("videos", "annotations") if has_videos else ())
    records = dataset.categories.coco_records()
    writer = PanopticWriter(path, records, overwrite=overwrite, extra=extra)
    if has_videos:
        writer.layout = VideoLayout(dataset)
    return writer


def add_image(
    writer: PanopticWriter, image: OutputImage, panoptic: Panoptic, png: bytes | None = None
) -> None:
    writer.add(
        panoptic,
        image.id,
        file_name=f"{image.stem}.png",
        image=image.entry,
        extra=image.annotation_keys,
        position=image.position,
        png=png,
    )
