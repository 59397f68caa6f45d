"""What a format provides: a `Source` to read it, and a `Sink` to write it."""

from __future__ import annotations

import ntpath
import posixpath
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Refused, Reporter, Rule
from panopticeval.data.panoptic import Panoptic
from panopticeval.io.files import inside_folder
from panopticeval.typedefs import ImageId, Record, StrPath

if TYPE_CHECKING:
    from panopticeval.data.planning import Plan
    from panopticeval.data.references import Catalogue

# The keys of a segment that follow from a mask and its class.
PLAIN_KEYS = frozenset({"id", "category_id", "iscrowd", "area", "bbox"})


class Picture(NamedTuple):
    """One image of a source. For a frame, the id and the mask's name begin with "<video>/"."""

    image_id: ImageId
    image: Record  # its `images` entry, as far as it is known
    content: Any  # what its reader needs
    mask_name: str | None = None
    video: ImageId | None = None
    extra: Mapping[str, Any] = {}  # further keys of its annotation

    @property
    def stem(self) -> str:
        """What its files are called, without an extension; safe to use within a folder."""
        name = self.mask_name or self.image.get("file_name")
        if not isinstance(name, str) or not name:
            name = f"{self.image_id}.png"
        name = inside_folder(name) or ntpath.basename(name)
        return posixpath.splitext(name)[0]

    def entry(self, shape: Sequence[int]) -> Record:
        """Its whole `images` entry, in a layout without videos."""
        name = self.image.get("file_name")
        if not isinstance(name, str):
            name = f"{self.stem}.jpg"
        elif self.video is not None:
            name = f"{self.video}/{name}"
        size = {"height": shape[0], "width": shape[1]}
        return {**self.image, "id": self.image_id, "file_name": name, **size}


class Loss(NamedTuple):
    segments: int = 0
    pixels: int = 0


@dataclass
class Ledger:
    """What some images lost, and what is wrong with them."""

    report: Reporter
    image_id: ImageId | None = None  # the one in hand
    losses: dict[str, Loss] = field(default_factory=dict)
    unstored: set[str] = field(default_factory=set)

    def note(self, rule: Rule, message: str, file: StrPath | None = None) -> None:
        self.report.about(file or self.report.file)(rule, message, self.image_id)

    def refusal(self, rule: Rule, message: str, file: StrPath | None = None) -> Refused:
        self.note(rule, message, file)
        return Refused(self.report.findings[-1:])

    def lose(self, cause: str, segments: int = 0, pixels: int = 0) -> None:
        if segments or pixels:
            before = self.losses.get(cause, Loss())
            self.losses[cause] = Loss(before.segments + segments, before.pixels + pixels)

    def add(self, other: Ledger) -> None:
        self.report.findings.extend(other.report.findings)
        self.unstored |= other.unstored
        for cause, loss in other.losses.items():
            self.lose(cause, *loss)

    def store_only_classes(self, picture: Picture, entries: Iterable[Record]) -> None:
        """Note what a folder of PNGs has no place for."""
        self.unstored.update(
            {key for entry in entries for key in entry} - PLAIN_KEYS, picture.extra
        )
        if picture.video is not None:
            self.unstored.add("tracks")

    def check_size(self, image: Record, shape: Sequence[int], file: StrPath | None = None) -> None:
        height, width = image.get("height"), image.get("width")
        sides = zip((height, width), shape, strict=True)
        if any(given not in (None, side, str(side)) for given, side in sides):
            declared = "x".join("?" if side is None else str(side) for side in (width, height))
            message = f"the mask is {shape[1]}x{shape[0]}, but the image {declared}."
            raise self.refusal(rules.WRONG_SIZE, message, file)


@dataclass
class Source:
    """An opened input. `read` is called from several threads, and gives the source's own
    category ids; the plan says which of them are things, and which will be dropped."""

    path: Path
    pictures: list[Picture]
    read: Callable[[Picture, Plan, Ledger], Panoptic]
    catalogue: Catalogue | None = None
    used_categories: Collection[int] | None = None  # None where only the pixels tell
    merge_stuff: bool = True  # the default: the format does not say which pieces are one segment
    track_ids: Collection[int] = ()  # of videos: ids that no new segment may take
    extra: Record = field(default_factory=dict)  # further top-level keys, such as `info`
    inputs: list[Path] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    image_folder: Path | None = None
    split: str | None = None


class Sink(NamedTuple):
    """An open output. Threads call `write` with an image's position; `collect` is then given
    what it returned, in order."""

    write: Callable[[Picture, Panoptic, int, Ledger], Any]
    collect: Callable[[Iterable[Any]], None] | None = None
    void: int | None = None


def other_keys(record: Mapping[str, Any], known: Collection[str]) -> Record:
    return {key: value for key, value in record.items() if key not in known}


def top_level_extras(document: Any) -> Record:
    known = ("images", "annotations", "categories")
    return other_keys(document, known) if isinstance(document, dict) else {}
