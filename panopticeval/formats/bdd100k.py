"""BDD100K's bitmasks: red is the category, green holds flags, and 256 B + A is the segment."""

from __future__ import annotations

from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
from panopticeval.formats import folders
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import BACKGROUND, Plan
from panopticeval.formats.source import Source
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import Reading
from panopticeval.typedefs import Record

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


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    within = folders.first_folder(path, "labels/pan_seg/bitmasks", "pan_seg/bitmasks", "bitmasks")
    folder = folders.split_folder(within[0] if within else path, reading.split)
    source = folders.source_of_files(folder, reading, report, _read, (".png",))
    names = enumerate(f"{_STUFF},{_THINGS}".split(","), 1)
    source.categories = Categories.from_records(
        [{"id": i, "name": name, "isthing": i >= _FIRST_THING} for i, name in names]
    )
    source.merges_stuff, source.has_background = False, reading.zero == "background"
    source.split = folders.split_name(folder)
    source.image_folders = folders.first_folder(folder, f"../../../../images/10k/{source.split}")
    return source


def _read(file: str, image: Record, plan: Plan, journal: Journal) -> tuple[Runs, list[Record]]:
    runs = folders.read_channels(file, journal, alpha=True)
    entries: dict[int, Record] = {}
    seen = {0}
    for value in folders.areas_of(runs):
        label, flags, high, low = value.to_bytes(4, "little")
        if not (segment_id := high << 8 | low):
            continue
        if segment_id in seen:
            message = f"id {segment_id} has two values of red or green, so this is no bitmask."
            raise journal.refusal(rules.WRONG_PIXELS, message, file)
        seen.add(segment_id)
        is_crowd = bool(flags & _IGNORE_OR_CROWD)
        if label or (BACKGROUND in plan.targets and not is_crowd):
            entry = {"id": segment_id, "category_id": label or BACKGROUND, "iscrowd": int(is_crowd)}
            entries[value] = entry | {name: 1 for name, bit in _FLAGS.items() if flags & bit}
    return folders.segments_of(runs, entries)
