"""One image of the report: its truth, predictions and errors as pictures that can be pointed at."""

from __future__ import annotations

import base64
import io
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps
from zlib_ng import zlib_ng

from panopticeval.core.runs import Runs, runs_from_array
from panopticeval.core.tables import Listing
from panopticeval.data.batches import read_image
from panopticeval.formats.source import Source
from panopticeval.metrics.causes import CAUSES, OUTLINE, UNSCORED
from panopticeval.report import pictures
from panopticeval.report.colours import CAUSE_COLOURS, NEUTRAL
from panopticeval.report.drawing import VOID, Region, Style, draw
from panopticeval.report.terminal import cost as cost_text
from panopticeval.scoring.compare import Scored
from panopticeval.typedefs import Array, ImageId

_LONGEST_SIDE = 560
_FAULTS_NAMED = 4
_OUTCOMES = {"tp": "matched", "fn": "false negative", "fp": "false positive"}
_UNSCORED = {
    "background": "background, not scored",
    "crowd": "crowd, not scored",
    "ignored": "ignored: mostly on void or a crowd",
}
_AGREED = Region(NEUTRAL, edge=(160, 165, 173), strength=0.5)
_OFF_OUTLINE = Region(CAUSE_COLOURS["outline"], edge=CAUSE_COLOURS["outline"], strength=1.5)


class Panel(NamedTuple):
    kind: str  # truth, prediction or errors
    model: int
    picture: str  # a data: URL
    pointed: str  # each pixel's place in the case's `segments`: uint32, deflated, in base64


class Fault(NamedTuple):
    category: str
    cause: str
    cost: float


class Case(NamedTuple):
    image_id: ImageId
    size: tuple[int, int]  # of the pictures, width first
    faults: list[list[Fault]]  # each model's costliest, which may be too small to see
    panels: list[Panel]
    # For void, the truth's segments and then each model's: a title, lines of text and partners.
    segments: list[dict[str, Any]]


class _Judged(NamedTuple):
    """One model's verdict on one image. Each array is over void, truth, then predicted segments."""

    records: list[dict[str, Any]]
    cause: Array
    partner: Array  # 0 where there is none
    area: Array


def case_of(truth: Source, models: Sequence[Scored], image: int, style: Style) -> Case:
    image_id, styles = truth.image_ids[image], pictures.truth_styles(truth)
    listing = read_image(truth, image)
    assert listing is not None  # scoring has read it
    shrink = min(1, _LONGEST_SIDE / max(listing.runs.shape))
    height, width = (max(1, round(side * shrink)) for side in listing.runs.shape)
    photograph = pictures.photograph_of(truth, image, listing.runs.shape, (height, width))
    pale = photograph and ImageOps.colorize(photograph.convert("L"), "#707070", "white")
    style = replace(style, font_size=max(11, round(max(width, 0.8 * height) / 35)))
    panels: list[Panel] = []
    faults = []
    segments: list[dict[str, Any]] = [{"title": "void", "lines": [], "partners": []}]

    def add(kind: str, model: int, runs: Runs, regions: list[Region], pointed: Array) -> None:
        picture = draw(runs, regions, pale if kind == "errors" else photograph, style)
        packed = _base64(zlib_ng.compress(pointed.astype("<u4").tobytes(), level=4))
        panels.append(Panel(kind, model, _data_url(picture, photograph is not None), packed))

    def masked(source: Listing | None, rows: Array) -> tuple[Runs, list[Region], Array]:
        runs = _scored_runs(source, rows, truth, (height, width))
        regions = pictures.segment_regions(runs, rows["category"], rows["crowd"], styles)
        return runs, regions, runs.paint(runs.ids)

    for model, (predictions, result) in enumerate(models):
        overlaps = result.errors.evaluation.overlaps
        at = overlaps.image_ids.index(image_id)
        judged, gt_count = _judged(models[model], at), len(overlaps.gt.part(at))
        faults.append(_costliest(judged.records))
        if model == 0:
            gt_runs, gt_regions, gt = masked(listing, overlaps.gt.part(at))
            add("truth", 0, gt_runs, gt_regions, gt)
            segments += [_segment(record, "truth") for record in judged.records[:gt_count]]
        name = "AB"[model] if len(models) > 1 else ""
        place = np.arange(len(judged.cause))
        place[gt_count + 1 :] += len(segments) - gt_count - 1
        segments += [_segment(r, name or "prediction") for r in judged.records[gt_count:]]
        for row, record in enumerate(judged.records, 1):
            segments[place[row]]["lines"] += _lines(record, name if row <= gt_count else "")
            segments[place[row]]["partners"] += filter(None, [int(place[judged.partner[row]])])
        runs, regions, pred = masked(read_image(predictions, image), overlaps.pred.part(at))
        pred = np.where(pred > 0, pred + gt_count, 0)
        add("prediction", model, runs, regions, place[pred])
        shown, pointed = _errors(judged, gt, pred)
        add("errors", model, runs_from_array(shown), _error_regions(judged), place[pointed])
    return Case(image_id, (width, height), faults, panels, segments)


def _scored_runs(
    listing: Listing | None, rows: Array, truth: Source, shape: tuple[int, int]
) -> Runs:
    """The mask at `shape`, numbered by the `rows` that were scored."""
    if listing is None:
        return Runs.filled(shape)
    listed, place_of = listing.segments, {i: at for at, i in enumerate(rows["id"].tolist())}
    # Merging stuff leaves one row for several listed ids.
    is_stuff = truth.categories.is_stuff[rows["category"]] & ~rows["crowd"]
    merged = dict(zip(rows["category"][is_stuff].tolist(), np.flatnonzero(is_stuff), strict=True))
    places = [place_of.get(i, merged.get(c, -1)) for i, c in listed[["id", "category"]].tolist()]
    runs = pictures.numbered(listing.runs, listed["id"], np.array(places, np.int64))
    if runs.shape == shape:
        return runs
    y, x = ((2 * np.arange(n) + 1) * m // (2 * n) for n, m in zip(shape, runs.shape, strict=True))
    return runs_from_array(
        runs.ids[np.searchsorted(runs.ends, y[:, None] * runs.shape[1] + x, "right")]
    )


def _judged(model: Scored, image: int) -> _Judged:
    errors = model.result.errors
    overlaps = errors.evaluation.overlaps
    gt, pred = (
        np.arange(*side.offsets[image : image + 2]) for side in (overlaps.gt, overlaps.pred)
    )
    rows = np.concatenate([gt, pred + len(overlaps.gt.rows)])
    table, partner = errors.describe(rows), errors.partners[0][rows]
    return _Judged(
        table.records(),
        np.concatenate([[UNSCORED], errors.blame.gt.cause[gt], errors.blame.pred.cause[pred]]),
        np.append(0, np.where(partner < 0, 0, np.searchsorted(rows, partner) + 1)),
        np.array([math.inf, *table["area"]]),
    )


def _errors(judged: _Judged, gt: Array, pred: Array) -> tuple[Array, Array]:
    """Each pixel's place in `_error_regions`, and the segment that it speaks of."""
    is_match = judged.cause == OUTLINE
    # Where a false negative and a false positive overlap, the smaller lies on top.
    fault_area = np.where(is_match | (judged.cause == UNSCORED), math.inf, judged.area)
    fault = np.where(fault_area[pred] < fault_area[gt], pred, gt)
    is_fault = np.isfinite(fault_area)[fault] & (gt > 0)
    agreed = is_match[gt] & (judged.partner[gt] == pred)
    is_off = (is_match[gt] | is_match[pred]) & ~agreed & (gt > 0)
    shown = np.select([is_fault, is_off], [fault, len(judged.cause)], gt)
    return shown, np.select([is_fault, is_off & ~is_match[gt]], [fault, pred], gt)


def _error_regions(judged: _Judged) -> list[Region]:
    regions = [VOID]
    for record, cause in zip(judged.records, judged.cause[1:].tolist(), strict=True):
        if cause in (OUTLINE, UNSCORED):
            crowd = record["outcome"] == "crowd"
            regions.append(_AGREED._replace(stripes=(178, 182, 190)) if crowd else _AGREED)
        else:
            label = CAUSES[cause].replace("_", " ")
            regions.append(Region(CAUSE_COLOURS[CAUSES[cause]], label, strength=1.5))
    return [*regions, _OFF_OUTLINE]


def _costliest(records: list[dict[str, Any]]) -> list[Fault]:
    costs = defaultdict[tuple[str, str], float](float)
    for record in records:
        if record["cost"]:
            costs[record["category"], record["cause"]] += record["cost"]
    ranked = sorted(costs.items(), key=lambda item: (-item[1], item[0]))
    return [Fault(*key, cost) for key, cost in ranked[:_FAULTS_NAMED]]


def _segment(record: dict[str, Any], owner: str) -> dict[str, Any]:
    about = f"{owner}, id {record['segment_id']}, {record['area']:,} pixels"
    return {"title": record["category"], "lines": [about], "partners": []}


def _lines(record: dict[str, Any], model: str) -> list[str]:
    outcome = record["outcome"]
    parts = [_UNSCORED.get(outcome) or f"{_OUTCOMES[outcome]}: {record['cause']}".replace("_", " ")]
    if record["iou"] is not None and outcome in _OUTCOMES:
        parts.append(f"IoU {record['iou']:.2f} with {record['partner_category']}")
    if record["cost"]:
        parts.append(f"costs {cost_text(record['cost'])} PQ")
    return [f"{model}: " * bool(model) + " · ".join(parts)]


def _data_url(picture: Image.Image, is_photographic: bool) -> str:
    out = io.BytesIO()
    if is_photographic:
        picture.save(out, "JPEG", quality=82, subsampling=0)
    else:
        picture.save(out, "PNG", compress_level=4)
    return f"data:image/{'jpeg' if is_photographic else 'png'};base64,{_base64(out.getvalue())}"


def _base64(data: Any) -> str:
    return base64.b64encode(data).decode()
