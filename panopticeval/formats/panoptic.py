"""One image's panoptic segmentation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from typing_extensions import Unpack

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.checks.segments import report_unlisted
from panopticeval.core.counting import Measures, lists_exactly, measure, places_of
from panopticeval.core.eager import eager
from panopticeval.core.packing import pack_plain_segments, pack_segments
from panopticeval.core.painting import paint_planes
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.core.tables import SEGMENT, Segmentation, unused_id
from panopticeval.core.transposing import transpose
from panopticeval.display import views
from panopticeval.io.arrays import as_integers
from panopticeval.io.tensors import Scan, can_scan, to_runs
from panopticeval.schema import deferred
from panopticeval.schema.categories import Categories, check_known
from panopticeval.schema.coco import SEGMENTS
from panopticeval.schema.options import StyleKeywords
from panopticeval.schema.problems import report_problems
from panopticeval.typedefs import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class Instances(NamedTuple):
    """Segments as detection code holds them: each field has one row for each."""

    masks: Array  # bool, (N, H, W)
    segment_ids: Array
    category_ids: Array
    boxes: Array  # (N, 4): x, y, width, height
    iscrowd: Array
    scores: Array  # NaN where absent


class PostProcessing(NamedTuple):
    """How a model's logits became a Panoptic. A metric records it in its result."""

    rule: str
    threshold: float
    mask_overlap: float | None
    input_shape: tuple[int, int] | None  # without padding, where it is known


class Panoptic:
    """A map of segment ids, where 0 is void, and one `segments_info` entry for each segment.

    The map is an (H, W) integer array or tensor; a volume needs `axes=3`. It is read once and
    never changed or kept. Entries need `id` and `category_id`. A negative or unlisted id is
    refused. A listed id 0 is renumbered, a repeated entry kept once and one without pixels
    dropped; a metric still sees the entries as given, and treats them as `score` would.
    """

    runs: Runs
    is_regular: bool  # nothing was renumbered or dropped
    given_runs: Runs
    given_segments: bytes  # SEGMENT rows; a small image costs more in arrays than in pixels
    post_processing: PostProcessing | None = None

    @eager
    def __init__(
        self, id_map: Any, segments_info: Iterable[Mapping[str, Any]], *, axes: int = 2
    ) -> None:
        self._adopt(one_image(runs_of(id_map), axes), segments_info)

    @classmethod
    @eager
    def from_batch(
        cls, id_maps: Any, segments_infos: Iterable[Iterable[Mapping[str, Any]]], *, axes: int = 2
    ) -> list[Panoptic]:
        """One for each map of a list or a stack. An accelerator is waited for once for them all."""
        try:
            maps, listings = list(id_maps), list(segments_infos)
        except TypeError:
            raise PanopticEvalError("from_batch takes id maps, and a list for each.") from None
        if len(maps) != len(listings):
            raise PanopticEvalError(
                f"There are {len(maps)} id maps, but {len(listings)} lists of segments."
            )
        images = zip(runs_of_each(maps), listings, strict=True)
        return [cls.from_runs(one_image(runs, axes), listed) for runs, listed in images]

    @classmethod
    def from_runs(cls, runs: Runs, segments_info: Iterable[Mapping[str, Any]]) -> Panoptic:
        """As the constructor, from runs that the result then owns."""
        panoptic = cls.__new__(cls)
        panoptic._adopt(runs, segments_info)
        return panoptic

    def _adopt(self, runs: Runs, segments_info: Iterable[Mapping[str, Any]]) -> None:
        self.runs = self.given_runs = runs
        given: Any = segments_info
        if type(given) is not list and isinstance(given, Iterable):
            given = list(given)
        try:
            self._given = list(map(dict.copy, given))
            packed = pack_plain_segments(self._given)
        except TypeError:  # not dicts
            packed = None
        if packed is not None and lists_exactly(packed, runs):
            self.given_segments, self.is_regular = packed, True
            return
        self._given, segments = _validated(given)
        self.given_segments = segments.tobytes()
        self.is_regular = lists_exactly(self.given_segments, runs)
        if not self.is_regular:
            self._given = self._regularise(self._given, set(segments["id"].tolist()))

    @property
    def listing(self) -> Segmentation:
        return Segmentation(self.given_runs, np.frombuffer(self.given_segments, SEGMENT))

    @cached_property
    def measures(self) -> Measures:
        return measure(self.runs)

    @cached_property
    def segments(self) -> Array:
        """A SEGMENT row for each of `segments_info`."""
        return self.listing.segments if self.is_regular else _validated(self._given)[1]

    def _regularise(self, entries: list[dict[str, Any]], listed: set[int]) -> list[dict[str, Any]]:
        present = self.measures.area_by_id()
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
            free = unused_id(listed)
            self.runs = self.runs.remap({0: free})
            del self.measures
            unique[0] = {**unique[0], "id": free}
        return [entry for segment_id, entry in unique.items() if segment_id in present]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.runs.shape

    @cached_property
    @eager
    def data(self) -> Array:
        """The id map: read-only, and int32 unless an id needs int64."""
        ids = self.runs.ids
        pixels = self.runs.paint(ids if ids.max() >> 31 else ids.astype(np.int32))
        pixels.flags.writeable = False
        return pixels

    @property
    @eager
    def segments_info(self) -> list[dict[str, Any]]:
        """A copy of the entries. To change a Panoptic, make a new one."""
        # Ids become plain ints; every other value stays as the caller gave it.
        columns = (self.segments[name].tolist() for name in ("id", "category"))
        return [
            {**entry, "id": segment_id, "category_id": category_id}
            for entry, segment_id, category_id in zip(self._given, *columns, strict=True)
        ]

    @property
    @eager
    def segment_ids(self) -> list[int]:
        return self.segments["id"].tolist()

    @eager
    def segment_mask(self, segment_id: int) -> Array:
        """A boolean mask of one segment."""
        if segment_id not in self.segment_ids:
            raise PanopticEvalError(f"There is no segment with id {segment_id}.")
        return self.runs.paint(self.runs.ids == segment_id)

    @eager
    def to_semantic(self, void: int = -1) -> Array:
        """Each pixel's `category_id`, or `void`, as int64. Crowds count as their category."""
        labels = dict(zip(self.segment_ids, self.segments["category"].tolist(), strict=True))
        if void in labels.values():
            raise PanopticEvalError(f"{void} is a category of this image. Choose another void.")
        classes = self.runs.remap(labels, void)
        return classes.paint(classes.ids)

    @eager
    def to_instances(self, categories: Any = None) -> Instances:
        """A mask for each thing, in listed order. `categories` (COCO dicts or a dataset) says
        which are things; without it, every entry is one unless its own `isthing` is false."""
        if categories is None:
            is_thing = [entry.get("isthing", 1) != 0 for entry in self._given]
        else:
            isthing, listed = Categories.of(categories).thing_flags(), self.segments["category"]
            check_known(listed.tolist(), isthing)
            is_thing = [isthing[category_id] for category_id in listed.tolist()]
        things = np.array(is_thing, bool)
        ids, category_ids, crowds, scores = (
            self.segments[name][things] for name in ("id", "category", "crowd", "score")
        )
        masks = paint_planes(self.runs, places_of(self.runs.ids, ids), len(ids))
        boxes = self.measures.boxes[places_of(ids, self.measures.ids)]
        return Instances(masks, ids, category_ids, boxes, crowds, scores)

    @eager
    def full_records(self) -> list[dict[str, Any]]:
        """The entries with `iscrowd`, and with `area` and `bbox` measured from the pixels."""
        segments, (ids, areas, boxes) = self.segments, self.measures
        places = places_of(segments["id"], ids)
        columns = (segments["id"], segments["category"], segments["crowd"].view(np.uint8))
        values = (column.tolist() for column in (*columns, areas[places], boxes[places]))
        return [
            {**entry, "id": i, "category_id": category, "iscrowd": crowd, "area": area, "bbox": box}
            for entry, i, category, crowd, area, box in zip(self._given, *values, strict=True)
        ]

    def render(
        self, categories: Any = None, image: Any = None, **style: Unpack[StyleKeywords]
    ) -> Image:
        """A picture of the segments, over the photograph `image` if given. `categories` (COCO
        dicts, a dataset or {id: name}) supplies names and colours."""
        return views().picture(self, categories, image, style)

    def _repr_png_(self) -> bytes | None:
        return self.render()._repr_png_() if len(self.shape) == 2 else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "data"}

    def __repr__(self) -> str:
        return f"Panoptic(shape={self.shape}, segments={len(self._given)})"


@eager
def as_panoptic(result: Any) -> Panoptic:
    """A Panoptic from any object with `.data` and `.segments_info`, where 0 is void.

    It also takes an object that holds one as `.panoptic`, as LibreYOLO's results do, and an item
    of LibreYOLO's dataset.
    """
    result = getattr(result, "panoptic", result)
    if isinstance(result, Panoptic):
        return result
    if is_libreyolo_item(result):
        return Panoptic(*result[1:3])
    if not (hasattr(result, "data") and hasattr(result, "segments_info")):
        raise PanopticEvalError(
            f"Expected a Panoptic, or an object with .data and .segments_info, not "
            f"{type(result).__name__}. Use Panoptic(id_map, segments_info), or a reader of "
            "model outputs from panopticeval.adapters."
        )
    return Panoptic(result.data, result.segments_info)


def with_only(panoptic: Panoptic, entries: list[dict[str, Any]]) -> Panoptic:
    """With these of its entries. The pixels of the others become void."""
    kept = {entry["id"]: entry["id"] for entry in entries}
    return Panoptic.from_runs(panoptic.runs.remap(kept, 0), entries)


def is_libreyolo_item(value: Any) -> bool:
    """A photograph's path, an id map, its entries, and a dict of further facts."""
    is_tuple = isinstance(value, tuple) and len(value) == 4
    return is_tuple and isinstance(value[0], str) and isinstance(value[3], Mapping)


def runs_of(id_map: Any) -> Runs:
    """The runs of a user's array or tensor of ids."""
    if can_scan(id_map):
        return runs_of_each([id_map])[0]
    array = as_integers(id_map, "An id map")
    check_shape(array.shape)
    if array.flags.fnc and array.ndim == 2:
        return transpose(runs_from_array(array.T))  # cheaper than reordering the pixels
    return runs_from_array(array)


def runs_of_each(id_maps: Sequence[Any]) -> list[Runs]:
    if not id_maps or not all(map(can_scan, id_maps)):
        return list(map(runs_of, id_maps))
    for id_map in id_maps:
        check_shape(tuple(id_map.shape))
    found, _ = to_runs(list(map(Scan.of, id_maps)), "An id map")
    return [runs for runs, _ in found]


def one_image(runs: Runs, axes: int) -> Runs:
    """Refuse a batch, which read as one volume would join the segments of its images.

    Surplus leading axes of length 1 are dropped.
    """
    if len(runs.shape) == axes:
        return runs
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


def _validated(given: Any) -> tuple[list[dict[str, Any]], Array]:
    try:
        valid = SEGMENTS.validate_python(given)
    except deferred.ValidationError as error:
        report = Reporter([])
        report_problems(error, report, "segments_info")
        raise Refused(report.findings) from None
    for entry, checked in zip(given, valid, strict=True):
        # Pydantic reads NumPy's and torch's integers by way of a float.
        if checked["id"] >> 53 and hasattr(entry["id"], "item"):
            checked["id"] = int(entry["id"].item())
    entries = [
        {**entry, "id": checked["id"], "category_id": checked["category_id"]}
        for entry, checked in zip(given, valid, strict=True)
    ]
    return entries, np.frombuffer(pack_segments(valid), SEGMENT)
