"""panopticapi's two-channel PNGs: red is the category id, and green the instance."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
from panopticeval.formats import folders
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import Plan
from panopticeval.formats.png_folders import png_folder
from panopticeval.formats.source import Sink, Source
from panopticeval.io.png.encoding import encode
from panopticeval.schema.reading import Reading, Writing
from panopticeval.text import counted
from panopticeval.typedefs import Record

if TYPE_CHECKING:
    from panopticeval.data.panoptic import Panoptic

_LARGEST = 255


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    return folders.source_of_files(path, reading, report, partial(_read, reading.void), (".png",))


def _read(
    void: int | None, file: str, image: Record, plan: Plan, journal: Journal
) -> tuple[Runs, list[Record]]:
    runs = folders.read_channels(file, journal)
    values = folders.areas_of(runs)
    if max(values) >> 16:
        message = "uses its blue channel: it is in BGR order, or not a two-channel PNG."
        raise journal.refusal(rules.WRONG_PIXELS, message, file)
    void = folders.void_value(plan.targets, void, _LARGEST)
    labelled = sorted((v for v in values if v & 255 != void), key=lambda v: (v & 255, v))
    entries = {v: {"id": at, "category_id": v & 255} for at, v in enumerate(labelled, 1)}
    return folders.segments_of(runs, entries)


@contextlib.contextmanager
def open_sink(path: Path, source: Source, writing: Writing, report: Reporter) -> Iterator[Sink]:
    void = folders.void_value(source.categories.ids, writing.void, _LARGEST)

    def write(batch: Source, at: int, panoptic: Panoptic, journal: Journal) -> None:
        entries, values = panoptic.segments_info, {0: void}
        instances: Counter[int] = Counter()
        for entry in entries:
            category = entry["category_id"]
            values[entry["id"]] = category | instances[category] << 8
            instances[category] += 1
        for category, count in instances.items():
            if count > _LARGEST + 1 or not 0 <= category <= _LARGEST:
                name = source.categories.name_by_id[category]
                message = (
                    f"{name!r} has id {category} and {counted(count, 'segment')}; a channel holds "
                    f"only 0 to {_LARGEST}."
                )
                raise journal.refusal(rules.DOES_NOT_FIT, message)
        if crowds := sum(bool(entry.get("iscrowd")) for entry in entries):
            journal.note(rules.CROWD_FLAG_LOST, f"has {counted(crowds, 'crowd')}.")
            journal.lose("crowd_flag", crowds)
        journal.store_only_classes(
            [*entries, batch.annotation_keys(at)], is_video=bool(batch.videos)
        )
        save(batch.stem(at), encode(panoptic.runs.remap(values)))

    with png_folder(path, overwrite=writing.overwrite) as save:
        yield Sink(write, void=void, forkable=True)
