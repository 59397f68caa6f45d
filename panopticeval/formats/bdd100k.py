"""BDD100K's bitmasks: red is the category, green holds flags, and 256 B + A is the segment."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
from panopticeval.core.tables import SEGMENT, pack_segments
from panopticeval.formats import folders
from panopticeval.formats.journal import Journal
from panopticeval.formats.label_arrays import Labelled, label_runs, wrong
from panopticeval.formats.plan import BACKGROUND, Plan
from panopticeval.formats.source import Source
from panopticeval.schema.categories import BACKGROUND_KEY, Categories
from panopticeval.schema.reading import Reading
from panopticeval.typedefs import Array, Record

_STUFF = (
    "dynamic,ego vehicle,ground,static,parking,rail track,road,sidewalk,bridge,building,fence,"
    "garage,guard rail,tunnel,wall,banner,billboard,lane divider,parking sign,pole,polegroup,"
    "street light,traffic cone,traffic device,traffic light,traffic sign,traffic sign frame,"
    "terrain,vegetation,sky"
)
_THINGS = "person,rider,bicycle,bus,car,caravan,motorcycle,trailer,train,truck"
_FIRST_THING = 31
_IGNORE_OR_CROWD = 0b11
_FLAGS = {"ignore": 1, "occluded": 4, "truncated": 8}
_SCORED = [
    {"id": i, "name": name, "isthing": i >= _FIRST_THING}
    for i, name in enumerate(f"{_STUFF},{_THINGS}".split(","), 1)
]
AXES = 3
# To the benchmark, a segment of category 0 is not scored, but is no void either.
CATEGORIES = Categories.from_records(
    [{"id": 0, "name": "unlabeled", "isthing": False, BACKGROUND_KEY: 1}, *_SCORED]
)


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    within = folders.first_folder(path, "labels/pan_seg/bitmasks", "pan_seg/bitmasks", "bitmasks")
    folder = folders.split_folder(within[0] if within else path, reading.split)
    read = _read_officially if reading.for_benchmark else _read
    source = folders.source_of_files(folder, reading, report, read, (".png",))
    source.categories = CATEGORIES if reading.for_benchmark else Categories.from_records(_SCORED)
    source.merges_stuff, source.has_background = False, reading.zero == "background"
    source.split = folders.split_name(folder)
    source.image_folders = folders.first_folder(folder, f"../../../../images/10k/{source.split}")
    return source


def _read(file: str, image: Record, plan: Plan, journal: Journal) -> tuple[Runs, list[Record]]:
    runs = folders.read_channels(file, journal, alpha=True)
    return _segments(runs, BACKGROUND if BACKGROUND in plan.targets else None, journal, file)


def _read_officially(file: str, image: Record, plan: Plan, journal: Journal) -> Labelled:
    return _valid(folders.read_channels(file, journal, alpha=True), journal, file)


def label(bitmask: Array, journal: Journal) -> Labelled:
    if bitmask.ndim != AXES or bitmask.shape[2] != 4 or bitmask.dtype != np.uint8:
        raise wrong(journal, f"is {bitmask.dtype} of shape {bitmask.shape}, not H×W×4 bytes.")
    return _valid(label_runs(np.ascontiguousarray(bitmask).view("<u4")[..., 0], journal), journal)


def _valid(pixels: Runs, journal: Journal, file: str | None = None) -> Labelled:
    """The benchmark takes a segment that is ignored or a crowd for void, on either side."""
    runs, entries = _segments(pixels, 0, journal, file)
    rows = np.frombuffer(pack_segments(entries), SEGMENT)
    invalid = dict.fromkeys(rows["id"][rows["crowd"]].tolist(), 0)
    return runs.remap(invalid) if invalid else runs, rows[~rows["crowd"]]


def _segments(
    runs: Runs, unlabeled: int | None, journal: Journal, file: str | None
) -> tuple[Runs, list[Record]]:
    """`unlabeled` is the category of segments whose red is 0; None makes them void."""
    entries: dict[int, Record] = {}
    seen = {0}
    for value in folders.areas_of(runs):
        red, flags, high, low = value.to_bytes(4, "little")
        if not (segment_id := high << 8 | low):
            continue
        if segment_id in seen:
            message = f"id {segment_id} has two values of red or green, so this is no bitmask."
            raise journal.refusal(rules.WRONG_PIXELS, message, file)
        seen.add(segment_id)
        is_crowd = bool(flags & _IGNORE_OR_CROWD)
        if red or (unlabeled is not None and not is_crowd):
            entry = {"id": segment_id, "category_id": red or unlabeled, "iscrowd": int(is_crowd)}
            entries[value] = entry | {name: 1 for name, bit in _FLAGS.items() if flags & bit}
    return folders.segments_of(runs, entries)
