"""The outcome of diff as a page, with the most changed images drawn."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from panopticeval.data.batches import read_image
from panopticeval.report import pictures
from panopticeval.report.colours import CAUSE_COLOURS, NEUTRAL, category_styles
from panopticeval.report.drawing import AGREED, NOTHING, Region
from panopticeval.report.panels import Cell, Note, Panel, Picture, picture_of
from panopticeval.report.templating import render
from panopticeval.schema.categories import name_of
from panopticeval.tools.diff.aligning import Stretch
from panopticeval.tools.diff.diffing import Diff
from panopticeval.tools.diff.fates import KINDS, RESHAPED, UNCHANGED
from panopticeval.typedefs import Array

_MOST_CHANGED, _MOST_ADDED, _MOST_BYTES = 60, 12, 12_000_000
_CAUSES = ("outline", "wrong_class", "merged", "spurious")  # lend their colours to the changes
_COLOURS = dict(zip(KINDS, (NEUTRAL, *(CAUSE_COLOURS[c] for c in _CAUSES)), strict=True))


class _Shown(NamedTuple):
    title: str
    facts: dict[str, int]  # segments by the kind of change
    remark: str
    picture: int | None


def diff_page(result: Diff) -> str:
    drawn: list[Picture] = []
    sections: dict[str, list[_Shown]] = {"changed": [], "added": [], "removed": []}
    sides = (side for stretch in result.stretches for side in stretch.sides)
    records = {name_of(record): record for side in sides for record in side.categories.records}
    styles = category_styles(
        {**records.get(name, {}), "id": at, "name": name} for at, name in enumerate(result.names)
    )
    for section, stretch, at, fates in _chosen(result):
        if sum(picture.bytes for picture in drawn) > _MOST_BYTES:
            break
        picture, remark = _picture(result, stretch, at, fates, styles)
        counts = np.bincount(fates["kind"], minlength=5).tolist()
        facts = {kind: n for kind, n in zip(KINDS[1:], counts[1:], strict=True) if n}
        number = None if picture is None else len(drawn)
        sections[section].append(_Shown(_title(stretch, at), facts, remark, number))
        drawn += [] if picture is None else [picture]
    rows = [row for row in result.per_class.records() if row["old"] or row["new"]]
    old, new = _labels(result.old, result.new)
    return render(
        "diff.html",
        heading=f"From {old} to {new}",
        result=result,
        rows=sorted(rows, key=lambda row: row["unchanged"] - max(row["old"], row["new"])),
        sections=sections,
        kinds=_COLOURS,
        pictures=drawn,
    )


def _labels(old: Path, new: Path) -> list[str]:
    """Without folders, since a page gets passed around, unless the names are the same."""
    kept = 1 + (old.name == new.name)
    return ["/".join(path.absolute().parts[-kept:]) for path in (old, new)]


def _chosen(result: Diff) -> Iterator[tuple[str, Stretch, int, Array]]:
    """Images by how many segments changed, a reshaped one counting for its share that did."""
    fates, stretches = result.fates, result.stretches
    owners = [(one, at) for one in stretches for at in range(len(one.sides[0]))]
    weights = np.where(fates["kind"] <= RESHAPED, 1 - fates["iou"], 1)
    changed = np.bincount(fates["image"], weights, len(owners)).astype(float)
    changed[result.resized] += 1
    order = np.argsort(-changed, kind="stable").tolist()
    sections = {
        "changed": [n for n in order if changed[n] and len(owners[n][0].sides) == 2],
        "added": [n for n in order if owners[n][0].old is None],
        "removed": [n for n in order if owners[n][0].new is None],
    }
    for section, numbers in sections.items():
        for number in numbers[: _MOST_CHANGED if section == "changed" else _MOST_ADDED]:
            stretch, at = owners[number]
            yield section, stretch, at, fates[fates["image"] == number]


def _title(stretch: Stretch, at: int) -> str:
    side = stretch.sides[-1]
    image_id = side.images.ids[at]
    name = Path(str(side.images.records[at].get("file_name") or side.images.stem(at))).name
    return f"{name} (image {image_id}{f', {side.split}' if side.split else ''})"


def _picture(
    result: Diff, stretch: Stretch, at: int, fates: Array, styles: pictures.Styles
) -> tuple[Picture | None, str]:
    """Each mask is numbered by the rows of `fates`, so partners share a number and a note."""
    masks, panels = [], list[Panel]()
    for side, (caption, source) in enumerate(zip(("Old", "New"), stretch[:2], strict=True)):
        if source is None or (listing := read_image(source, at)) is None:
            continue
        own = np.flatnonzero(fates["category"][:, side] >= 0)
        masks.append(pictures.numbered(listing.runs, fates["id"][own, side], own))
        columns = fates["area"].max(axis=1), fates["category"][:, side], fates["crowd"][:, side]
        regions = pictures.segment_regions(*columns, styles)
        panels.append(Panel(caption, partial(_segment, regions, len(panels))))
    if masks[0].shape != masks[-1].shape:
        sizes = ("x".join(map(str, mask.shape[::-1])) for mask in masks)
        return None, "Its size changed from {} to {}.".format(*sizes)
    if len(masks[0].shape) != 2:
        return None, "Only a 2-D mask can be drawn."
    kinds = [UNCHANGED, *fates["kind"].tolist()]
    if len(masks) == 2:
        areas = [0, *fates["area"].max(axis=1).tolist()]
        panels.append(Panel("Changes", partial(_change, kinds, areas), pale=True))
    labels = [result.labels(fates, side) for side in (0, 1)]

    def note(number: int) -> Note:
        fate, kind = fates[number - 1], kinds[number]
        sides = [side for side in (0, 1) if fate["category"][side] >= 0]
        title = " → ".join(dict.fromkeys(labels[side][number - 1] for side in sides))
        lines = [f"{KINDS[kind]}, IoU {fate['iou']:.3f}" if 0 < fate["iou"] < 1 else KINDS[kind]]
        lines += [
            f"{('old', 'new')[s]}: id {fate['id'][s]}, {fate['area'][s]:,} pixels" for s in sides
        ]
        return Note(title, lines, [], round(float(1 - fate["iou"] if kind <= RESHAPED else 1), 3))

    path = stretch.sides[-1].photograph(at) or stretch.sides[0].photograph(at)
    return picture_of(masks, panels, note, pictures.photograph_at(path, masks[0].shape)), ""


def _segment(regions: list[Region], mask: int, cell: Cell) -> tuple[Region, int]:
    return regions[cell[mask]], cell[mask]


def _change(kinds: list[int], areas: list[int], cell: Cell) -> tuple[Region, int]:
    """Where changes overlap, the smaller segment lies on top: a new thing, not the sky it cuts."""
    if whole := [(areas[number], number) for number in cell if kinds[number] > RESHAPED]:
        number = min(whole)[1]
        return Region(_COLOURS[KINDS[kinds[number]]], KINDS[kinds[number]], strength=1.5), number
    if cell[0] == cell[1]:
        return AGREED if cell[0] else NOTHING, cell[0]
    number = min((areas[number], number) for number in cell if number)[1]
    return Region(_COLOURS["reshaped"], edge=_COLOURS["reshaped"], strength=1.5), number
