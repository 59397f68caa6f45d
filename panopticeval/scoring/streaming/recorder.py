"""What a streaming metric keeps of an image, and the way from there to overlaps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from imagecodecs import deflate_crc32

from panopticeval.checks.findings import Finding, Refused, Reporter, refuse
from panopticeval.core.runs import Runs
from panopticeval.core.tables import SEGMENT, Listing, Ragged, offsets_of
from panopticeval.data.dataset import PanopticDataset
from panopticeval.data.panoptic import Panoptic
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.schema.categories import Categories, place_categories, positions
from panopticeval.schema.options import Options
from panopticeval.scoring.counts import Counts, count_image, link, report_sizes
from panopticeval.scoring.summary import summarise
from panopticeval.typedefs import Array, ImageId

# SEGMENT without padding. Stored states hold it, so a change needs a new format version.
ENTRY = np.dtype(
    [
        ("id", "<i8"),
        ("category", "<i8"),
        ("area", "<f8"),
        ("score", "<f8"),
        ("crowd", "?"),
        ("fused", "?"),
    ]
)


class Record(NamedTuple):
    """One image. Bytes cost less than arrays, and make records immutable and ordered."""

    pred_checksum: int  # of the pixels: masks can differ and still have equal overlaps
    gt_checksum: int
    word: int  # bytes in each number of `pairs` and `bands`: 4, or 8 for large ids
    gt: bytes  # ENTRY rows as listed, with categories as positions
    pred: bytes
    pairs: bytes  # `count_pairs` rows, little-endian
    bands: bytes

    def has_truth_of(self, other: Record) -> bool:
        def segments(record: Record) -> set[tuple[int, int, bool]]:
            return set(np.frombuffer(record.gt, ENTRY)[["id", "category", "crowd"]].tolist())

        return self.gt_checksum == other.gt_checksum and segments(self) == segments(other)

    def has_prediction_of(self, other: Record) -> bool:
        return (self.pred_checksum, self.pred) == (other.pred_checksum, other.pred)


class Recorder:
    """Makes records, refusing at once each image that `score` would refuse."""

    def __init__(
        self, categories: Categories, options: Options, dataset: PanopticDataset | None = None
    ) -> None:
        self.categories, self.options, self.dataset = categories, options, dataset
        self._position_of = positions(categories.memory_ids)

    def reporters(self, findings: list[Finding]) -> tuple[Reporter, Reporter]:
        path = None if self.dataset is None else self.dataset.source.path
        return Reporter(findings, "gt", path), Reporter(findings, "pred")

    def record(
        self, gt: Panoptic | Listing, pred: Panoptic | None, image_id: ImageId | None
    ) -> Record:
        """A Listing is a truth from the dataset's files; no prediction is an empty one."""
        findings: list[Finding] = []
        gt_report, pred_report = self.reporters(findings)
        truth = gt if isinstance(gt, Listing) else self._placed(gt, image_id, gt_report.about(None))
        if pred is None:
            guess = Listing(Runs.filled(truth.runs.shape), truth.segments[:0])
        else:
            guess = self._placed(pred, image_id, pred_report)
        if truth.runs.shape != guess.runs.shape:
            report_sizes(truth.runs, guess.runs, image_id, pred_report)
        if findings:
            raise Refused(findings)
        pairs, bands = count_image(truth, guess, self.categories, self.options)
        kind = np.dtype("<i8" if pairs.max() >> 31 else "<i4")
        record = Record(
            _checksum(guess.runs),
            _checksum(truth.runs),
            kind.itemsize,
            *(side.segments.astype(ENTRY).tobytes() for side in (truth, guess)),
            *(table.astype(kind).tobytes() for table in (pairs, bands)),
        )
        regular = isinstance(gt, Panoptic) and gt.is_regular and (pred is None or pred.is_regular)
        # Only scoring the image shows an impossible area, or a thing that lacks a score.
        in_full = self.options.protocol == "panopticapi" and _declares_other_areas(truth, pairs)
        needs_scores = "ap" in self.options.metrics or self.options.min_score is not None
        in_full |= needs_scores and self._lacks_scores(guess.segments)
        if in_full or not regular:
            evaluation = self.evaluation([record], [image_id], findings)
            refuse(findings, self.options.protocol)
            if in_full:
                summarise(evaluation, gt_report, pred_report)
        return record

    def evaluation(
        self,
        records: Sequence[Record],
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

    def _placed(self, panoptic: Panoptic, image_id: ImageId | None, report: Reporter) -> Listing:
        runs, given, _ = panoptic.listing
        placed = [self._position_of.get(raw, -1) for raw in given["category"].tolist()]
        if -1 in placed:
            place_categories(Ragged.of([given]), self._position_of, [image_id], report)  # type: ignore[list-item]
        segments = np.frombuffer(bytearray(given.tobytes()), SEGMENT)
        segments["category"] = placed
        return Listing(runs, segments)

    def _lacks_scores(self, segments: Array) -> bool:
        things = ~self.categories.is_stuff[segments["category"]]
        return not np.isfinite(segments["score"][things]).all()


def entries(parts: Sequence[bytes]) -> Ragged:
    """SEGMENT rows from each image's ENTRY bytes."""
    rows = np.frombuffer(b"".join(parts), ENTRY).astype(SEGMENT)
    return Ragged(rows, offsets_of(len(part) // ENTRY.itemsize for part in parts))


def triples(parts: Sequence[bytes], words: Sequence[int]) -> Ragged:
    """int64 `count_pairs` rows from each image's bytes."""
    tables = [np.frombuffer(part, f"<i{word}") for part, word in zip(parts, words, strict=True)]
    rows = np.concatenate([np.empty(0, np.int64), *tables]).reshape(-1, 3)
    return Ragged(rows, offsets_of(len(table) // 3 for table in tables))


def _checksum(runs: Runs) -> int:
    start = deflate_crc32(repr(tuple(map(int, runs.shape))).encode())
    return int(deflate_crc32(runs.ids.tobytes(), deflate_crc32(runs.ends.tobytes(), start)))


def _declares_other_areas(truth: Listing, pairs: Array) -> bool:
    declared = truth.segments[~np.isnan(truth.segments["area"])]
    areas = dict.fromkeys(pairs[:, 0].tolist(), 0)
    for segment_id, _, pixels in pairs.tolist():
        areas[segment_id] += pixels
    return any(areas.get(i) != area for i, area in declared[["id", "area"]].tolist())
