"""What reading or writing some images lost, and what is wrong with them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Refused, Remedies, Reporter, Rule
from panopticeval.typedefs import ImageId, Record, StrPath

# The keys of a segment that follow from a mask and its class.
PLAIN_KEYS = frozenset({"id", "category_id", "iscrowd", "area", "bbox"})


class Loss(NamedTuple):
    segments: int = 0
    pixels: int = 0


@dataclass
class ImageLog:
    """Findings and losses, each noted against the image in hand."""

    report: Reporter
    image_id: ImageId | None = None  # the one in hand
    losses: dict[str, Loss] = field(default_factory=dict)
    unstored: set[str] = field(default_factory=set)

    def about(self, file: StrPath) -> ImageLog:
        """The same log, for an image whose mask is this file."""
        return ImageLog(self.report.about(file), self.image_id, self.losses, self.unstored)

    def take(self) -> ImageLog:
        """What was noted so far, as a log of its own. This one goes on empty."""
        report = replace(self.report, findings=self.report.findings.copy())
        taken = ImageLog(report, self.image_id, self.losses.copy(), self.unstored.copy())
        for noted in (self.report.findings, self.losses, self.unstored):
            noted.clear()
        return taken

    def note(
        self, rule: Rule, message: str, file: StrPath | None = None, remedy: Remedies | None = None
    ) -> None:
        self.report.about(file or self.report.file)(rule, message, self.image_id, None, remedy)

    def refusal(
        self, rule: Rule, message: str, file: StrPath | None = None, remedy: Remedies | None = None
    ) -> Refused:
        self.note(rule, message, file, remedy)
        return Refused([self.report.findings.pop()])

    def lose(self, cause: str, segments: int = 0, pixels: int = 0) -> None:
        if segments or pixels:
            before = self.losses.get(cause, Loss())
            self.losses[cause] = Loss(before.segments + segments, before.pixels + pixels)

    def add(self, other: ImageLog) -> None:
        self.report.findings.extend(other.report.findings)
        self.unstored |= other.unstored
        for cause, loss in other.losses.items():
            self.lose(cause, *loss)

    def store_only_classes(self, records: Iterable[Record], *, is_video: bool) -> None:
        """Note the keys that a folder of PNGs has no place for."""
        self.unstored |= {key for record in records for key in record} - PLAIN_KEYS
        if is_video:
            self.unstored.add("tracks")

    def check_size(self, image: Record, shape: Sequence[int], file: StrPath | None = None) -> None:
        height, width = image.get("height"), image.get("width")
        sides = zip((height, width), shape, strict=True)
        if any(given not in (None, side, str(side)) for given, side in sides):
            declared = "x".join("?" if side is None else str(side) for side in (width, height))
            message = f"the mask is {shape[1]}x{shape[0]}, but the image {declared}."
            raise self.refusal(rules.WRONG_SIZE, message, file)
