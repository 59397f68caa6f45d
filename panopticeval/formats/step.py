"""STEP's <sequence>/<frame>.png: red is the class, and 256 G + B the track."""

from __future__ import annotations

from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.runs import Runs
from panopticeval.formats import cityscapes, folders
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import Plan
from panopticeval.formats.source import Source, each_image
from panopticeval.io.files import is_folder
from panopticeval.schema.reading import Reading
from panopticeval.text import natural_order
from panopticeval.typedefs import Record

_CLASSES, _VOID = range(len(cityscapes.LABELS)), 255
_THINGS = (11, 13)  # person and car
_OTHER_CLASSES = (
    "The classes are KITTI-STEP's by default. For others, such as MOTChallenge-STEP's, list them "
    "in --categories FILE, and name those with tracks in --things LIST."
)


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    root = path / "panoptic_maps" if is_folder(path / "panoptic_maps") else path
    folder = folders.split_folder(root, reading.split)
    names = {}
    for stem, name in folders.label_files(folder, report, (".png",)).items():
        sequence, _, frame = stem.rpartition("/")
        if "/" in sequence or not frame.isdecimal():
            raise PanopticEvalError(f"{name} should be <sequence>/<frame number>.png in {folder}.")
        names[f"{sequence or folder.resolve().name}/{frame}"] = name
    frames, split = sorted(names, key=natural_order), folders.split_name(folder)
    return Source(
        folder,
        each_image(_read),
        [*frames],
        [names[frame] for frame in frames],
        [f"{frame}.png" for frame in frames],
        folder,
        {frame: {"file_name": f"{frame.partition('/')[2]}.png"} for frame in frames},
        [frame.partition("/")[0] for frame in frames],
        cityscapes.categories(_CLASSES, _THINGS),
        merges_stuff=False,
        assumes_categories=True,
        image_folders=folders.first_folder(folder, f"../../images/{split}"),
        split=split,
    )


def _read(file: str, image: Record, plan: Plan, journal: Journal) -> tuple[Runs, list[Record]]:
    runs = folders.read_channels(file, journal)
    values = folders.areas_of(runs)
    entries: dict[int, Record] = {}
    for value in (value for value in values if value & 255 != _VOID):
        label, track = value & 255, (value & 0xFF00) | value >> 16
        if label not in plan.targets:
            message = f"has {label} in its red channel, which is not a STEP class."
            raise journal.refusal(rules.WRONG_PIXELS, message, file, _OTHER_CLASSES)
        is_thing = plan.is_thing(label)
        if track and not is_thing and plan.targets[label] is not None:
            if label not in _THINGS:
                name = plan.categories.names[plan.position_of[label]]
                message = f"has tracks on class {label}, {name!r}, which is stuff."
                raise journal.refusal(rules.AMBIGUOUS_LABELS, message, file, _OTHER_CLASSES)
            journal.unstored.add("tracks of stuff")
        # Made of class and track alone, so that it is the same in every frame.
        segment_id = (label + 1) << 16 | (track if is_thing else 0)
        is_crowd = is_thing and not track
        entries[value] = {"id": segment_id, "category_id": label, "iscrowd": int(is_crowd)}
    return folders.segments_of(runs, entries)
