"""panopticapi's two-channel PNGs: red is the category id, and green the instance."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.planning import Plan
from panopticeval.data.references import References
from panopticeval.formats import folders
from panopticeval.formats.source import Ledger, Picture, Sink, Source
from panopticeval.io.png.encoding import encode
from panopticeval.schema.reading import Request
from panopticeval.text import counted

_LARGEST = 255


def open_source(path: Path, references: References, request: Request) -> Source:
    def read(picture: Picture, plan: Plan, ledger: Ledger) -> Panoptic:
        _, file = folders.file_of(picture, ledger)
        runs = folders.read_channels(file, ledger)
        values = folders.areas_of(runs)
        if max(values) >> 16:
            message = "uses its blue channel: it is in BGR order, or not a two-channel PNG."
            raise ledger.refusal(rules.WRONG_PIXELS, message, file)
        void = folders.void_value(plan.targets, request.void, _LARGEST)
        labelled = sorted((v for v in values if v & 255 != void), key=lambda v: (v & 255, v))
        entries = {v: {"id": at, "category_id": v & 255} for at, v in enumerate(labelled, 1)}
        return folders.panoptic_of(runs, values, entries)

    return folders.source_of_files(path, references.images, read, (".png",))


@contextlib.contextmanager
def open_sink(path: Path, source: Source, plan: Plan, request: Request) -> Iterator[Sink]:
    void = folders.void_value(plan.records, request.void, _LARGEST)

    def write(picture: Picture, panoptic: Panoptic, position: int, ledger: Ledger) -> None:
        entries, values = panoptic.segments_info, {0: void}
        instances: Counter[int] = Counter()
        for entry in entries:
            category = entry["category_id"]
            values[entry["id"]] = category | instances[category] << 8
            instances[category] += 1
        for category, count in instances.items():
            if count > _LARGEST + 1 or not 0 <= category <= _LARGEST:
                name = plan.records[category]["name"]
                message = (
                    f"{name!r} has id {category} and {counted(count, 'segment')}; a channel holds "
                    f"only 0 to {_LARGEST}."
                )
                raise ledger.refusal(rules.DOES_NOT_FIT, message)
        if crowds := sum(bool(entry.get("iscrowd")) for entry in entries):
            ledger.note(rules.CROWD_FLAG_LOST, f"has {counted(crowds, 'crowd')}.")
            ledger.lose("crowd_flag", crowds)
        ledger.store_only_classes(picture, entries)
        save(picture, encode(panoptic.runs.remap(values)))

    with folders.png_folder(path, overwrite=request.overwrite, inputs=source.inputs) as save:
        yield Sink(write, void=void)
