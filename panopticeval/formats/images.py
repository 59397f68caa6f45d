"""A dataset's images, and the one way in which a name or an id leads to an image."""

from __future__ import annotations

import contextlib
import ntpath
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.files import files_in, inside_folder, names_in
from panopticeval.typedefs import ImageId, Record

PHOTOGRAPH_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"),
    *(".avif", ".dng", ".heic", ".heif", ".jp2", ".jpeg2000", ".mpo", ".pfm"),
)
_WHOLE_NUMBER = re.compile(r"0*([0-9]+)(?:\.0*)?")  # as a spreadsheet may have saved it
_PLAIN_NAME = re.compile(r"([\w-]+)\.\w+")
_NOT_EXTRA = ("image_id", "file_name", "segments_info")

Value = TypeVar("Value")


def picked(values: Sequence[Value], positions: Sequence[int], absent: Any = None) -> list[Value]:
    """The values at these positions. Position -1 gives `absent`."""
    if isinstance(positions, range):
        return list(values[positions.start : positions.stop])
    return [values[at] if at >= 0 else absent for at in positions]


def other_keys(record: Record, known: Sequence[str]) -> Record:
    return {key: value for key, value in record.items() if key not in known}


class Frame(NamedTuple):
    video: Any
    id: ImageId  # within that video


class OutputImage(NamedTuple):
    """What a writer needs to know of an image."""

    position: int  # in the whole output
    stem: str
    entry: Record  # in `images`, with its id and size
    annotation_keys: Record  # further keys of its annotation
    frame: Frame | None
    source: str | None  # a PNG that holds the very ids that are to be written

    @property
    def id(self) -> ImageId:
        return self.entry["id"]


@dataclass(frozen=True)
class Images:
    """Columns with a value for each image. A frame's id and mask name begin with "<video>/"."""

    ids: list[ImageId]
    mask_names: list[str | None]  # what each mask is called when it is written
    records: list[Record]  # each one's entry in `images`, as far as it is known
    videos: list[Any] | None = None
    annotations: list[Any] | None = None  # of a panoptic JSON that was kept whole

    @classmethod
    def of_stems(cls, stems: Iterable[str]) -> Images:
        """Images that are known only by their files. 000000000139 is image 139, as in COCO."""
        stems = list(stems)
        numbers = {int(stem) for stem in stems if stem.isdecimal() and len(stem) < 16}
        are_numbered = len(numbers) == len(stems)
        ids: list[ImageId] = [int(stem) if are_numbered else stem for stem in stems]
        return cls(ids, [f"{stem}.png" for stem in stems], [{}] * len(stems))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, span: slice) -> Images:
        return self.take(range(len(self))[span])

    def take(self, positions: Sequence[int]) -> Images:
        return Images(
            picked(self.ids, positions),
            picked(self.mask_names, positions),
            picked(self.records, positions, {}),
            picked(self.videos, positions) if self.videos else None,
            picked(self.annotations, positions) if self.annotations else None,
        )

    @cached_property
    def has_records(self) -> bool:
        return any(self.records)

    @cached_property
    def index(self) -> ImageIndex:
        """Finds these images by their ids, and by the names of their masks and photographs."""
        names = [[f"{self.stem(at)}.png", self.file_name(at)] for at in range(len(self))]
        return ImageIndex(names, self.ids)

    def stems(self, at: int) -> list[str]:
        """The names of its mask and its photograph, as far as they are known, without extension."""
        names = (self.mask_names[at], self.records[at].get("file_name"))
        return [_stem_of(name) for name in names if name and isinstance(name, str)]

    def stem(self, at: int) -> str:
        """What its files are called when written. It is safe to use within a folder."""
        name = self.mask_names[at] or self.records[at].get("file_name")
        return _stem_of(name) if name and isinstance(name, str) else _safe(str(self.ids[at]))

    def listed_name(self, at: int) -> str | None:
        """Its photograph's name in `images`, within its video's folder if it is a frame."""
        name = self.records[at].get("file_name")
        if not name or not isinstance(name, str):
            return None
        return f"{self.videos[at]}/{name}" if self.videos else name

    def file_name(self, at: int) -> str:
        """Its photograph's name: as listed, or else made from the mask's."""
        return self.listed_name(at) or f"{self.stem(at)}.jpg"

    def annotation_keys(self, at: int) -> Record:
        record = self.annotations[at] if self.annotations else None
        return other_keys(record, _NOT_EXTRA) if record else {}

    def for_output(
        self, at: int, position: int, shape: Sequence[int], source: str | None
    ) -> OutputImage:
        entry = self.records[at] | {"id": self.ids[at], "file_name": self.file_name(at)}
        entry |= {"height": shape[0], "width": shape[1]}
        keys = self.annotation_keys(at)
        return OutputImage(position, self.stem(at), entry, keys, self._frame(at), source)

    def _frame(self, at: int) -> Frame | None:
        if not self.videos:
            return None
        video = self.videos[at]
        return Frame(video, self.records[at].get("id", str(self.ids[at]).removeprefix(f"{video}/")))


def _stem_of(name: str) -> str:
    plain = _PLAIN_NAME.fullmatch(name)  # as nearly all are, and quicker
    return plain[1] if plain else posixpath.splitext(_safe(name))[0]


def _safe(name: str) -> str:
    return inside_folder(name) or ntpath.basename(name)


def normal_name(name: str) -> str:
    """One spelling for a name that macOS stores decomposed, or Windows with backslashes."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def split_extension(name: str) -> tuple[str, str]:
    """A normal name's stem, and its extension in lower case if that is an image's."""
    stem, extension = posixpath.splitext(normal_name(name))
    if extension.lower() in PHOTOGRAPH_SUFFIXES:
        return stem, extension.lower()
    return stem + extension, ""


def as_on_disk(folder: Path, names: Sequence[Value]) -> list[Value]:
    """Listed file names as the folder spells them: perhaps in another Unicode normal form, or
    with the extension in capitals. A name that it lacks stays as it is, and so does None."""
    present = set(names_in(folder))
    if present.issuperset(names):
        return list(names)
    listed: set[Any] = set(names) - {None}
    for parent in {name.rpartition("/")[0] for name in listed} - {""}:
        present.update(f"{parent}/{name}" for name in names_in(folder / parent))
    if listed <= present:
        return list(names)
    with contextlib.suppress(PanopticEvalError, OSError):  # a folder's name may differ too
        present.update(files_in(folder) if any("/" in name for name in listed) else ())
    by_key = {_file_key(name): name for name in present - listed}
    found: dict[Any, Any] = {name: by_key.get(_file_key(name), name) for name in listed - present}
    return [found.get(name, name) for name in names]


def _file_key(name: str) -> tuple[str, str]:
    stem, extension = posixpath.splitext(normal_name(name))
    return stem, extension.lower()


def _id_key(image_id: ImageId) -> str:
    """139 and "139" are one image."""
    return normal_name(image_id) if isinstance(image_id, str) else str(image_id)


def _tails(name: str) -> list[str]:
    """For a/b/c, b/c and c."""
    parts = name.split("/")
    return ["/".join(parts[at:]) for at in range(1, len(parts))]


def _bare(name: str) -> str:
    """Without folders, and without the leading zeros that a spreadsheet drops."""
    base = posixpath.basename(name)
    number = _WHOLE_NUMBER.fullmatch(base)
    return number[1] if number else base


class ImageIndex:
    """Finds images by id or by name, in whatever form another tool or a person wrote them.

    Names match whatever their Unicode normal form, slashes and extension. One may also give
    more of the path than the other, but x/a.jpg is not y/a.jpg unless the search is `loose`.
    """

    def __init__(self, names: Sequence[Iterable[str]], ids: Iterable[ImageId] = ()) -> None:
        self._by_id = {_id_key(image_id): at for at, image_id in enumerate(ids)}
        self._by_stem: dict[str, set[int]] = {}
        self._by_tail: dict[str, set[int]] = {}
        self._extensions: set[tuple[int, str]] = set()
        for at, own in enumerate(names):
            for stem, extension in map(split_extension, own):
                self._extensions.add((at, extension))
                self._by_stem.setdefault(stem, set()).add(at)
                for tail in _tails(stem):
                    self._by_tail.setdefault(tail, set()).add(at)

    def with_id(self, image_id: ImageId) -> int | None:
        return self._by_id.get(_id_key(image_id))

    def with_ids(self, image_ids: Iterable[ImageId]) -> list[int]:
        """As `with_id`, with -1 for an id that no image has."""
        return [self._by_id.get(_id_key(image_id), -1) for image_id in image_ids]

    def has(self, name: str) -> bool:
        """Whether any image has exactly this path, whatever its extension."""
        return split_extension(name)[0] in self._by_stem

    def named(self, name: str) -> int | None:
        """The image with exactly this path, whatever its extension."""
        found = self._by_stem.get(split_extension(name)[0], ())
        return min(found) if len(found) == 1 else None

    def find(self, word: ImageId, *, loose: bool = False) -> list[int]:
        """The image with this id, or else those whose names fit it best."""
        by_id = self.with_id(word)
        if by_id is not None:
            return [by_id]
        return sorted(next(self.fits([str(word)], loose=loose), ()))

    def only(self, names: Iterable[str], *, loose: bool = False) -> int | None:
        """The image that alone fits one of these names, by the closest fit that leaves one."""
        for found in self.fits(names, loose=loose):
            if len(found) == 1:
                return min(found)
        return None

    def fits(self, names: Iterable[str], *, loose: bool = False) -> Iterator[set[int]]:
        """Sets of images that have one of these names, from the closest fit to the loosest."""
        given = list(map(split_extension, names))
        for found, extension in self._candidates(given, loose):
            if found and len(found) > 1:  # the extension tells a.jpg from a.png
                yield {at for at in found if (at, extension) in self._extensions} or found
            elif found:
                yield found

    def _candidates(
        self, given: list[tuple[str, str]], loose: bool
    ) -> Iterator[tuple[set[int] | None, str]]:
        for stem, extension in given:
            yield self._by_stem.get(stem), extension
        for stem, extension in given:
            for tail in _tails(stem):
                yield self._by_stem.get(tail), extension
        for stem, extension in given:
            yield self._by_tail.get(stem), extension
        if loose:
            for stem, extension in given:
                yield self._by_tail.get(posixpath.basename(stem)), extension
                yield self._by_bare_name.get(_bare(stem)), extension

    @cached_property
    def _by_bare_name(self) -> dict[str, set[int]]:
        images: dict[str, set[int]] = {}
        for stem, own in self._by_stem.items():
            images.setdefault(_bare(stem), set()).update(own)
        return images
