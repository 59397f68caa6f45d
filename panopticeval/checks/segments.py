"""Check `segments_info` against the pixels: the rules that scoring and the validator share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import LENIENT_PROTOCOLS, Protocol, Reporter
from panopticeval.core.counting import UNLISTED, locate
from panopticeval.core.matching import Matches
from panopticeval.core.runs import MAX_PIXELS
from panopticeval.core.tables import Overlaps, Ragged, lookup, stuff_leaders
from panopticeval.typedefs import Array, ImageId

_MOST_UNLISTED_NAMED = 8  # for each image; resampling can leave thousands
_REMEDIES: dict[str | None, str] = {
    "bgr": "Write the mask as RGB: cv2.imwrite(path, rgb[..., ::-1]). For a truth, panopticeval "
    "repair --swap-red-blue does so.",
    "grey": "Write the mask as a grey PNG, or encode its ids with panopticeval.ids_to_rgb.",
    "resampled": "Write the original ids again, resizing only with nearest-neighbour sampling.",
}
_CAUSES = {
    "bgr": " With red and blue swapped it is listed: the PNG is in BGR order, as OpenCV writes.",
    "grey": " Its grey level is listed: the id was written to all three channels.",
    "resampled": " Many small stray ids suggest anti-aliased resizing or a lossy format.",
    None: "",
}


class Reconciled(NamedTuple):
    segments: Ragged  # one row for each real segment, with the area that IoU uses
    rows: Array  # for each found row: its segment's row, VOID or UNLISTED


def reconcile(
    listed: Ragged,
    found: Ragged,
    column: int,
    image_ids: Sequence[ImageId],
    is_stuff: Array,
    report: Reporter,
    protocol: Protocol = "default",
) -> Reconciled:
    """Report every way in which some images' entries and pixels disagree.

    `listed` holds SEGMENT rows whose category is a position, or negative where it is unknown.
    `found` holds rows of three int64: an id in `column` and its pixels in the last; ids may recur.
    """
    is_truth = report.side == "gt"
    rows, pixels = locate(listed.rows["id"], listed.offsets, found.rows, found.offsets, column)
    segments = listed.copy()
    if not is_truth:
        segments.rows["crowd"] = False
    irregular = (pixels == 0) | (segments.rows["id"] == 0)
    unlisted = rows == UNLISTED
    if irregular.any() or unlisted.any():
        kept = np.ones(len(pixels), np.bool_)
        for image in np.union1d(listed.images[irregular], found.images[unlisted]).tolist():
            span = slice(*listed.offsets[image : image + 2])
            present = _pixels_by_id(found.part(image), column)
            inspector = _Inspector(image_ids[image], report, protocol)
            kept[span] = inspector.inspect(segments.rows[span], present, is_stuff)
        segments, pixels = segments.keep(kept), pixels[kept]
        rows = lookup(np.cumsum(kept) - 1, rows)
    declared = segments.rows["area"]
    trusted = is_truth and protocol in LENIENT_PROTOCOLS
    if is_truth:
        _check_areas(segments, pixels, image_ids, report, trusted)
    segments.rows["area"] = np.where(np.isnan(declared), pixels, declared) if trusted else pixels
    return Reconciled(segments, rows)


def check_entries_alone(
    entries: Array, image_id: ImageId, is_stuff: Array, report: Reporter
) -> None:
    """What an image's SEGMENT rows show where its mask cannot be read."""
    assumed = dict.fromkeys(entries["id"].tolist(), 1)
    _Inspector(image_id, report, "default").inspect(entries.copy(), assumed, is_stuff)


def check_groups(
    segments: Ragged,
    image_ids: Sequence[ImageId],
    names: Sequence[str],
    is_stuff: Array,
    report: Reporter,
) -> None:
    """Report split stuff and several crowds of one category, among reconciled segments."""
    crowds = segments.keep(segments.rows["crowd"])
    crowds.rows["crowd"] = False
    for rule, what, table, grouped in (
        (rules.SPLIT_STUFF, "segments", segments, is_stuff),
        (rules.SEVERAL_CROWDS, "crowd regions", crowds, np.ones_like(is_stuff)),
    ):
        sizes = np.bincount(stuff_leaders(table, grouped))
        leaders = np.flatnonzero(sizes > 1)
        for image, (segment_id, category), size in zip(
            table.images[leaders].tolist(),
            table.rows[["id", "category"]][leaders].tolist(),
            sizes[leaders].tolist(),
            strict=True,
        ):
            report(rule, f"{names[category]!r} has {size} {what}.", image_ids[image], segment_id)


def check_declared_areas(overlaps: Overlaps, matches: Matches, report: Reporter) -> None:
    """Report trusted areas that gave an IoU above 1, or that let a segment match twice."""
    gt, pairs = overlaps.gt, overlaps.pairs
    g, p, iou = (column[matches.matched] for column in (pairs.gt, pairs.pred, matches.pair_iou))
    wrong = (iou > 1) | (np.bincount(g)[g] > 1) | (np.bincount(p)[p] > 1)
    for image, row, value in zip(gt.images[g[wrong]], g[wrong], iou[wrong], strict=True):
        segment_id, area = gt.rows[["id", "area"]][row].tolist()
        effect = f"gives an IoU of {value:.3g}" if value > 1 else "makes one segment match twice"
        message = f"id {segment_id} declares area {area:.12g}, which {effect}."
        report(rules.IMPOSSIBLE_AREA, message, overlaps.image_ids[image], segment_id)


def report_unlisted(
    present: Mapping[int, int], listed: set[int], image_id: ImageId | None, report: Reporter
) -> None:
    """Report the non-void ids of `present` (id to pixels) that are not listed, with any cause."""
    unlisted = sorted(present.keys() - listed - {0}, key=lambda found: (-present[found], found))
    cause = cause_of_unlisted(present, listed)
    note, remedy = _CAUSES[cause], _REMEDIES.get(cause)
    for found in unlisted[:_MOST_UNLISTED_NAMED]:
        message = f"id {found} covers {present[found]:,} pixels but is missing from segments_info."
        report(rules.UNLISTED_SEGMENT, message + note, image_id, found, remedy)
    if rest := unlisted[_MOST_UNLISTED_NAMED:]:
        pixels = sum(present[found] for found in rest)
        message = f"{len(rest):,} more ids, on {pixels:,} pixels, are missing from segments_info."
        report(rules.UNLISTED_SEGMENT, message + note, image_id, None, remedy)


def cause_of_unlisted(
    present: Mapping[int, int], listed: set[int]
) -> Literal["bgr", "grey", "resampled"] | None:
    """What explains the ids of `present` (id to pixels) that are not listed, if anything does."""
    unlisted, absent = present.keys() - listed - {0}, listed - present.keys()
    if not unlisted:
        return None
    if all(swap_red_blue(found) in absent for found in unlisted):
        return "bgr"
    if all(found % 0x010101 == 0 and found & 255 in absent for found in unlisted):
        return "grey"
    sizes = sorted(present[found] for found in unlisted)
    # Blending changes only edges. A JPEG shifts whole regions too, but leaves many more specks.
    blended = 2 * sum(sizes) < sum(present.values()) and 2 * len(absent) < len(listed)
    speckled = len(sizes) > 32 and sizes[len(sizes) // 2] <= 8
    return "resampled" if len(sizes) > max(2, len(listed)) and (blended or speckled) else None


def swap_red_blue(colour: int) -> int:
    return (colour & 255) << 16 | colour & 0xFF00 | colour >> 16


def repeat_fault(group: Array, is_stuff: Array) -> str | None:
    """Why SEGMENT rows that share an id cannot be one segment; None where they can."""
    category = int(group["category"][0])
    if (group["category"] != category).any():
        return "with different categories"
    if group["crowd"].any() != group["crowd"].all():
        return "as a crowd and not"
    if group["fused"].all() or (category >= 0 and is_stuff[category]):
        return None
    return "and is neither stuff nor marked was_fused"


def _pixels_by_id(found: Array, column: int) -> dict[int, int]:
    ids, inverse = np.unique(found[:, column], return_inverse=True)
    pixels = np.bincount(inverse, found[:, 2], len(ids)).astype(np.int64)
    return dict(zip(ids.tolist(), pixels.tolist(), strict=True))


def _check_areas(
    segments: Ragged, pixels: Array, image_ids: Sequence[ImageId], report: Reporter, trusted: bool
) -> None:
    declared = segments.rows["area"]
    # Such an area would swamp the others in the sums that make tubes.
    absurd = trusted & (np.abs(declared) > MAX_PIXELS)
    wrong = np.flatnonzero((declared != pixels) & ~np.isnan(declared) & ((pixels > 0) | absurd))
    if not len(wrong):
        return
    for image, (segment_id, area), counted in zip(
        segments.images[wrong].tolist(),
        segments.rows[["id", "area"]][wrong].tolist(),
        pixels[wrong].tolist(),
        strict=True,
    ):
        message = f"id {segment_id} declares area {area:.12g} but covers {counted} pixels."
        rule = rules.IMPOSSIBLE_AREA if trusted and abs(area) > MAX_PIXELS else rules.WRONG_AREA
        report(rule, message, image_ids[image], segment_id)


class _Inspector(NamedTuple):
    """The slow, thorough look at one image whose entries and pixels do not simply agree."""

    image_id: ImageId
    report: Reporter
    protocol: Protocol

    def inspect(self, entries: Array, present: dict[int, int], is_stuff: Array) -> Array:
        """Return which entries are segments. May rewrite the first entry of a repeated id."""
        places: dict[int, list[int]] = {}
        for place, segment_id in enumerate(entries["id"].tolist()):
            places.setdefault(segment_id, []).append(place)
        report_unlisted(present, set(places), self.image_id, self.report)
        remedy = _REMEDIES.get(cause_of_unlisted(present, set(places)))
        is_truth = self.report.side == "gt"
        kept = np.zeros(len(entries), np.bool_)
        for segment_id, repeats in places.items():
            where = (self.image_id, segment_id)
            if len(repeats) > 1:
                self._repeated(entries, repeats, present.get(segment_id, 0), is_stuff)
            if segment_id == 0 and is_truth:
                self.report(rules.TRUTH_LISTS_VOID, "id 0 is listed, but 0 means void.", *where)
            elif segment_id not in present:
                message = f"id {segment_id} is listed but has no pixels."
                self.report(rules.SEGMENT_WITHOUT_PIXELS, message, *where, remedy)
            elif segment_id == 0:
                message = "id 0 is listed, so its pixels are a segment and not void."
                self.report(rules.PREDICTION_LISTS_ZERO, message, *where)
            kept[repeats[0]] = segment_id in present or (
                is_truth and self.protocol in LENIENT_PROTOCOLS
            )
        return kept

    def _repeated(self, entries: Array, repeats: list[int], pixels: int, is_stuff: Array) -> None:
        group = entries[repeats]
        segment_id = int(group["id"][0])
        listed = f"id {segment_id} is listed {len(repeats)} times"
        where = (self.image_id, segment_id)
        if fault := repeat_fault(group, is_stuff):
            self.report(rules.REPEATED_SEGMENT_ID, f"{listed}, {fault}.", *where)
        else:
            self.report(rules.REPEATED_ENTRY, f"{listed}.", *where)
        if self.protocol in LENIENT_PROTOCOLS:
            # As in a dict: the last entry's values, at the first one's place.
            entries[repeats[0]] = group[-1]
        elif group["area"].sum() == pixels:
            entries["area"][repeats[0]] = pixels
