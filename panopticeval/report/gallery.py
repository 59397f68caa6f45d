"""One image of the report, whole or in crops: its truth, its predictions and their errors."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from panopticeval.checks.findings import refuse
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.data.batches import Batch
from panopticeval.metrics.causes import CAUSES, MISSED, OUTLINE, UNSCORED
from panopticeval.metrics.errors import OUTCOMES
from panopticeval.report import pictures
from panopticeval.report.colours import CAUSE_COLOURS
from panopticeval.report.drawing import AGREED, NOTHING, VOID, Region
from panopticeval.report.faults import Verdict
from panopticeval.report.panels import Cell, Note, Panel, Window
from panopticeval.report.plain_text import cost as cost_text
from panopticeval.report.scenes import Pictured, Scene
from panopticeval.schema.options import Options
from panopticeval.scoring.counts import above_thresholds
from panopticeval.typedefs import Array

WORDS = [cause.replace("_", " ") for cause in CAUSES]
OUTCOME_WORDS = {
    "tp": "matched",
    "fn": "false negative",
    "fp": "false positive",
    "crowd": "crowd, not scored",
    "ignored": "ignored: mostly on void or a crowd",
    "background": "background, not scored",
}
_BACKGROUND = OUTCOMES.index("background")
_CROWD = AGREED._replace(stripes=(178, 182, 190))
_OFF_OUTLINE = Region(CAUSE_COLOURS["outline"], edge=CAUSE_COLOURS["outline"], strength=1.5)
_FAULTY = [Region(CAUSE_COLOURS[c], WORDS[at], strength=1.5) for at, c in enumerate(CAUSES)]


class Order(NamedTuple):
    """What to picture of one image. Notes number its truth's segments from 1, then each model's."""

    verdicts: list[tuple[Array, Array]]  # under each model: of the truth and of the prediction
    photograph: Path | None
    whole: bool
    crops: list[list[int]]  # the notes that each is to show


def picture_batch(
    styles: pictures.Styles, options: Options, side: int, truth: Batch, *rest: Any
) -> list[Pictured]:
    """For `map_batches`: `rest` is each model's batch and then the orders. Crops have up to `side`
    pixels a side."""
    *models, orders = rest
    batches, done = [truth, *models], []
    refuse([finding for batch in batches for finding in batch.report.findings])
    readers = [batch.masks() for batch in batches]
    for order in orders:
        masks: list[Runs] = []
        tables = [order.verdicts[0][0], *(pred for _, pred in order.verdicts)]
        for reader, rows in zip(readers, tables, strict=True):
            listing = next(reader)
            if listing is None:
                masks.append(Runs.filled(masks[0].shape))
            else:
                masks.append(_as_scored(listing, rows, truth, options, is_pred=bool(masks)))
        is_flat = len(masks[0].shape) == 2
        done.append(_Case(masks, order, styles).pictured(side) if is_flat else Pictured(None, []))
    return done


def _as_scored(
    listing: Segmentation, rows: Array, truth: Batch, options: Options, *, is_pred: bool
) -> Runs:
    """The mask numbered by the `rows` that were scored."""
    if not options.merge_stuff:
        return pictures.numbered(listing.runs, rows["id"])
    # Merging leaves one row for all of a stuff category's pieces that thresholds did not drop.
    place_of = {i: at for at, i in enumerate(rows["id"].tolist())}
    listed = (above_thresholds(listing, truth.categories, options) if is_pred else listing).segments
    is_stuff = truth.categories.is_stuff[rows["category"]] & (rows["crowd"] == 0)
    merged = dict(zip(rows["category"][is_stuff].tolist(), np.flatnonzero(is_stuff), strict=True))
    places = [place_of.get(i, merged.get(c, -1)) for i, c in listed[["id", "category"]].tolist()]
    return pictures.numbered(listing.runs, listed["id"], np.array(places, np.int64))


class _Case:
    def __init__(self, masks: list[Runs], order: Order, styles: pictures.Styles) -> None:
        self.masks, self.order, self.styles = masks, order, styles
        self.names = ["A", "B"] if len(order.verdicts) > 1 else [""]
        tables = [order.verdicts[0][0], *(pred for _, pred in order.verdicts)]
        self.starts = [0, *itertools.accumulate(map(len, tables))]  # notes before each mask's
        self.regions = [
            pictures.segment_regions(rows["area"], rows["category"], rows["crowd"], styles)
            for rows in tables
        ]
        # With one category, a name would say nothing.
        coloured = (name for name, colour in styles.values() if colour is not None)
        if len(list(itertools.islice(coloured, 2))) == 1:
            self.regions = [[r._replace(label="") for r in regions] for regions in self.regions]
        # Under each model, by note.
        self.verdicts: list[dict[int, Verdict]] = []
        self.partners = defaultdict[int, list[int]](list)
        for model, (gt, pred) in enumerate(order.verdicts):
            shift, own = self.starts[model + 1] - len(gt), {}
            for verdict in map(Verdict._make, gt.tolist() + pred.tolist()):
                note, partner = (
                    p + shift * (p > len(gt)) for p in (verdict.place, verdict.partner)
                )
                own[note] = verdict._replace(partner=partner)
                if verdict.cause < MISSED:
                    self.partners[note].append(partner)
                    self.partners[partner].append(note)
            self.verdicts.append(own)

    def pictured(self, side: int) -> Pictured:
        shape, order = self.masks[0].shape, self.order
        windows = [Window.around(self._boxes_of(notes), shape, side) for notes in order.crops]
        errors = list(self._error_panels())
        scene = Scene(self.masks, self._mask_panels(), self._note, order.photograph, errors)
        return scene.pictured(windows, side, is_whole=order.whole)

    def _boxes_of(self, notes: Sequence[int]) -> Array:
        return self._boxes[[*notes, *(other for note in notes for other in self.partners[note])]]

    @cached_property
    def _boxes(self) -> Array:
        boxes = np.zeros((self.starts[-1] + 1, 4), np.int64)
        for start, mask in zip(self.starts, self.masks, strict=False):
            places, _, found = measure(mask)
            boxes[start + places[places > 0]] = found[places > 0]
        return boxes

    def _mask_panels(self) -> list[Panel]:
        captions = ["Truth", *(f"Prediction {name}".strip() for name in self.names)]
        return [Panel(text, partial(self._segment, at)) for at, text in enumerate(captions)]

    def _error_panels(self) -> Iterator[Panel]:
        for model, name in enumerate(self.names):
            caption = f"Errors of {name}" if name else "Errors"
            yield Panel(caption, partial(self._error, model), pale=True)

    def _segment(self, mask: int, cell: Cell) -> tuple[Region, int]:
        region = self.regions[mask][cell[mask]]
        return region, self.starts[mask] + cell[mask] if cell[mask] and region.strength else 0

    def _error(self, model: int, cell: Cell) -> tuple[Region, int]:
        gt, pred = cell[0], cell[model + 1] and self.starts[model + 1] + cell[model + 1]
        if not gt:
            return VOID, 0
        here = {note: self.verdicts[model][note] for note in (gt, pred) if note}
        # Where a false negative and a false positive overlap, the smaller lies on top.
        if faults := [(v.area, note) for note, v in here.items() if OUTLINE < v.cause < UNSCORED]:
            return _FAULTY[here[min(faults)[1]].cause], min(faults)[1]
        matches = [note for note, verdict in here.items() if verdict.cause == OUTLINE]
        if matches and not (here[gt].cause == OUTLINE and here[gt].partner == pred):
            return _OFF_OUTLINE, matches[0]
        if here[gt].outcome == _BACKGROUND:
            return NOTHING, 0
        return _CROWD if here[gt].crowd else AGREED, gt

    def _note(self, note: int) -> Note:
        under = [(model, own[note]) for model, own in enumerate(self.verdicts) if note in own]
        model, first = under[0]
        is_truth = note <= self.starts[1]
        owner = "truth" if is_truth else f"prediction {self.names[model]}".strip()
        score = f", score {first.score:.2f}" if math.isfinite(first.score) else ""
        lines = [f"{owner}, id {first.id}, {first.area:,} pixels{score}"]
        for model, verdict in under:
            prefix = f"{self.names[model]}: " if len(under) > 1 else ""
            lines.append(prefix + self._judgement(model, verdict))
        partners, cost = sorted(set(self.partners[note])), sum(v.cost for _, v in under)
        return Note(self.styles[first.category][0], lines, partners, float(f"{cost:.3g}"))

    def _judgement(self, model: int, verdict: Verdict) -> str:
        text = OUTCOME_WORDS[OUTCOMES[verdict.outcome]]
        if verdict.cause == UNSCORED:
            return text
        text += f": {WORDS[verdict.cause]}"
        if verdict.partner:
            other = self.styles[self.verdicts[model][verdict.partner].category][0]
            text += f" · IoU {verdict.iou:.2f} with {other}"
        return f"{text} · costs {cost_text(verdict.cost)} PQ" if verdict.cost else text
