"""Twins: files that were made from one photograph, told by their names or by their looks."""

from __future__ import annotations

import hashlib
import io
import math
import os
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from panopticeval.core.linking import components
from panopticeval.data.run import Run
from panopticeval.formats.images import split_extension
from panopticeval.io.files import read_bytes
from panopticeval.io.serving import until_stopped
from panopticeval.io.workers import Repaying, chunks, run_interpreted, run_jobs
from panopticeval.typedefs import Array

# Roboflow writes NAME.jpg as NAME_jpg.rf.HASH.jpg, and does so again each time it is uploaded.
_ROBOFLOW = re.compile(r"(_(jpe?g|png|tiff?|bmp|webp))*[._-]rf[._-][0-9a-f]{32}.*")
_WORDS = "aug(mented)?|copy|crop(ped)?|[hv]?flip(ped)?|resized|rotated|scaled"
_DERIVED = re.compile(rf"(( - |[ _-])({_WORDS})([ _-]?\d{{1,3}})?){{1,4}}$")
# More than this many files NAME_crop_N are a series, and NAME is no photograph.
_LARGEST_FAMILY = 16
_LONGEST_NAME = 1000


def original_names(file_names: Sequence[str | None]) -> list[str | None]:
    """For each file that is named as a copy or has one, what the original was called."""
    names = [(name or "")[-_LONGEST_NAME:].casefold() for name in file_names]
    stems = [split_extension(name)[0] for name in names]
    uploads = [_ROBOFLOW.sub("", stem) for stem in stems]
    bases = [_DERIVED.sub("", upload) for upload in uploads]
    present = dict(zip(uploads, bases, strict=True))
    sizes = Counter(base for upload, base in present.items() if base != upload)

    def original(stem: str, upload: str, base: str) -> str | None:
        # "leaf_crop_1" and "leaf_crop_2" are two leaves, unless there is a "leaf".
        if 0 < sizes[base] <= _LARGEST_FAMILY and (base in present or re.search(r"\d", base)):
            return base
        return f"{upload}.rf" if upload != stem else None

    return list(map(original, stems, uploads, bases))


# Of 256 bits, recoloured copies differ in up to about 30, and unrelated photographs in over 60.
_MOST_BITS = 32
_REPAYING_PHOTOGRAPHS = Repaying(fork=50, spawn=250)
_SIDE, _BLOCK = 32, 4
# A hash for each of the eight ways to flip and turn a picture, in the order of `_turned`.
_LOOK = np.dtype([("hashes", "u1", (8, 32)), ("thumbnail", "u1", (_SIDE, _SIDE))])
_COSINES = np.cos(np.pi * np.arange(16)[:, None] * (np.arange(2 * _SIDE) + 0.5) / (2 * _SIDE))
_ONES = np.array([value.bit_count() for value in range(256)], np.uint8)


def picture_keys(paths: Sequence[Path | None], run: Run | None = None) -> list[Hashable]:
    """A key that each photograph shares with its twins and theirs; None where there is no file.

    Who shares a key does not depend on the order of `paths`, so `validate` finds no twins that
    `split` missed.
    """
    run = run or Run()
    spans, seen = chunks(len(paths), run.workers), list[bytes | None]()
    whole = [os.path.abspath(path) if path else None for path in paths]
    jobs = [whole[span.start : span.stop] for span in spans]
    if run.executor is None:
        parts = run_interpreted(_look_at, jobs, run.workers, len(paths), _REPAYING_PHOTOGRAPHS)
    else:
        parts = run_jobs(_look_at, jobs, run.workers, run.executor)
    for part in parts:
        seen += part
        if run.progress is not None:
            run.progress(len(seen), len(paths))
    distinct = sorted({look for look in seen if look and len(look) == _LOOK.itemsize})
    looks = np.frombuffer(b"".join(distinct), _LOOK)
    pairs = near_pairs(looks["hashes"])
    confirmed = [
        part[_are_copies(looks["thumbnail"], part)]
        for part in np.array_split(pairs, len(pairs) // 4096 + 1)
    ]
    groups = components(len(looks), np.concatenate(confirmed)[:, :2]) + 1
    group_of: dict[bytes | None, int] = dict(zip(distinct, groups.tolist(), strict=True))
    return [group_of.get(look, look) for look in seen]


def _look_at(paths: list[str | None]) -> list[bytes | None]:
    return [_look(path) if path else None for path in until_stopped(paths)]


def _look(path: str) -> bytes | None:
    """A _LOOK; or, for a file that shows nothing, a digest that only exact copies share."""
    from PIL import Image

    try:
        data = read_bytes(path)
    except (OSError, ValueError):
        return None
    try:
        with Image.open(io.BytesIO(data)) as image:
            draft = image.draft("L", (2 * _SIDE,) * 2)  # a JPEG is decoded at an eighth of its size
            box = draft[1] if draft else None
            grey = image.convert("F").resize((2 * _SIDE,) * 2, Image.Resampling.BILINEAR, box)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return hashlib.sha256(data).digest()
    pixels = np.asarray(grey)
    low, high = pixels.min(), pixels.max()
    if not high - low > 0.02 * abs(high):
        return hashlib.sha256(data).digest()
    pixels = ((pixels - low) * (255 / (high - low))).round().astype(np.uint8)  # of any bit depth
    bits = [_hash(_turned(pixels, way)) for way in range(4)]
    thumbnail = Image.fromarray(pixels).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    # The hash of a transposed picture is the transposed hash.
    return np.packbits([*bits, *(own.T for own in bits)]).tobytes() + thumbnail.tobytes()


def _hash(pixels: Array) -> Array:
    """pHash: which of the 16x16 lowest frequencies lie above their median. ImageHash gives the
    same, but needs SciPy, whose install replaces NumPy 1."""
    frequencies = _COSINES @ pixels @ _COSINES.T
    return frequencies > np.median(frequencies)


def _turned(pictures: Array, way: int) -> Array:
    flipped = pictures[..., :: -1 if way & 2 else 1, :: -1 if way & 1 else 1]
    return flipped.swapaxes(-1, -2) if way & 4 else flipped


def near_pairs(hashes: Array) -> Array:
    """Rows of (one, other, way): turned that way, one has nearly the other's hash.

    Each round sorts by eight random bytes of the hashes, and compares only neighbours. A near pair
    meets in about one round of n^(1/4), so the work grows as n^(5/4) log n, even where a fixed
    camera makes all hashes alike.
    """
    count, random = len(hashes), np.random.RandomState(0)  # its numbers never change
    asked, known = hashes.reshape(-1, 32), hashes[:, 0]
    found = [np.empty(0, np.int64)]
    for _ in range(max(16, math.ceil(3 * count**0.25)) if count else 0):
        keys = np.ascontiguousarray(asked[:, random.permutation(32)[:8]]).view(">u8")[:, 0]
        keys = keys.astype(np.uint64)
        order = np.argsort(keys[::8], kind="stable")
        places = keys[::8][order].searchsorted(keys)
        for step in (-1, 0, 1):
            others = order[(places + step).clip(0, count - 1)]
            # Most are far apart, which their first bytes show.
            near = np.flatnonzero(_distance(asked[:, :8], known[others, :8]) <= _MOST_BITS // 2)
            near = near[near // 8 != others[near]]
            near = near[_distance(asked[near], known[others[near]]) <= _MOST_BITS]
            found.append(near * count + others[near])
    turned, other = np.divmod(np.unique(np.concatenate(found)), max(count, 1))
    return np.stack([turned // 8, other, turned % 8], axis=1)


def _distance(hashes: Array, others: Array) -> Array:
    return _ONES[hashes ^ others].sum(axis=1, dtype=np.int16)


def _are_copies(thumbnails: Array, pairs: Array) -> Array:
    """A copy differs from its original about equally all over. Two shots from a fixed camera
    differ in one place, where something moved, which the hash overlooks."""
    ones = thumbnails[pairs[:, 0]]
    for way in range(1, 8):
        ones[pairs[:, 2] == way] = _turned(ones[pairs[:, 2] == way], way)
    one, other = _blocks(ones), _blocks(thumbnails[pairs[:, 1]])
    overall = np.sqrt(np.square(one - other).mean(axis=(1, 2)))
    one, other = (blocks - blocks.mean(axis=2, keepdims=True) for blocks in (one, other))
    variances = np.square(one).mean(axis=2), np.square(other).mean(axis=2)
    explained = np.square((one * other).mean(axis=2)) / (variances[0] * variances[1] + 1e-9)
    # What is left in the worst block, once its own brightness and contrast are allowed for.
    worst = np.sqrt((np.maximum(*variances) * (1 - explained)).max(axis=1).clip(0))
    return worst < 0.08 + 1.5 * overall


def _blocks(thumbnails: Array) -> Array:
    """(n, blocks, pixels), with a mean of 0 and a deviation of 1 in each thumbnail."""
    across = _SIDE // _BLOCK
    blocks = thumbnails.reshape(-1, across, _BLOCK, across, _BLOCK).swapaxes(2, 3)
    blocks = blocks.reshape(-1, across**2, _BLOCK**2).astype(np.float32)
    blocks -= blocks.mean(axis=(1, 2), keepdims=True)
    return blocks / np.sqrt(np.square(blocks).mean(axis=(1, 2), keepdims=True) + 1e-9)
