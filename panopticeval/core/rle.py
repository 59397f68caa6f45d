"""COCO's compressed run-length text, for all of an image's masks at once.

The text lists alternate counts of background and mask pixels, column by column. From the fourth
on, each is stored as its difference from the one two before, five bits to a character.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.core.jit import at, inlined, kernel
from panopticeval.core.runs import Runs
from panopticeval.core.scratch import scratch
from panopticeval.core.tables import Ragged, offsets_of
from panopticeval.core.transposing import transpose
from panopticeval.typedefs import Array

_ZERO, _MORE, _SIGN = 48, 32, 16
_LONGEST_COUNT = 7  # characters, for a signed difference of up to MAX_PIXELS
_POSITION, _SEEN, _EARLIER, _LATEST, _CURSOR = range(5)


class BadRleError(Exception):
    """Carries the place of a text that is malformed, or does not cover the image exactly."""


def encode_segments(runs: Runs, segment_ids: Sequence[int]) -> list[str]:
    """The text of each of these segments, which are all the non-zero ids of a 2-D mask."""
    columns, ids = transpose(runs), np.array([0, *sorted(segment_ids)])
    owners = ids.searchsorted(columns.ids)
    room = _LONGEST_COUNT * (2 * np.bincount(owners, minlength=len(ids)) + 1)
    starts = room.cumsum() - room
    states = np.zeros((len(ids), 5), np.int64)
    states[:, _CURSOR] = starts
    text = scratch("rle", int(starts[-1] + room[-1]), np.uint8)
    _encode(columns.ends, owners, states, text)
    bounds = zip(ids.tolist(), starts.tolist(), states[:, _CURSOR].tolist(), strict=True)
    texts = {i: str(text.data[start:stop], "ascii") for i, start, stop in bounds}
    return [texts[i] for i in segment_ids]


def decode_spans(texts: Sequence[bytes], pixels: int) -> Ragged:
    """Each mask's (start, stop) rows of column-major positions. Any bytes are safe to give."""
    text = np.frombuffer(bytearray().join(texts), np.uint8)
    spans, offsets = np.empty((len(text) // 2, 2), np.int64), np.zeros(len(texts) + 1, np.int64)
    sound = _decode(text, offsets_of(map(len, texts)), pixels, spans, offsets)
    if sound < len(texts):
        raise BadRleError(sound)
    return Ragged(spans[: offsets[-1]], offsets)


@inlined
def _append(states: Array, owner: int, stop: int, text: Array) -> None:
    """Write the count that takes a mask from its position to `stop`."""
    row = at(owner)
    count = int(stop - states[row, _POSITION])
    value = count - int(states[row, _EARLIER]) if states[row, _SEEN] > 2 else count
    cursor, more = states[row, _CURSOR], True
    while more:
        more = not -_SIGN <= value < _SIGN
        text[at(cursor)] = _ZERO + (value & 31) + (_MORE if more else 0)
        value >>= 5
        cursor += 1
    states[row, _POSITION], states[row, _CURSOR] = stop, cursor
    states[row, _EARLIER], states[row, _LATEST] = states[row, _LATEST], count
    states[row, _SEEN] += 1


@kernel
def _encode(ends: Array, owners: Array, states: Array, text: Array) -> int:
    start = 0
    for run in range(len(ends)):
        owner = owners[run]
        if run + 1 < len(ends) and owners[run + 1] == owner:
            continue  # counts run on from one column into the next
        _append(states, owner, start, text)
        start = int(ends[run])
        _append(states, owner, start, text)
    for owner in range(len(states)):
        if states[owner, _POSITION] < start:
            _append(states, owner, start, text)
    return 0


@kernel
def _decode(text: Array, text_offsets: Array, pixels: int, spans: Array, offsets: Array) -> int:
    """Return how many masks precede the first bad one."""
    found = 0
    for mask in range(len(offsets) - 1):
        position, seen, earlier, latest, count, shift = 0, 0, 0, 0, 0, 0
        for place in range(text_offsets[mask], text_offsets[mask + 1]):
            code = int(np.int64(text[at(place)])) - _ZERO
            if not 0 <= code < 2 * _MORE or shift == 5 * _LONGEST_COUNT:
                return mask
            count |= (code & 31) << shift
            shift += 5
            if code & _MORE:
                continue
            count += (earlier if seen > 2 else 0) - (1 << shift if code & _SIGN else 0)
            if not 0 <= count <= pixels - position:
                return mask
            if seen & 1 and count:
                spans[at(found), 0], spans[at(found), 1] = position, position + count
                found += 1
            position, seen, earlier, latest = position + count, seen + 1, latest, count
            count, shift = 0, 0
        if shift or position != pixels:
            return mask
        offsets[mask + 1] = found
    return len(offsets) - 1
