"""What a streaming metric keeps of an image, and the way from there to overlaps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from panopticeval.checks.findings import LENIENT_PROTOCOLS, Finding, Refused, Reporter, refuse
from panopticeval.core.tables import SEGMENT, Ragged, offsets_of
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.formats.panoptic import Panoptic
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.schema.categories import Categories, place_categories, positions
from panopticeval.schema.options import Options
from panopticeval.scoring.counts import Counts, count_image, link, report_sizes
from panopticeval.scoring.streaming.sides import ENTRY, PackedSide
from panopticeval.scoring.summary import summarise
from panopticeval.typedefs import Array, ImageId

_WORDS: dict[int, Any] = {4: np.dtype("<i4"), 8: np.dtype("<i8")}


class ImageRecord(NamedTuple):
    """One image. Bytes cost less than arrays, and make records immutable and ordered."""

    pred_checksum: int  # of the pixels: masks can differ and still have equal overlaps
    gt_checksum: int
    word: int  # bytes in each number of `pairs` and `bands`: 4, or 8 for large ids
    gt: bytes  # ENTRY rows as listed, with categories as positions
    pred: bytes
    pairs: bytes  # `count_pairs` rows, little-endian
    bands: bytes

    def has_truth_of(self, other: ImageRecord) -> bool:
        def segments(record: ImageRecord) -> set[tuple[int, int, bool]]:
            return set(np.frombuffer(record.gt, ENTRY)[["id", "category", "crowd"]].tolist())

        return self.gt_checksum == other.gt_checksum and segments(self) == segments(other)

    def has_prediction_of(self, other: ImageRecord) -> bool:
        return (self.pred_checksum, self.pred) == (other.pred_checksum, other.pred)


class Recorder:
    """Makes records, refusing at once each image that `score` would refuse."""

    def __init__(
        self, categories: Categories, options: Options, dataset: PanopticDataset | None = None
    ) -> None:
        self.categories, self.options, self.dataset = categories, options, dataset
        self._position_of = positions(categories.memory_ids)
        self._trusts_areas = options.protocol in LENIENT_PROTOCOLS
        self._needs_scores = "ap" in options.metrics or options.min_score is not None

    def reporters(self, findings: list[Finding]) -> tuple[Reporter, Reporter]:
        path = None if self.dataset is None else self.dataset.source.path
        return Reporter(findings, "gt", path), Reporter(findings, "pred")

    def record(
        self, gt: Panoptic | PackedSide, pred: Panoptic | None, image_id: ImageId | None
    ) -> ImageRecord:
        """A PackedSide is a truth from the dataset's files; no prediction is an empty one."""
        try:
            truth = gt if isinstance(gt, PackedSide) else PackedSide.of(gt, self._position_of)
            shape = truth.runs.shape
            guess = (
                PackedSide.empty(shape) if pred is None else PackedSide.of(pred, self._position_of)
            )
        except KeyError:
            raise self._refusal(gt, pred, image_id) from None
        if guess.runs.shape != shape:
            raise self._refusal(gt, pred, image_id)
        pairs, bands = count_image(truth, guess, self.categories, self.options)
        is_regular = truth.is_regular and guess.is_regular
        is_narrow = is_regular and not (truth.largest_id | guess.largest_id) >> 31
        kind = _WORDS[4 if is_narrow or not pairs.max() >> 31 else 8]
        record = ImageRecord(
            guess.checksum,
            truth.checksum,
            kind.itemsize,
            truth.entries,
            guess.entries,
            pairs.astype(kind).tobytes(),
            bands.astype(kind).tobytes() if len(bands) else b"",
        )
        # Only scoring the image shows an impossible area, or a thing that lacks a score.
        in_full = self._trusts_areas and _declares_other_areas(truth, pairs)
        in_full |= self._needs_scores and self._lacks_scores(guess.segments)
        if in_full or not is_regular:
            findings: list[Finding] = []
            evaluation = self.evaluation([record], [image_id], findings)
            refuse(findings, self.options.protocol)
            if in_full:
                summarise(evaluation, *self.reporters(findings))
        return record

    def evaluation(
        self,
        records: Sequence[ImageRecord],
        image_ids: Sequence[ImageId | None],
        findings: list[Finding],
        videos: Sequence[ImageId] | None = None,
    ) -> Evaluation:
        """The records linked, as `score` links its images. Sound if no finding is refused."""
        words = [record.word for record in records]
        counts = Counts(
            list(image_ids),  # type: ignore[arg-type]  # findings can do without an id
            entries([record.gt for record in records]),
            entries([record.pred for record in records]),
            triples([record.pairs for record in records], words),
            triples([record.bands for record in records], words),
        )
        overlaps = link(counts, self.categories, self.options, *self.reporters(findings))
        return Evaluation(overlaps, self.categories, self.options, videos)

    def _refusal(self, gt: Panoptic | PackedSide, pred: Panoptic | None, image_id: Any) -> Refused:
        """For unknown categories, and masks of unequal shape."""
        findings: list[Finding] = []
        gt_report, pred_report = self.reporters(findings)
        for side, report in ((gt, gt_report.about(None)), (pred, pred_report)):
            if isinstance(side, Panoptic):
                listed = Ragged.of([side.listing.segments])
                place_categories(listed, self._position_of, [image_id], report)
        if pred is not None and gt.runs.shape != pred.shape:
            report_sizes(gt.runs, pred.runs, image_id, pred_report)
        return Refused(findings)

    def _lacks_scores(self, segments: Array) -> bool:
        things = ~self.categories.is_stuff[segments["category"]]
        return not np.isfinite(segments["score"][things]).all()


def entries(parts: Sequence[bytes]) -> Ragged:
    """SEGMENT rows from each image's ENTRY bytes."""
    rows = np.frombuffer(b"".join(parts), ENTRY).astype(SEGMENT)
    return Ragged(rows, offsets_of(map(len, parts)) // ENTRY.itemsize)


def triples(parts: Sequence[bytes], words: Sequence[int]) -> Ragged:
    """int64 `count_pairs` rows from each image's bytes."""
    word = 8 if 8 in words else 4
    if word == 8:
        tables = map(np.frombuffer, parts, map(_WORDS.get, words))
        parts = [table.astype(_WORDS[8]).tobytes() for table in tables]
    rows = np.frombuffer(b"".join(parts), _WORDS[word]).astype(np.int64).reshape(-1, 3)
    return Ragged(rows, offsets_of(map(len, parts)) // (3 * word))


def _declares_other_areas(truth: PackedSide, pairs: Array) -> bool:
    declared = truth.segments[~np.isnan(truth.segments["area"])]
    areas = dict.fromkeys(pairs[:, 0].tolist(), 0)
    for segment_id, _, pixels in pairs.tolist():
        areas[segment_id] += pixels
    return any(areas.get(i) != area for i, area in declared[["id", "area"]].tolist())
