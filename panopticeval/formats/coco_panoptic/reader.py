"""Open a panoptic JSON with its folder of masks, and read them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.tables import Listing
from panopticeval.formats.coco_panoptic.json_file import PanopticFile, read_panoptic_json
from panopticeval.formats.journal import Journal
from panopticeval.formats.source import Source, top_level_extras
from panopticeval.io.files import is_file, is_folder
from panopticeval.io.png.decoding import read_masks
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import Reading


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    file = read_panoptic_json(path, reading, report)
    segments = file.segments
    if not (reading.detailed or reading.keep_document):
        del file.segments  # or they would stay in memory beside the copy with placed categories
    return Source(
        path,
        _read,
        file.image_ids,
        file.mask_names,
        file.mask_names,
        _mask_folder(file, reading.gt_dir, report),
        file.images,
        file.videos,
        Categories.from_records(file.categories or []),
        merges_stuff=False,
        extra=top_level_extras(file.document),
        file=file,
        segments=segments,
        annotations=file.records or None,
    )


def _read(batch: Source, journal: Journal) -> Iterator[Listing | None]:
    assert batch.segments is not None
    paths = list(map(batch.mask_path, range(len(batch))))
    masks = read_masks(paths, batch.segments, journal.report, batch.image_ids, batch.side)
    for at, (runs, segments) in enumerate(masks):
        entries = batch.annotations[at]["segments_info"] if batch.annotations and runs else None
        yield None if runs is None else Listing(runs, segments, entries)


def _mask_folder(file: PanopticFile, given: Path | None, report: Reporter) -> Path | None:
    names = [name for name in file.mask_names if name is not None][:20]
    usual, beside = given or file.path.with_suffix(""), file.path.parent
    others = [beside / "pan_pred"] if file.videos and report.side == "pred" else []
    zipped = given or file.path.with_suffix(".zip")  # as COCO ships its masks
    if not is_folder(usual) or given is not None:
        places = [given] if given else [*others, beside]
        for other in (*places, *[zipped, zipped / zipped.stem] * (zipped.suffix == ".zip")):
            if any(is_file(other / name) for name in names):
                return other
    if is_folder(usual):
        return usual
    if names:
        report(rules.PNG_ABSENT, f"there is no folder {usual} to hold {names[0]} and the rest.")
    return None
