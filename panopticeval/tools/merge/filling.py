"""Write a pool's masks, and gather its photographs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from panopticeval.checks.findings import Finding
from panopticeval.data.run import Run
from panopticeval.data.splits import UnlabelledSplit
from panopticeval.formats.coco_panoptic.output import add_image, panoptic_writer
from panopticeval.formats.coco_panoptic.video_layout import VideoLayout
from panopticeval.formats.coco_panoptic.writer import PanopticWriter
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.writing import Writer, Writing
from panopticeval.io.archives import in_archive
from panopticeval.io.files import inside_folder, read_bytes
from panopticeval.io.guard import Folder
from panopticeval.io.outputs import save_file, staged
from panopticeval.tools.convert.transfer import Destination, Written, write_images
from panopticeval.tools.merge.pooling import Pool
from panopticeval.tools.split_folders import split_folder
from panopticeval.typedefs import StrPath

_DEPTH_AND_COLOUR, _RGB = slice(24, 26), b"\x08\x02"


def fill(
    writer: PanopticWriter, pool: Pool, run: Run, describe: Callable[[Panoptic], Any] | None = None
) -> tuple[Written, list[Any]]:
    """Add every image. Also gives what `describe` makes of each mask, in the pool's order."""
    files = [path for part in pool.parts for path in _copiable_files(part)]
    described: list[Any] = []

    def write(image: OutputImage, mask: Panoptic, _: ImageLog) -> Any:
        file, png = files[image.position], None
        if file is not None and mask.is_regular:
            png = read_bytes(file)
        is_as_ours = png is not None and png[_DEPTH_AND_COLOUR] == _RGB  # so it is not encoded
        add_image(writer, image, mask, png if is_as_ours else None)
        return writer.receipt(image.id), None if describe is None else describe(mask)

    def collect(outcomes: Iterable[Any]) -> None:
        for receipt, description in outcomes:
            writer.adopt([receipt])
            described.append(description)

    written, start = Written(ImageLog(pool.whole.reporter(run.findings))), 0
    passes = run.passes(list(map(len, pool.parts)))
    for part, ids, own in zip(pool.parts, pool.category_ids, passes, strict=True):
        destination = Destination(
            Writer(write, collect, forkable=True), ids, pool.whole.images, start
        )
        write_images(part, destination, Writing(), written, own)
        start += len(part)
    return written, described


def _copiable_files(dataset: Dataset) -> list[str | None]:
    """Each image's PNG, where that holds the very ids that are to be written."""
    is_unchanged = dataset.file is not None and dataset.remap.keeps_segments
    return [dataset.masks.path(at) if is_unchanged else None for at in range(len(dataset))]


@contextlib.contextmanager
def staged_splits(
    pool: Pool,
    output: StrPath,
    members: Mapping[str, list[int]],
    unlabelled: Sequence[UnlabelledSplit],
    findings: list[Finding],
    *,
    overwrite: bool,
) -> Iterator[tuple[PanopticWriter, Sequence[Path]]]:
    """Stage the data.yaml of `output` and its splits. Yields one writer for all images, and the
    folders of their photographs.

    At the end each image moves on to the split whose `members` then hold its place in the pool.
    So a mask is read once, though what it shows may decide where it goes.
    """
    whole = pool.whole
    with (
        split_folder(output, members, overwrite=overwrite) as folder,
        contextlib.ExitStack() as stack,
    ):
        writers = [
            stack.enter_context(panoptic_writer(path, whole, overwrite=overwrite))
            for path in folder.paths.values()
        ]
        image_folders = gather_photographs(pool, folder.data_yaml.with_name("images"))
        described = replace(whole, image_folders=image_folders)
        folder.describe(dict.fromkeys(members, described), unlabelled, findings)
        yield writers[0], image_folders
        for writer, positions in zip(writers, members.values(), strict=True):
            if writer is not writers[0]:
                writers[0].hand_over([whole.images.ids[at] for at in positions], writer)
            if whole.images.videos:
                writer.layout = VideoLayout(whole.take(positions))


def gather_photographs(pool: Pool, folder: Path) -> Sequence[Path]:
    """The folders in which the pool's photographs have their new names: where they lie, if that
    is one place and no ZIP; or else `folder`, into which they are copied. Nothing is replaced."""
    folders, names = list(pool.parts[0].image_folders), pool.new_names
    is_one_place = all(list(part.image_folders) == folders for part in pool.parts)
    if is_one_place and names == pool.old_names and not any(map(in_archive, folders)):
        return folders
    found = {}
    for name, path in zip(map(inside_folder, names), pool.photographs, strict=True):
        if name and path:
            found[name] = path
    copy_photographs(found, folder)
    return [folder] if found else []


def copy_photographs(found: dict[str, Path], folder: Path) -> None:
    """Each under its key, unless it is there already."""
    absent = {
        name: path
        for name, path in found.items()
        if not ((folder / name).is_file() and read_bytes(folder / name) == read_bytes(path))
    }
    if absent:
        with staged([Folder(folder, "picture", absent.keys())], overwrite=False) as (stand_in,):
            for name, path in absent.items():
                save_file(stand_in, name, read_bytes(path))
