"""One image's panoptic segmentation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.checks.segments import report_unlisted
from panopticeval.core.counting import Measures, measure
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.core.tables import SEGMENT, pack_segments
from panopticeval.io.arrays import as_integers
from panopticeval.schema.categories import Categories, check_known
from panopticeval.schema.coco import SEGMENTS, problems
from panopticeval.text import place
from panopticeval.typedefs import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class Listing(NamedTuple):
    """A mask and its SEGMENT rows exactly as given, for the scoring rules to judge."""

    runs: Runs
    segments: Array


class Instances(NamedTuple):
    """Segments as detection code holds them: each field has one row for each."""

    masks: Array  # bool, (N, H, W)
    segment_ids: Array
    category_ids: Array
    boxes: Array  # (N, 4): x, y, width, height
    iscrowd: Array
    scores: Array  # NaN where absent


class Panoptic:
    """A map of segment ids, where 0 is void, and one `segments_info` entry for each segment.

    The map is an (H, W) integer array or tensor; a volume needs `axes=3`. It is read once and
    never changed or kept. Entries need `id` and `category_id`. A negative or unlisted id is
    refused. A listed id 0 is renumbered, a repeated entry kept once and one without pixels
    dropped; a metric still sees the entries as given, and treats them as `score` would.
    """

    runs: Runs
    measures: Measures
    listing: Listing
    is_regular: bool  # nothing was renumbered or dropped

    def __init__(
        self, id_map: Any, segments_info: Iterable[Mapping[str, Any]], *, axes: int = 2
    ) -> None:
        self._adopt(one_image(runs_of(id_map), axes), segments_info)

    @classmethod
    def from_runs(cls, runs: Runs, segments_info: Iterable[Mapping[str, Any]]) -> Panoptic:
        """As the constructor, from runs that the result then owns."""
        panoptic = cls.__new__(cls)
        panoptic._adopt(runs, segments_info)
        return panoptic

    def _adopt(self, runs: Runs, segments_info: Iterable[Mapping[str, Any]]) -> None:
        entries, segments = _validated(segments_info)
        self.listing = Listing(runs, segments)
        self.runs, self.measures = runs, measure(runs)
        listed = {entry["id"] for entry in entries}
        present = set(self.measures.ids.tolist())
        self.is_regular = len(listed) == len(entries) and listed == present - {0}
        self._entries = entries if self.is_regular else self._regularise(entries, listed)

    def _regularise(self, entries: list[dict[str, Any]], listed: set[int]) -> list[dict[str, Any]]:
        present = dict(zip(self.measures.ids.tolist(), self.measures.areas.tolist(), strict=True))
        if min(present) < 0:
            raise PanopticEvalError(
                f"The id map holds {min(present)}, but ids are positive and void is 0. "
                "panopticeval.adapters reads model outputs that use -1 for void."
            )
        report = Reporter([], "pred")
        report_unlisted(present, listed, None, report)
        unique: dict[int, dict[str, Any]] = {}
        for entry in entries:
            first = unique.setdefault(entry["id"], entry)
            if first["category_id"] != entry["category_id"]:
                message = f"id {entry['id']} is listed with different categories."
                report(rules.REPEATED_SEGMENT_ID, message, None, entry["id"])
        if report.findings:
            raise Refused(report.findings)
        if 0 in unique and 0 in present:
            free = next(i for i in range(1, len(listed) + 1) if i not in listed)
            self.runs = self.runs.remap({0: free})
            self.measures = measure(self.runs)
            unique[0] = {**unique[0], "id": free}
        return [entry for segment_id, entry in unique.items() if segment_id in present]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.runs.shape

    @cached_property
    def data(self) -> Array:
        """The id map: read-only, and int32 unless an id needs int64."""
        ids = self.runs.ids
        pixels = self.runs.paint(ids if ids.max() >> 31 else ids.astype(np.int32))
        pixels.flags.writeable = False
        return pixels

    @property
    def segments_info(self) -> list[dict[str, Any]]:
        """A copy of the entries. To change a Panoptic, make a new one."""
        return [dict(entry) for entry in self._entries]

    @property
    def segment_ids(self) -> list[int]:
        return [entry["id"] for entry in self._entries]

    def segment_mask(self, segment_id: int) -> Array:
        """A boolean mask of one segment."""
        if segment_id not in self.segment_ids:
            raise PanopticEvalError(f"There is no segment with id {segment_id}.")
        return self.runs.paint(self.runs.ids == segment_id)

    def to_semantic(self, void: int = -1) -> Array:
        """Each pixel's `category_id`, or `void`, as int64. Crowds count as their category."""
        labels = {entry["id"]: entry["category_id"] for entry in self._entries}
        if void in labels.values():
            raise PanopticEvalError(f"{void} is a category of this image. Choose another void.")
        classes = self.runs.remap(labels, void)
        return classes.paint(classes.ids)

    def to_instances(self, categories: Any = None) -> Instances:
        """A mask for each thing, in listed order. `categories` (COCO dicts or a dataset) says
        which are things; without it, every entry is one unless its own `isthing` is false."""
        records = self.full_records()
        if categories is None:
            things = [record for record in records if record.get("isthing", 1) != 0]
        else:
            isthing = Categories.of(categories).thing_flags()
            check_known((record["category_id"] for record in records), isthing)
            things = [record for record in records if isthing[record["category_id"]]]
        rows = _validated(things)[1]
        masks = np.repeat(self.runs.ids == rows["id"][:, None], self.runs.lengths, axis=1)
        return Instances(
            masks.reshape(len(things), *self.shape),
            rows["id"].copy(),
            rows["category"].copy(),
            np.array([record["bbox"] for record in things], np.int64).reshape(-1, 4),
            rows["crowd"].copy(),
            rows["score"].copy(),
        )

    def full_records(self) -> list[dict[str, Any]]:
        """The entries with `iscrowd`, and with `area` and `bbox` measured from the pixels."""
        ids, areas, boxes = (column.tolist() for column in self.measures)
        measured = {i: {"area": a, "bbox": b} for i, a, b in zip(ids, areas, boxes, strict=True)}
        given = self.listing.segments if self.is_regular else _validated(self._entries)[1]
        crowds = set(given["id"][given["crowd"]].tolist())
        return [
            {**entry, "iscrowd": int(entry["id"] in crowds), **measured[entry["id"]]}
            for entry in self._entries
        ]

    def render(self, categories: Any = None, image: Any = None, **style: Any) -> Image:
        """A picture of the segments, over the photograph `image` if given. `categories` (COCO
        dicts, a dataset or {id: name}) supplies names and colours."""
        from panopticeval.report.pictures import render_panoptic

        return render_panoptic(self, categories, image, **style)

    def _repr_png_(self) -> bytes | None:
        return self.render()._repr_png_() if len(self.shape) == 2 else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "data"}

    def __repr__(self) -> str:
        return f"Panoptic(shape={self.shape}, segments={len(self._entries)})"


def as_panoptic(result: Any) -> Panoptic:
    """A Panoptic from any object with `.data` and `.segments_info`, where 0 is void."""
    if isinstance(result, Panoptic):
        return result
    if not (hasattr(result, "data") and hasattr(result, "segments_info")):
        raise PanopticEvalError(
            f"Expected a Panoptic, or an object with .data and .segments_info, not "
            f"{type(result).__name__}. Use Panoptic(id_map, segments_info), or a reader of "
            "model outputs from panopticeval.adapters."
        )
    return Panoptic(result.data, result.segments_info)


def runs_of(id_map: Any) -> Runs:
    """The runs of a user's array or tensor of ids."""
    array = as_integers(id_map, "An id map")
    check_shape(array.shape)
    return runs_from_array(array)


def one_image(runs: Runs, axes: int) -> Runs:
    """Refuse a batch, which read as one volume would join the segments of its images.

    Surplus leading axes of length 1 are dropped.
    """
    if math.prod(runs.shape[:-axes]) > 1:
        raise PanopticEvalError(
            f"One image was expected, but its spatial shape is {runs.shape}. Read a batch image by "
            f"image; for a volume, pass axes={len(runs.shape)}."
        )
    return runs._replace(shape=runs.shape[-axes:])


def check_shape(shape: tuple[int, ...]) -> None:
    if not shape or not 0 < math.prod(shape) <= MAX_PIXELS:
        raise PanopticEvalError(
            f"An id map needs 1 to {MAX_PIXELS:,} pixels, but this one has shape {shape}."
        )


def _validated(segments_info: Iterable[Mapping[str, Any]]) -> tuple[list[dict[str, Any]], Array]:
    given = list(segments_info) if isinstance(segments_info, Iterable) else segments_info
    try:
        valid = SEGMENTS.validate_python(given)
    except ValidationError as error:
        report = Reporter([])
        for path, problem in problems(error):
            report(rules.WRONG_STRUCTURE, f"{place('segments_info', *path)} {problem}")
        raise Refused(report.findings) from None
    for entry, checked in zip(given, valid, strict=True):
        # Pydantic reads NumPy's and torch's integers by way of a float.
        if checked["id"] >> 53 and hasattr(entry["id"], "item"):
            checked["id"] = int(entry["id"].item())
    # Ids become plain ints; every other value stays as the caller gave it.
    entries = [
        {**entry, "id": checked["id"], "category_id": checked["category_id"]}
        for entry, checked in zip(given, valid, strict=True)
    ]
    return entries, np.frombuffer(pack_segments(valid), SEGMENT)
