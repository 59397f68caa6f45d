"""Write a pool's masks, and gather its photographs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from panopticeval.checks.findings import Finding
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.panoptic_sink import add_image, writer_for
from panopticeval.data.video_layout import VideoLayout
from panopticeval.data.writer import PanopticWriter
from panopticeval.formats.journal import Journal
from panopticeval.formats.source import Sink, Source
from panopticeval.io.archives import in_archive
from panopticeval.io.files import inside_folder, read_bytes
from panopticeval.io.guard import Folder
from panopticeval.io.outputs import save_file, staged, together_in
from panopticeval.io.workers import progress_parts
from panopticeval.schema.reading import Writing
from panopticeval.tools.all_splits import UnlabelledSplit, yaml_of_output
from panopticeval.tools.convert.writing import Written, write_images
from panopticeval.tools.convert.yaml_writing import write_splits_yaml
from panopticeval.tools.merge.pooling import Pool
from panopticeval.typedefs import Progress, StrPath

_DEPTH_AND_COLOUR, _RGB = slice(24, 26), b"\x08\x02"


def fill(
    writer: PanopticWriter,
    pool: Pool,
    findings: list[Finding],
    workers: int | None,
    progress: Progress | None,
    look: Callable[[int, Panoptic], None] | None = None,
) -> Written:
    """Add every image. `look` is shown each with its place in the pool, from several threads."""

    def write(start: int, is_png: bool, batch: Source, at: int, mask: Panoptic, _: Journal) -> None:
        place, png = start + batch.start + at, None
        if is_png and mask.is_regular:  # its file is as we would write it, so it is not encoded
            png = read_bytes(batch.mask_path(at) or "")
            png = png if png[_DEPTH_AND_COLOUR] == _RGB else None
        add_image(writer, pool.whole, place, mask, png)
        if look is not None:
            look(place, mask)

    sizes = list(map(len, pool.parts))
    starts = itertools.accumulate(sizes, initial=0)
    written = Written(Journal(pool.whole.reporter(findings)))
    for part, ids, start, advance in zip(
        pool.parts, pool.category_ids, starts, progress_parts(progress, sizes), strict=False
    ):
        sink = Sink(partial(write, start, part.file is not None and part.plan.keeps_segments))
        write_images(part, sink, ids, Writing.parse({}), written, workers, advance)
    return written


@contextlib.contextmanager
def staged_splits(
    pool: Pool,
    output: StrPath,
    members: Mapping[str, list[int]],
    unlabelled: Sequence[UnlabelledSplit],
    findings: list[Finding],
    *,
    overwrite: bool,
) -> Iterator[PanopticWriter]:
    """Stage the data.yaml of `output` and its splits, and yield one writer for all images.

    At the end each moves on to the split whose `members` then hold its place in the pool. So a
    mask is read once, though what it shows may decide where it goes.
    """
    whole, path = pool.whole, yaml_of_output(output)
    with together_in(path.parent, output, overwrite=overwrite), contextlib.ExitStack() as stack:
        first, *_ = writers = [
            stack.enter_context(
                writer_for(path.with_name(f"{name}.json"), whole, overwrite=overwrite)
            )
            for name in members
        ]
        whole.image_folders = gather_photographs(pool, path.with_name("images"))
        splits = dict.fromkeys(members, whole)
        write_splits_yaml(path, splits, unlabelled, findings, overwrite=overwrite)
        yield first
        for writer, places in zip(writers, members.values(), strict=True):
            if writer is not first:
                first.hand_over([whole.image_ids[at] for at in places], writer)
            if whole.videos:
                writer.layout = VideoLayout(whole.take(np.array(places)))


def gather_photographs(pool: Pool, folder: Path) -> list[Path]:
    """The folders in which the pool's photographs have their new names: where they lie, if that
    is one place and no ZIP; or else `folder`, into which they are copied. Nothing is replaced."""
    folders, names = pool.parts[0].image_folders, pool.new_names
    is_one_place = all(part.image_folders == folders for part in pool.parts)
    if is_one_place and names == pool.old_names and not any(map(in_archive, folders)):
        return folders
    found = {
        safe: path
        for name, path in zip(names, pool.photographs, strict=True)
        if path and (safe := inside_folder(name))
    }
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
