"""ScanNet's classes, in the files of `rooms`. Its truth has NYU40 ids, and predictions 0 to 19."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from panopticeval.checks.findings import Reporter
from panopticeval.formats import rooms
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading

_NAMES = (
    "wall floor cabinet bed chair sofa table door window bookshelf picture counter desk curtain "
    "refrigerator showercurtrain toilet sink bathtub otherfurniture"
)
_NYU40_IDS = [*range(1, 13), 14, 16, 24, 28, 33, 34, 36, 39]
_TRUTH_CLASSES = np.array(
    [_NYU40_IDS.index(i) if i in _NYU40_IDS else rooms.VOID for i in range(42)]
)
AXES = 1
MAPS = (*rooms.FOLDERS, *rooms.MAPPED)
CATEGORIES = rooms.categories_from_zero(_NAMES.split(), things=range(2, 20))
label = partial(rooms.label_room, CATEGORIES, _TRUTH_CLASSES)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    return rooms.open_rooms(path, reading, CATEGORIES, _TRUTH_CLASSES)
