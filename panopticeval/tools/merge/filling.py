"""Write a pool's masks, and gather its photographs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from panopticeval.checks.findings import Finding
from panopticeval.data.run import Run
from panopticeval.data.splits import UnlabelledSplit
from panopticeval.formats.coco_panoptic.output import DatasetWriter
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.writing import WriteImage, Writer, Writing
from panopticeval.io.archives import in_archive
from panopticeval.io.files import inside_folder, read_bytes
from panopticeval.io.guard import Folder
from panopticeval.io.outputs import save_file, staged
from panopticeval.tools.convert.transfer import Destination, Written, write_images
from panopticeval.tools.merge.pooling import Pool
from panopticeval.tools.split_folders import split_folder
from panopticeval.typedefs import StrPath

Describe = Callable[[Panoptic], Any]


def fill(
    output: DatasetWriter, pool: Pool, run: Run, describe: Describe | None = None
) -> tuple[Written, list[Any]]:
    """Add every image. Also gives what `describe` makes of each mask, in the pool's order."""
    plain, described = output.for_workers(), list[Any]()

    def collect(outcomes: Iterable[Any]) -> None:
        assert plain.collect is not None
        outcomes = list(outcomes)
        plain.collect(outcome for outcome, _ in outcomes)
        described.extend(description for _, description in outcomes)

    writer = plain
    if describe is not None:
        writer = Writer(partial(_write_and_describe, plain.write, describe), collect)
    written, start = Written(ImageLog(pool.whole.reporter(run.findings))), 0
    passes = run.passes(list(map(len, pool.parts)))
    for part, ids, own in zip(pool.parts, pool.category_ids, passes, strict=True):
        images = pool.whole.images[start : start + len(part)]
        is_unchanged = part.file is not None and part.remap.keeps_segments
        destination = Destination(writer, ids, images, start, copies_pngs=is_unchanged)
        write_images(part, destination, Writing(), written, own)
        start += len(part)
    return written, described


def _write_and_describe(
    write: WriteImage, describe: Describe, image: OutputImage, mask: Panoptic, log: ImageLog
) -> tuple[Any, Any]:
    return write(image, mask, log), describe(mask)


@contextlib.contextmanager
def staged_splits(
    pool: Pool,
    output: StrPath,
    members: Mapping[str, list[int]],
    unlabelled: Sequence[UnlabelledSplit],
    findings: list[Finding],
    *,
    overwrite: bool,
) -> Iterator[tuple[DatasetWriter, Sequence[Path]]]:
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
            stack.enter_context(DatasetWriter(path, whole, overwrite=overwrite))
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
                writer.dataset = whole.take(positions)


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
