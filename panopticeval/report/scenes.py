"""An image's masks as pictures, whole or in crops; and the pictures of a dataset's listing."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.formats.dataset import Dataset
from panopticeval.report.choosing import ESSENTIAL, choose
from panopticeval.report.drawing import Region
from panopticeval.report.listing import Pictures
from panopticeval.report.panels import LONGEST_SIDE, Cell, Note, Panel, Picture, Window, picture_of
from panopticeval.report.pictures import photograph_at
from panopticeval.typedefs import Array

PAGE_BYTES = 9_500_000
ROW_BYTES = 1_100  # of a table's row for a category or a slice
_SIDE = 168  # of a crop, where there are a thousand
_LARGEST_SIDE = 640
_CROPS, _MOST_CROPS = 600, 1500
_OPENED_IMAGES = 300
_OPENED_PIXELS = 600_000_000
_LONGEST_ROW = 256
_CARD_BYTES = 20


class Pictured(NamedTuple):
    whole: Picture | None
    crops: list[Picture]  # none where the whole, at its own size, serves in their place


class Scene(NamedTuple):
    """The arguments of `picture_of`. Panels that are `whole_only` are left out of crops."""

    masks: Sequence[Runs]
    panels: Sequence[Panel]
    note: Callable[[int], Note]
    photograph: Path | None
    whole_only: Sequence[Panel] = ()

    def pictured(self, windows: Sequence[Window], side: int, *, is_whole: bool) -> Pictured:
        shape, whole = self.masks[0].shape, None
        photograph = photograph_at(self.photograph, shape)
        is_cheaper = math.prod(shape) <= 1.5 * side * side * len(set(windows))
        if is_whole or (is_cheaper and max(shape) <= LONGEST_SIDE):
            whole = picture_of(self.masks, [*self.panels, *self.whole_only], self.note, photograph)
            if whole.size == shape[::-1]:
                return Pictured(whole, [])
        crops = {
            window: picture_of(self.masks, self.panels, self.note, photograph, window)
            for window in set(windows)
        }
        return Pictured(whole, [crops[window] for window in windows])

    def windows_around(self, values: Sequence[int], side: int) -> list[Window]:
        """Around each of these values in all of the masks; for 0, the whole image."""
        shape, measured = self.masks[0].shape, list(map(measure, self.masks))
        ids = np.concatenate([own.ids for own in measured])
        boxes = np.concatenate([own.boxes for own in measured])
        whole = Window.whole(shape)._replace(longest=2 * side)
        return [
            Window.around(boxes[ids == value], shape, side) if value and value in ids else whole
            for value in values
        ]


def can_picture(mask: Runs) -> bool:
    """Not a volume, nor the points of a scan, which are read as one long row."""
    return len(mask.shape) == 2 and (mask.shape[0] > 1 or mask.shape[1] <= _LONGEST_ROW)


def segment_panel(caption: str, regions: Sequence[Region], mask: int) -> Panel:
    """Shows one of the masks, whose values are the numbers of its notes."""

    def look(cell: Cell) -> tuple[Region, int]:
        return regions[cell[mask]], cell[mask]

    return Panel(caption, look)


def crop_side(crops: int) -> int:
    """The fewer there are, the larger each."""
    return round(min(_LARGEST_SIDE, _SIDE * math.sqrt(1000 / max(1, crops))))


def as_list(given: Any) -> list[Any]:
    """Of a keyword that takes one value or several."""
    return [] if given is None else [given] if np.ndim(given) == 0 else list(given)


def images_named(words: Sequence[Any], datasets: Sequence[Dataset]) -> list[int]:
    """Numbered through the datasets. Splits may share an id, which then names an image in each."""
    found = []
    for word in words:
        start, own = 0, []
        for dataset in datasets:
            own += [start + at for at in dataset.images.index.find(word)]
            start += len(dataset)
        if not own:
            raise PanopticEvalError(f"No image has the id or file name {word!r}.")
        found += own
    return found


class PicturedRows(NamedTuple):
    pictures: list[Picture]
    rows: Pictures
    whole: dict[int, int]  # by scene


def picture_rows(
    scene_of: Callable[[int], Scene | None],
    scenes: Array,
    notes: Array,
    *,
    essential: int,
    whole: Sequence[int],
    room: int,
) -> PicturedRows:
    """Picture the first rows of a listing in `room` bytes, after the scenes that are to be `whole`.

    Each row has a scene, and a note there or 0. To save time only so many scenes are opened,
    except for the first `essential` rows.
    """
    turns = np.arange(len(scenes), dtype=float)
    turns[:essential] = ESSENTIAL
    chosen = choose(turns, scenes, _CROPS, _OPENED_IMAGES)[:_MOST_CROPS].tolist()
    rows_of = defaultdict[int, list[int]](list, {number: [] for number in whole})
    for row in chosen:
        rows_of[int(scenes[row])].append(row)
    side, pixels = crop_side(len(chosen)), 0
    wholes, crops = dict[int, Picture](), dict[int, Picture]()
    for number, rows in rows_of.items():
        scene = scene_of(number) if pixels < _OPENED_PIXELS else None
        if scene is None:
            continue
        pixels += math.prod(scene.masks[0].shape)
        windows = scene.windows_around(notes[rows].tolist(), side)
        found = scene.pictured(windows, side, is_whole=number in whole)
        if found.whole is not None:
            wholes[number] = found.whole
        if found.whole is None or found.crops:
            crops.update(zip(rows, found.crops, strict=True))
        else:  # at its own size, it shows every row
            crops.update(dict.fromkeys(np.flatnonzero(scenes == number).tolist(), found.whole))
    numbers: dict[Picture, int] = {}

    def keep(picture: Picture, reserved: int = 0) -> bool:
        nonlocal room
        size = _CARD_BYTES + (0 if picture in numbers else picture.bytes)
        if size > room - reserved:
            return False
        room -= size
        numbers.setdefault(picture, len(numbers))
        return True

    for_crops = room // 2
    kept_whole, kept_rows = {}, {}
    for number in whole:
        if number in wholes and keep(wholes[number], for_crops):
            kept_whole[number] = numbers[wholes[number]]
    for row, picture in sorted(crops.items()):
        if keep(picture):
            kept_rows[row] = numbers[picture], [int(notes[row])] if notes[row] else []
    return PicturedRows(list(numbers), kept_rows, kept_whole)
