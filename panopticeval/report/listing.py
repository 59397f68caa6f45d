"""Long lists for listing.js, in which each row belongs to an image that can be searched for."""

from __future__ import annotations

import ntpath
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from panopticeval.formats.dataset import Dataset
from panopticeval.io.files import inside_folder
from panopticeval.report.panels import packed
from panopticeval.text import printable
from panopticeval.typedefs import Array

_MOST_ROWS = 150_000  # more would slow the page's opening

# By row: the number of its picture, and the notes to pick out there.
Pictures = dict[int, tuple[int, list[int]]]


class ImageName(NamedTuple):
    id: str
    file_name: str
    split: str


class Listing(NamedTuple):
    data: str  # see `packed`
    rows: int  # the first ones, as many as there was room for
    total: int


def image_names(dataset: Dataset, other: Dataset | None = None) -> list[ImageName]:
    """`other` has the same images, and may list file names where `dataset` does not.

    A page gets passed around, so no name leads out of its folder.
    """
    images, split, names = dataset.images, printable(dataset.split or ""), []
    for at, image_id in enumerate(images.ids):
        name = images.listed_name(at)
        if name is None and other is not None:
            name = other.images.listed_name(at)
        name = name or images.stem(at)
        name = inside_folder(name) or ntpath.basename(name)
        names.append(ImageName(printable(str(image_id)), printable(name), split))
    return names


def listing_of(
    columns: Mapping[str, Array],
    images: Sequence[ImageName],
    room: int,
    *,
    every_image: bool = False,
    **lookups: Sequence[str],
) -> Listing:
    """At most `room` bytes. The column "image" holds places in `images`, and a column that is
    named in `lookups` holds places there. With `every_image`, those without a row are known too."""
    total = len(columns["image"])
    count = min(total, _MOST_ROWS)
    texts = {name: list(map(printable, values)) for name, values in lookups.items()}
    while True:
        rows = {name: _plain(column[:count]) for name, column in columns.items()}
        others = range(len(images)) if every_image and count == total else ()
        places = {image: at for at, image in enumerate(dict.fromkeys([*rows["image"], *others]))}
        rows["image"] = [places[image] for image in rows["image"]]
        known = [images[image] for image in places]
        is_complete = len(known) == len(images)
        data = packed({"rows": rows, "lookups": texts, "images": known, "complete": is_complete})
        if len(data) <= room or not (count or every_image):
            return Listing(data, count, total)
        if not others:
            count = int(0.95 * count * room / len(data))
        every_image = False


def _plain(column: Array) -> list[Any]:
    if column.dtype.kind == "f":
        return np.where(np.isfinite(column), column, np.array(None)).tolist()
    return column.astype(int).tolist() if column.dtype.kind == "b" else column.tolist()
