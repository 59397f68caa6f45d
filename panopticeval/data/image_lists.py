"""The images that a list keeps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats.folders import photograph_stem
from panopticeval.formats.source import Source
from panopticeval.io.files import read_lines
from panopticeval.text import some
from panopticeval.typedefs import Array


def keep_images(source: Source, given: Path | Sequence[int | str]) -> Array:
    """The images that a list names by id, file name or video, in the source's order."""
    words = read_lines(given) if isinstance(given, Path) else list(map(str, given))
    where = given if isinstance(given, Path) else source.path
    by_id = {str(image_id): {at} for at, image_id in enumerate(source.image_ids)}
    by_video: dict[str, set[int]] = {}
    by_name: dict[str, set[int]] = {}
    by_tail: dict[str, set[int]] = {}
    for at in range(len(source)):
        if source.videos:
            by_video.setdefault(str(source.videos[at]), set()).add(at)
        photograph = photograph_stem(source.file_name(at))
        for name in (source.stem(at), photograph):
            by_name.setdefault(name, set()).add(at)
            for tail in _tails(name):
                by_tail.setdefault(tail, set()).add(at)
    kept: set[int] = set()
    unknown = []
    for word in words:
        found = by_id.get(word) or by_video.get(word)
        if found is None:
            # The list may give more of the path than the dataset does, or less.
            stem = photograph_stem(word)
            longer = (by_name[tail] for tail in _tails(stem) if tail in by_name)
            found = next(longer, by_tail.get(stem))
            if found is not None and len(found) > 1:
                ids = some([source.image_ids[at] for at in sorted(found)])
                raise PanopticEvalError(f"{where}: {word!r} fits the images {ids}. Give its id.")
        if found is None:
            unknown.append(word)
        kept |= found or set()
    if unknown or not kept:
        problem = (
            f"no image has the id or file name {some(unknown)}" if unknown else "the list is empty"
        )
        advice = " List one id or file name on each line." * isinstance(given, Path)
        raise PanopticEvalError(f"{where}: {problem}.{advice}")
    return np.array(sorted(kept))


def _tails(name: str) -> Iterator[str]:
    """a/b/c, b/c and c."""
    parts = name.split("/")
    return ("/".join(parts[at:]) for at in range(len(parts)))
