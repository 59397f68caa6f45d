"""Which images a conversion keeps, and what their photographs are called."""

from __future__ import annotations

import json
import ntpath
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats.folders import files_in, pair_files
from panopticeval.formats.source import Picture
from panopticeval.io.files import MAX_JSON_BYTES, read_limited
from panopticeval.text import counted, some

_PHOTOGRAPHS = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")


def keep_images(pictures: list[Picture], given: Path | Sequence[int | str]) -> list[Picture]:
    """The images that a list names by id, file name or video, in the source's order."""
    words = _read_list(given) if isinstance(given, Path) else list(map(str, given))
    where = given if isinstance(given, Path) else "keep_images"
    by_id = {str(picture.image_id): {at} for at, picture in enumerate(pictures)}
    by_video: dict[str, set[int]] = {}
    by_name: dict[str, set[int]] = {}
    by_tail: dict[str, set[int]] = {}
    for at, picture in enumerate(pictures):
        if picture.video is not None:
            by_video.setdefault(str(picture.video), set()).add(at)
        photograph = _without_suffix(picture.entry((0, 0))["file_name"])
        for name in (picture.stem, photograph):
            by_name.setdefault(name, set()).add(at)
            for tail in _tails(name):
                by_tail.setdefault(tail, set()).add(at)
    kept: set[int] = set()
    unknown = []
    for word in words:
        found = by_id.get(word) or by_video.get(word)
        if found is None:
            # The list may give more of the path than the dataset does, or less.
            stem = _without_suffix(word)
            longer = (by_name[tail] for tail in _tails(stem) if tail in by_name)
            found = next(longer, by_tail.get(stem))
            if found is not None and len(found) > 1:
                ids = some([pictures[at].image_id for at in sorted(found)])
                raise PanopticEvalError(f"{where}: {word!r} fits the images {ids}. Give its id.")
        if found is None:
            unknown.append(word)
        kept |= found or set()
    if unknown or not kept:
        problem = f"no image has the id or file name {some(unknown)}" if unknown else "it is empty"
        raise PanopticEvalError(f"{where}: {problem}. List one id or file name on each line.")
    return [pictures[at] for at in sorted(kept)]


def _read_list(path: Path) -> list[str]:
    data = read_limited(path, MAX_JSON_BYTES, Reporter([], "gt", path))
    try:
        lines = data.decode(json.detect_encoding(data)).splitlines()
    except UnicodeDecodeError as error:
        raise PanopticEvalError(
            f"{path} is not Unicode text (byte {error.start}); save it as UTF-8."
        ) from None
    words = (line.strip().strip("\"'") for line in lines if not line.lstrip().startswith("#"))
    return [word for word in words if word]


def _without_suffix(name: str) -> str:
    stem, suffix = ntpath.splitext(name)
    return (stem if suffix.lower() in _PHOTOGRAPHS else name).replace("\\", "/")


def _tails(name: str) -> Iterator[str]:
    """a/b/c, b/c and c."""
    parts = name.split("/")
    return ("/".join(parts[at:]) for at in range(len(parts)))


def name_masks_apart(pictures: list[Picture]) -> list[Picture]:
    """Masks are named after their photographs, or after the image ids where two would clash."""
    if _clash(pictures) is None:
        return pictures
    pictures = [picture._replace(mask_name=f"{picture.image_id}.png") for picture in pictures]
    if clash := _clash(pictures):
        first, second = clash
        both = f"{first.image_id} and {second.image_id}"
        raise PanopticEvalError(f"Images {both} would both be written to {second.stem}.png.")
    return pictures


def _clash(pictures: list[Picture]) -> tuple[Picture, Picture] | None:
    owners: dict[str, Picture] = {}
    for picture in pictures:
        # Names that differ only in case are one file on macOS and Windows.
        if (owner := owners.setdefault(picture.stem.casefold(), picture)) is not picture:
            return owner, picture
    return None


def name_photographs(pictures: list[Picture], folder: Path, report: Reporter) -> list[Picture]:
    """Give each image that has no `file_name` that of the photograph named like its mask."""
    photographs = (name for name in files_in(folder) if name.lower().endswith(_PHOTOGRAPHS))
    names = {posixpath.splitext(name)[0]: name for name in photographs}
    nameless = [p for p in pictures if "file_name" not in p.image and p.video is None]
    stems = pair_files(names, nameless)
    if absent := [p.stem for p in nameless if str(p.image_id) not in stems]:
        message = f"has no photograph for {counted(len(absent), 'mask')}: {some(absent)}."
        report.about(folder)(rules.INPUT_UNUSED, message)
    return [
        picture._replace(image={**picture.image, "file_name": names[stems[key]]})
        if (key := str(picture.image_id)) in stems
        else picture
        for picture in pictures
    ]
