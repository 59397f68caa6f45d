"""S3DIS's classes, in the files of `rooms`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from panopticeval.checks.findings import Reporter
from panopticeval.formats import rooms
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading

_NAMES = "ceiling floor wall beam column window door table chair sofa bookcase board clutter"
AXES = 1
MAPS = (*rooms.FOLDERS, *rooms.MAPPED)
CATEGORIES = rooms.categories_from_zero(_NAMES.split(), things=range(7, 12))
label = partial(rooms.label_room, CATEGORIES, None)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    return rooms.open_rooms(path, reading, CATEGORIES)
