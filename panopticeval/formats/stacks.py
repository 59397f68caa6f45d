"""One .npy file of all images, N×H×W×channels, read an image at a time.

Its benchmarks score classes and whole nuclei apart, so for them an image is read as
planes of one volume, the last of which holds the whole nuclei. Otherwise it is one plane.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.label_arrays import (
    Labeller,
    as_labels,
    check_size,
    ids_in,
    reader,
    segment_rows,
    wrong,
)
from panopticeval.io.archives import in_archive
from panopticeval.io.files import files_in, is_folder, open_binary
from panopticeval.io.numpy_files import HEADER_BYTES, read_header
from panopticeval.text import reason, some
from panopticeval.typedefs import Array

# An id is `class << CLASS_SHIFT | instance`, plus WHOLE on the last plane.
CLASS_SHIFT, WHOLE = 32, 1 << 40
_MOST_BYTES_HELD = 200 << 20
_ABOVE = f"above {_MOST_BYTES_HELD >> 20} MB it must be"


class Slot(NamedTuple):
    """Where an image lies. `held` is the image itself, where the file cannot be read in pieces."""

    file: str
    start: int
    dtype: np.dtype
    shape: tuple[int, ...]  # of the whole stack
    held: Array | None


def find_stack(path: Path, name: str) -> Path | None:
    """The one file of this name below a folder."""
    found = [own for own in files_in(path) if own.rpartition("/")[2].lower() == name]
    if len(found) > 1:
        raise PanopticEvalError(f"{path} holds {some(found)}. Name one: {path / found[0]}")
    return path / found[0] if found else None


def open_stack(
    path: Path,
    name: str,
    channels: Sequence[int],
    label: Labeller,
    classes: Classes,
    report: Reporter,
) -> Dataset:
    """`path` is the file, or a folder with the file `name`. Images are numbered from 0."""
    file = find_stack(path, name) if is_folder(path) else path
    if file is None:
        raise PanopticEvalError(f"{path} holds no {name}. Name the .npy file itself.")
    try:
        slots = _slots(file, channels)
    except (OSError, ValueError, EOFError) as error:
        message = f"cannot be read as a stack: {reason(error)}."
        raise wrong(ImageLog(report.about(file)), message) from None
    images = Images.of_stems(map(str, range(len(slots))))
    masks = Masks(each_image(reader(_load, label)), slots, file_of=attrgetter("file"))
    return Dataset(file, images, masks, classes)


def _slots(path: Path, channels: Sequence[int]) -> list[Slot]:
    place = in_archive(path)
    member = None if place is None else place.members.get(place.name)
    if member and member.file_size > _MOST_BYTES_HELD:
        raise ValueError(f"{_ABOVE} unzipped")
    with open_binary(path) as file:
        shape, by_column, dtype, start = read_header(file.read(HEADER_BYTES))
        if len(shape) != 4 or shape[3] not in channels or dtype.kind not in "iuf" or 0 in shape:
            wanted = " or ".join(map(str, channels))
            raise ValueError(f"it holds {dtype} of shape {shape}, not numbers of N×H×W×{wanted}")
        size = math.prod(shape[1:]) * dtype.itemsize
        if file.seek(0, os.SEEK_END) != start + shape[0] * size:
            raise ValueError(f"it is cut short, or too long, for its shape, {shape}")
        held = [None] * shape[0]
        if by_column or member:
            if shape[0] * size > _MOST_BYTES_HELD:
                raise ValueError(f"{_ABOVE} in C order, as numpy.ascontiguousarray gives")
            file.seek(0)
            held = list(np.load(file))
    name = os.path.abspath(path)
    return [Slot(name, start + at * size, dtype, shape, own) for at, own in enumerate(held)]


def _load(slot: Slot, log: ImageLog) -> Array:
    if slot.held is not None:
        return slot.held
    try:  # a map of one image: one of the whole file would keep all that was read in memory
        return np.asarray(np.memmap(slot.file, slot.dtype, "r", slot.start, slot.shape[1:]))
    except (OSError, ValueError) as error:
        raise wrong(log, f"cannot be read: {error}.") from None


def channel_runs(image: Array, channels: Sequence[int], log: ImageLog) -> tuple[Runs, Array]:
    """Runs along which no channel changes, and their labels in the first `min(channels)`."""
    if image.ndim != 3 or image.shape[2] not in channels:
        wanted = " or ".join(map(str, channels))
        raise wrong(log, f"has shape {image.shape}, and not H×W×{wanted}.")
    check_size(image.shape, log)
    (height, width, count), flat = image.shape, image.ravel()
    is_last = np.zeros(height * width, np.bool_)
    is_last[np.flatnonzero(flat[count:] != flat[:-count]) // count] = True
    is_last[width - 1 :: width] = True
    lasts = np.flatnonzero(is_last)
    labels = as_labels(flat.reshape(-1, count).take(lasts, axis=0)[:, : min(channels)], log)
    return Runs((height, width), (lasts + 1).astype(np.int32), labels[:, 0]), labels.T


def layers(runs: Runs, planes: Array, whole: Array) -> Segmentation:
    """`planes` has a row of ids for each plane of classes, and `whole` one for whole nuclei."""
    ids = np.concatenate([planes.ravel(), (whole | WHOLE) * (whole > 0)])
    starts = np.arange(len(planes) + 1, dtype=np.int32) * runs.ends[-1]
    ends = (starts[:, None] + runs.ends).ravel()
    volume = Runs((len(starts), *runs.shape), ends, ids).relabel(ids)
    # Whole nuclei have no class, and are given the first.
    found = ids_in(volume)
    return Segmentation(
        volume, segment_rows(found, np.where(found & WHOLE, 1, found >> CLASS_SHIFT))
    )


def one_plane(runs: Runs, ids: Array) -> Segmentation:
    """With ids from 1, which any format can store."""
    found, places = np.unique(np.append(0, ids), return_inverse=True)
    rows = segment_rows(np.arange(1, len(found)), found[1:] >> CLASS_SHIFT)
    return Segmentation(runs.relabel(places[1:]), rows)
