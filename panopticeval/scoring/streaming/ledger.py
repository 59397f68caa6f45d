"""A metric's records, and the rules by which a repeated image counts once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Refused, Reporter
from panopticeval.formats.panoptic import Panoptic, PostProcessing
from panopticeval.scoring.streaming.recorder import ImageRecord
from panopticeval.typedefs import ImageId, Record


class Named(NamedTuple):
    image_id: ImageId  # "<video>/<frame>" in a video, as `score` names it
    video: str | None
    record: ImageRecord


@dataclass
class Ledger:
    """Each change is made whole, or refused with nothing changed."""

    # By str(image id): as in `score`, a quoted 139 is the image 139.
    named: dict[str, Named] = field(default_factory=dict)
    unnamed: list[ImageRecord] = field(default_factory=list)
    repeats: int = 0
    disputed: set[str] = field(default_factory=set)  # images that ranks predicted differently
    divided: set[str] = field(default_factory=set)  # videos that no one rank saw whole
    post_processings: set[PostProcessing] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._frames: dict[str, set[str]] = {}  # each video's keys, so that a merge need not seek
        self._put(self.named)

    def __len__(self) -> int:
        return len(self.named) + len(self.unnamed)

    def add(self, images: Iterable[Named]) -> None:
        """Take one update's images. A repeat must be the same in truth and prediction."""
        fresh: dict[str, Named] = {}
        findings: list[Finding] = []
        repeats = 0
        for image in images:
            key = str(image.image_id)
            known = fresh.get(key) or self.named.get(key)
            fresh[key] = image if known is None else min(known, image, key=_rank)
            if known is not None:
                repeats += 1
                if _check_truth(known, image, findings) and _differ(known, image):
                    message = "was already given with another prediction."
                    Reporter(findings, "pred")(rules.PREDICTED_TWICE, message, key)
        if findings:
            raise Refused(findings)
        self._put(fresh)
        self.repeats += repeats

    def merge(self, other: Ledger) -> None:
        """Take another rank's images. The outcome does not depend on who merges whom."""
        shared = sorted(self.named.keys() & other.named.keys())
        findings: list[Finding] = []
        for key in shared:
            _check_truth(self.named[key], other.named[key], findings)
        kept = {key: min(self.named[key], other.named[key], key=_rank) for key in shared}
        disputed = {key for key in shared if _differ(self.named[key], other.named[key])}
        ours, theirs, divided = self._frames, other._frames, set()
        for video in sorted(ours.keys() & theirs.keys()):
            agreed = disputed.isdisjoint(ours[video])
            if ours[video] != theirs[video]:
                divided.add(video)
                if not agreed:
                    message = f"video {video} was seen in parts that overlap and differ."
                    Reporter(findings, "pred")(rules.VIDEO_PASSES_DIFFER, message)
            elif not agreed:
                # Two passes may number their tracks differently, so frames are never mixed.
                keys = sorted(ours[video])
                passes = ([side.named[key] for key in keys] for side in (self, other))
                chosen = min(passes, key=lambda frames: list(map(_rank, frames)))
                kept.update(zip(keys, chosen, strict=True))
        if findings:
            raise Refused(findings)
        self._put(other.named | kept)
        self.unnamed += other.unnamed
        self.repeats += other.repeats + len(shared)
        self.disputed |= other.disputed | disputed
        self.divided |= other.divided | divided
        self.post_processings |= other.post_processings

    def note_post_processing(self, preds: Iterable[Panoptic]) -> None:
        for pred in preds:
            if pred.post_processing is not None:
                self.post_processings.add(pred.post_processing)

    def details(self) -> Record:
        """What a result says of how its images came."""
        shapes: dict[Any, list[tuple[int, int]]] = {}
        for used in sorted(self.post_processings, key=repr):
            known = shapes.setdefault(used[:3], [])
            known += [] if used.input_shape is None else [used.input_shape]
        rows = [
            {"rule": rule, "threshold": threshold, "mask_overlap": overlap} | _sides(known)
            for (rule, threshold, overlap), known in shapes.items()
        ]
        return {"repeats": self.repeats} | ({"post_processing": rows} if rows else {})

    def _put(self, images: dict[str, Named]) -> None:
        self.named |= images
        for key, image in images.items():
            if image.video is not None:
                self._frames.setdefault(image.video, set()).add(key)

    def report(self, report: Reporter) -> None:
        """Give the notices that merging earned."""
        for key in self.disputed:
            message = "was predicted differently on two ranks; one prediction is kept."
            report(rules.RANKS_DISAGREE, message, self.named[key].image_id)
        for video in self.divided:
            report(rules.VIDEO_DIVIDED, f"video {video} was joined from several ranks.")


def _sides(shapes: list[tuple[int, int]]) -> Record:
    """The least and the greatest length of each side of the inputs."""
    sides = {"shorter_side": list(map(min, shapes)), "longer_side": list(map(max, shapes))}
    return {name: [min(own), max(own)] if own else None for name, own in sides.items()}


def _rank(image: Named) -> tuple[ImageRecord, bool]:
    return image.record, isinstance(image.image_id, str)


def _differ(known: Named, image: Named) -> bool:
    return not known.record.has_prediction_of(image.record)


def _check_truth(known: Named, image: Named, findings: list[Finding]) -> bool:
    same = known.video == image.video and known.record.has_truth_of(image.record)
    if not same:
        message = "was already given with another truth."
        Reporter(findings)(rules.ID_NOT_UNIQUE, message, image.image_id)
    return same
