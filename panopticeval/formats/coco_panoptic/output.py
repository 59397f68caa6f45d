"""Write a dataset as a panoptic JSON, or as a submission."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats.coco_panoptic.entries import EncodedImage, Encoder
from panopticeval.formats.coco_panoptic.video_layout import video_lists
from panopticeval.formats.coco_panoptic.writer import PanopticWriter
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage, other_keys
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.writing import Writer, Writing
from panopticeval.io.files import read_bytes
from panopticeval.io.outputs import save_mask
from panopticeval.typedefs import ImageId

_DEPTH_AND_COLOUR, _RGB = slice(24, 26), b"\x08\x02"


@contextlib.contextmanager
def open_writer(path: Path, dataset: Dataset, writing: Writing) -> Iterator[Writer]:
    with DatasetWriter(path, dataset, overwrite=writing.overwrite) as output:
        yield output.for_workers()


class DatasetWriter(PanopticWriter):
    """For the images of `dataset`, whose masks workers encode and save."""

    def __init__(self, path: Path, dataset: Dataset, *, overwrite: bool) -> None:
        has_videos = bool(dataset.images.videos)
        if has_videos and path.suffix.lower() != ".json":
            raise PanopticEvalError(f"Videos are written as a .json, which {path} is not.")
        extra = other_keys(dataset.extra, ("videos", "annotations") if has_videos else ())
        super().__init__(path, dataset.categories.coco_records(), overwrite=overwrite, extra=extra)
        self._target = path  # as typed, for messages; it ends within the call
        self.dataset = dataset  # whose videos it holds in the end

    def for_workers(self) -> Writer:
        assert self._masks is not None
        return Writer(partial(_write, self._encoder, self._masks), self._collect)

    def _collect(self, written: Iterable[tuple[int, EncodedImage]]) -> None:
        for position, entry in written:
            self._claim(entry)
            self._written[entry.key] = (position, entry)

    def hand_over(self, image_ids: Iterable[ImageId], other: DatasetWriter) -> None:
        """Move images to an open writer with the same categories, to which nothing is added."""
        emptied = set()
        for key in map(str, image_ids):
            _, entry = other._written[key] = self._written.pop(key)
            old, new = (f"{writer._masks}/{entry.mask_name}" for writer in (self, other))
            if "/" in entry.mask_name:
                emptied.add(os.path.dirname(old))
                os.makedirs(os.path.dirname(new), exist_ok=True)
            shutil.move(old, new)
        for folder in emptied:
            with contextlib.suppress(OSError):  # it still holds masks
                os.rmdir(folder)

    def _lists(self, images: Sequence[str], annotations: Sequence[str]) -> dict[str, str]:
        if self.dataset.images.videos:
            return video_lists(self.dataset, images, annotations)
        return super()._lists(images, annotations)


def _write(
    encoder: Encoder, folder: Path, image: OutputImage, panoptic: Panoptic, _: ImageLog
) -> tuple[int, EncodedImage]:
    entry, png = encoder.encode(
        panoptic,
        image.id,
        file_name=f"{image.stem}.png",
        image=image.entry,
        extra=image.annotation_keys,
        png=_copied_png(image, panoptic),
        frame=image.frame,
    )
    save_mask(folder, entry.mask_name, png)
    return image.position, entry


def _copied_png(image: OutputImage, panoptic: Panoptic) -> bytes | None:
    """The file that the mask was read from, if it is like ours, and so spares encoding."""
    if image.source is None or not panoptic.is_regular:
        return None
    png = read_bytes(image.source)
    return png if png[_DEPTH_AND_COLOUR] == _RGB else None
