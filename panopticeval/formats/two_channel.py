"""panopticapi's two-channel PNGs: red is the category id, and green the instance."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.tables import Segmentation
from panopticeval.formats import label_images, mask_folders
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import Remap
from panopticeval.formats.writing import SaveMap, Writer, Writing, png_folder
from panopticeval.io.png.encoding import encode
from panopticeval.text import counted
from panopticeval.typedefs import Record

_LARGEST = 255


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    read = partial(_read, reading.void)
    return mask_folders.dataset_of_files(path, reading, report, read, suffixes=(".png",))


def _read(void: int | None, file: str, image: Record, remap: Remap, log: ImageLog) -> Segmentation:
    runs = label_images.read_channels(file, log)
    values = label_images.areas_of(runs)
    if max(values) >> 16:
        message = "uses its blue channel: it is in BGR order, or not a two-channel PNG."
        raise log.refusal(rules.WRONG_PIXELS, message, file)
    void = label_images.void_value(remap.targets, void, _LARGEST)
    labelled = sorted((v for v in values if v & 255 != void), key=lambda v: (v & 255, v))
    entries = {v: {"id": at, "category_id": v & 255} for at, v in enumerate(labelled, 1)}
    return label_images.segments_of(runs, entries)


@contextlib.contextmanager
def open_writer(path: Path, dataset: Dataset, writing: Writing) -> Iterator[Writer]:
    void = label_images.void_value(dataset.categories.ids, writing.void, _LARGEST)

    with png_folder(path, overwrite=writing.overwrite) as save:
        yield Writer(partial(_write, save, void, dataset.categories.name_by_id), void=void)


def _write(
    save: SaveMap,
    void: int,
    names: Mapping[int, str],
    image: OutputImage,
    panoptic: Panoptic,
    log: ImageLog,
) -> None:
    entries, values = panoptic.segments_info, {0: void}
    instances: Counter[int] = Counter()
    for entry in entries:
        category = entry["category_id"]
        values[entry["id"]] = category | instances[category] << 8
        instances[category] += 1
    for category, count in instances.items():
        if count > _LARGEST + 1 or not 0 <= category <= _LARGEST:
            name = names[category]
            message = (
                f"{name!r} has id {category} and {counted(count, 'segment')}; a channel holds "
                f"only 0 to {_LARGEST}."
            )
            raise log.refusal(rules.DOES_NOT_FIT, message)
    if crowds := sum(bool(entry.get("iscrowd")) for entry in entries):
        log.note(rules.CROWD_FLAG_LOST, f"has {counted(crowds, 'crowd')}.")
        log.lose("crowd_flag", crowds)
    log.store_only_classes([*entries, image.annotation_keys], is_video=image.frame is not None)
    save(image.stem, encode(panoptic.runs.remap(values)))
