"""The truth or the prediction of one image, in the form that a record is made from."""

from __future__ import annotations

import functools
import struct
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from deflate import crc32

from panopticeval.core.counting import lists_exactly
from panopticeval.core.runs import Runs
from panopticeval.core.tables import SEGMENT
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.formats.panoptic import Panoptic
from panopticeval.typedefs import Array

# SEGMENT without padding. Stored states hold it, so a change needs a new format version.
ENTRY = np.dtype(
    [
        ("id", "<i8"),
        ("category", "<i8"),
        ("area", "<f8"),
        ("score", "<f8"),
        ("crowd", "?"),
        ("fused", "?"),
    ]
)
TRUTH_BYTES = 256 << 20
_OBJECT_BYTES = 600  # that a PackedSide takes besides its contents
_FEW = 256  # segments, up to which a layout is worth keeping


class PackedSide(NamedTuple):
    runs: Runs
    entries: bytes  # ENTRY rows as listed, with categories as positions
    checksum: int
    is_regular: bool  # each id of the mask is listed once, and no other
    largest_id: int  # of the entries

    @classmethod
    def of(cls, panoptic: Panoptic, position_of: Mapping[int, int]) -> PackedSide:
        """Raises KeyError for an unknown category. For few rows, struct is quicker than NumPy."""
        runs, given = panoptic.given_runs, panoptic.given_segments
        count = len(given) // SEGMENT.itemsize
        padded, packed = (_layouts if count <= _FEW else _layouts.__wrapped__)(count)
        fields = list(padded.unpack(given))
        fields[1::3] = map(position_of.__getitem__, fields[1::3])
        largest = max(fields[::3]) if count else 0
        return cls(runs, packed.pack(*fields), _checksum(runs), panoptic.is_regular, largest)

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> PackedSide:
        runs = Runs.filled(shape)
        return cls(runs, b"", _checksum(runs), True, 0)

    @property
    def segments(self) -> Array:
        return np.frombuffer(self.entries, ENTRY)


class Truths:
    """A dataset's truths, of which the first TRUTH_BYTES are kept for later epochs.

    None is ever dropped: an epoch would need each just after its turn to go had come.
    """

    def __init__(self, dataset: PanopticDataset) -> None:
        self._dataset, self._room = dataset, TRUTH_BYTES
        self._kept: dict[int, PackedSide] = {}

    def __getitem__(self, index: int) -> PackedSide:
        if (side := self._kept.get(index)) is None:
            runs, segments, _ = self._dataset.listing(index)
            is_regular = lists_exactly(segments.tobytes(), runs)
            entries, largest = segments.astype(ENTRY).tobytes(), int(segments["id"].max(initial=0))
            side = PackedSide(runs, entries, _checksum(runs), is_regular, largest)
            self._keep(index, side)
        return side

    def _keep(self, index: int, side: PackedSide) -> None:
        size = side.runs.ends.nbytes + side.runs.ids.nbytes + len(side.entries) + _OBJECT_BYTES
        if size <= self._room:
            self._kept[index], self._room = side, self._room - size


class LatestTruth(Truths):
    """For a single pass, in which no truth is needed after its turn."""

    def _keep(self, index: int, side: PackedSide) -> None:
        self._kept = {index: side}


@functools.lru_cache(_FEW + 1)
def _layouts(count: int) -> tuple[struct.Struct, struct.Struct]:
    """Of so many SEGMENT rows and ENTRY rows, each as its id, its category and the rest."""
    return struct.Struct("<" + "qq18s6x" * count), struct.Struct("<" + "qq18s" * count)


def _checksum(runs: Runs) -> int:
    return crc32(runs.ids, crc32(runs.ends, _shape_checksum(runs.shape)))


@functools.lru_cache(1024)
def _shape_checksum(shape: tuple[int, ...]) -> int:
    return crc32(repr(tuple(map(int, shape))).encode())
