"""The outcome of diff as a page, which lists every change and pictures as many as fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from panopticeval.data.batches import read_image
from panopticeval.report import pictures
from panopticeval.report.choosing import ranks
from panopticeval.report.colours import CAUSE_COLOURS, NEUTRAL, category_styles
from panopticeval.report.drawing import AGREED, NOTHING, Region
from panopticeval.report.listing import image_names, listing_of
from panopticeval.report.panels import Cell, Note, Panel
from panopticeval.report.scenes import (
    PAGE_BYTES,
    ROW_BYTES,
    Scene,
    as_list,
    can_picture,
    images_named,
    picture_rows,
    segment_panel,
)
from panopticeval.report.templating import distinct_names, render
from panopticeval.schema.categories import Categories, name_of
from panopticeval.tools.diff.diffing import Diff
from panopticeval.tools.diff.fates import FATE, KINDS, REMOVED, RESHAPED, UNCHANGED
from panopticeval.typedefs import Array

_WHOLE_IMAGES = 6
_LIST_BYTES = 4_000_000
_SIZES_READ = 100  # of resized images
_CAUSES = ("outline", "wrong_class", "merged", "spurious")  # lend their colours to the changes
_COLOURS = dict(zip(KINDS, (NEUTRAL, *(CAUSE_COLOURS[c] for c in _CAUSES)), strict=True))
_CHANGES = (*KINDS, "image added", "image removed", "image moved", "image resized")


def diff_page(result: Diff, image: Any, category: Any, photographs: bool) -> str:
    scenes = _DiffScenes(result, photographs)
    sides = [stretch.sides[-1] for stretch in result.stretches]
    named = images_named(as_list(image), sides)
    wanted = scenes.categories.require(as_list(category), "The pictures")
    rows, notes, details = _changes(result, scenes)
    is_wanted = np.isin(rows["image"], named) | np.isin(rows["category"], wanted).any(axis=1)
    turns = _turns(rows)
    order = np.lexsort((-rows["kind"], ranks(rows["kind"]), turns, ~is_wanted))
    rows, notes = rows[order], notes[order]
    names = [name for one in result.stretches for name in image_names(one.sides[-1], one.old)]
    columns = _columns(rows) | {"detail": details[order]}
    lookups = {"change": _CHANGES, "old": result.names, "new": result.names}
    listing = listing_of(columns, names, _LIST_BYTES, every_image=True, **lookups)
    classes = [row | {"id": at} for at, row in enumerate(result.per_class.records())]
    classes = [row for row in classes if row["old"] or row["new"]]
    is_narrowed = bool(named or wanted)
    offered = min(listing.rows, int(is_wanted.sum())) if is_narrowed else listing.rows
    is_old_side = np.isin(rows["image"], result.resized) & (rows["kind"] == REMOVED)
    exhibits = picture_rows(
        scenes.scene,
        (2 * rows["image"] + is_old_side)[:offered],
        notes[:offered],
        essential=0 if is_narrowed else int(np.count_nonzero(turns == 0)),
        whole=[2 * at for at in (named if is_narrowed else _most_changed(result))],
        room=PAGE_BYTES - len(listing.data) - ROW_BYTES * len(classes),
    )
    old, new = distinct_names([result.old, result.new])
    id_of = {name + flag: at for flag in (" (crowd)", "") for at, name in enumerate(result.names)}
    return render(
        "diff.html",
        heading=f"From {old} to {new}" if old != new else f"From {old} (old) to {new} (new)",
        result=result,
        classes=sorted(classes, key=lambda row: row["unchanged"] - max(row["old"], row["new"])),
        id_of=id_of,
        kinds=_COLOURS,
        changes=[_CHANGES[kind] for kind in np.unique(rows["kind"]).tolist()],
        listing=listing,
        exhibits=exhibits,
        pictures=exhibits.pictures,
        is_narrowed=is_narrowed,
        gallery=[
            (names[scene // 2], scenes.counts(scene // 2), picture)
            for scene, picture in exhibits.whole.items()
        ],
    )


def _changes(result: Diff, scenes: _DiffScenes) -> tuple[Array, Array, Array]:
    """FATE rows of the segments that changed, and of the images that changed as a whole, the
    largest change first. Then each one's note in its scene, and the words on an image's change."""
    fates, resized, of_images = result.fates, set(result.resized), []
    for image, (stretch, _) in enumerate(scenes.owners):
        old, new, _ = stretch
        if old is None or new is None:
            of_images.append((image, "image added" if old is None else "image removed", ""))
        elif old.split and new.split and old.split != new.split:
            of_images.append((image, "image moved", f"from {old.split} to {new.split}"))
    for count, image in enumerate(sorted(resized)):
        sizes = scenes.sizes(image) if count < _SIZES_READ else ""
        of_images.append((image, "image resized", sizes))
    images = np.zeros(len(of_images), FATE)
    images["category"], images["image"] = -1, [image for image, _, _ in of_images]
    images["kind"] = [_CHANGES.index(change) for _, change, _ in of_images]
    changed = np.flatnonzero(fates["kind"] != UNCHANGED)
    rows = np.concatenate([fates[changed], images])
    notes = np.append(changed - scenes.starts[fates["image"][changed]] + 1, [0] * len(images))
    details = np.array([""] * len(changed) + [words for _, _, words in of_images], object)
    order = np.lexsort((-rows["area"].max(axis=1), rows["iou"] * (rows["kind"] == RESHAPED)))
    return rows[order], notes[order].astype(int), details[order]


def _turns(rows: Array) -> Array:
    """Each count on the page lists its changes, and the lists take turns."""
    kind, (old, new) = rows["kind"], rows["category"].T + 1
    pace = np.where(kind == RESHAPED, 3, np.where(kind > REMOVED, 0.1, 1))
    of_pair = (ranks(kind, old * (new.max(initial=0) + 1) + new) + 1) * pace
    return np.minimum(ranks(kind, np.where(new > 0, new, old)) * pace, of_pair)


def _columns(rows: Array) -> dict[str, Array]:
    iou = np.where(rows["iou"] < 1, np.minimum(rows["iou"].round(4), 0.9999), 1)
    columns = {"image": rows["image"], "change": rows["kind"], "iou": iou}
    for side, name in enumerate(("old", "new")):
        columns[name] = rows["category"][:, side]
        for key in ("id", "crowd", "area"):
            columns[f"{name}_{key}"] = rows[key][:, side]
    return columns


def _most_changed(result: Diff) -> list[int]:
    """Images by how many segments changed, a reshaped one counting for its share that did."""
    fates = result.shared[~np.isin(result.shared["image"], result.resized)]
    changed = np.bincount(fates["image"], np.where(fates["kind"] <= RESHAPED, 1 - fates["iou"], 1))
    order = np.argsort(-changed, kind="stable")[:_WHOLE_IMAGES]
    return order[changed[order] > 0].tolist()


class _DiffScenes:
    """Image `i` is scene `2 * i`. If it was resized, that is its new side, and the next its old."""

    def __init__(self, result: Diff, photographs: bool) -> None:
        self.result, self.photographs = result, photographs
        self.owners = [(one, at) for one in result.stretches for at in range(len(one.sides[0]))]
        self.starts = result.fates["image"].searchsorted(np.arange(len(self.owners) + 1))
        sides = (side for stretch in result.stretches for side in stretch.sides)
        given = {name_of(record): record for side in sides for record in side.categories.records}
        records = [
            {**given.get(name, {}), "id": at, "name": name} for at, name in enumerate(result.names)
        ]
        self.styles = category_styles(records)
        self.categories = Categories.of(dict(enumerate(result.names)))

    def fates(self, image: int) -> Array:
        return self.result.fates[self.starts[image] : self.starts[image + 1]]

    def counts(self, image: int) -> dict[str, int]:
        counts = np.bincount(self.fates(image)["kind"], minlength=len(KINDS)).tolist()
        return {kind: count for kind, count in zip(KINDS[1:], counts[1:], strict=True) if count}

    def sizes(self, image: int) -> str:
        stretch, at = self.owners[image]
        masks = filter(None, (read_image(side, at) for side in stretch.sides))
        return "from " + " to ".join("x".join(map(str, mask.runs.shape[::-1])) for mask in masks)

    def scene(self, number: int) -> Scene | None:
        """Each mask is numbered by the image's fates, so partners share a number and a note."""
        image, is_old = divmod(number, 2)
        (stretch, at), fates = self.owners[image], self.fates(image)
        masks, panels, photograph = [], list[Panel](), None
        for side in [1 - is_old] if image in self.result.resized else [0, 1]:
            source = (stretch.old, stretch.new)[side]
            mask = None if source is None else read_image(source, at)
            if source is None or mask is None:
                continue
            own = np.flatnonzero(fates["category"][:, side] >= 0)
            masks.append(pictures.numbered(mask.runs, fates["id"][own, side], own))
            columns = fates["area"].max(axis=1), fates["category"][:, side], fates["crowd"][:, side]
            regions = pictures.segment_regions(*columns, self.styles)
            panels.append(segment_panel(("Old", "New")[side], regions, len(panels)))
            if self.photographs:
                photograph = source.photograph(at) or photograph
        if not masks or not can_picture(masks[0]):
            return None
        if len(masks) == 2:
            kinds = [UNCHANGED, *fates["kind"].tolist()]
            areas = [0, *fates["area"].max(axis=1).tolist()]
            panels.append(Panel("Changes", partial(_change, kinds, areas), pale=True))
        labels = [self.result.labels(fates, side) for side in (0, 1)]
        return Scene(masks, panels, partial(_note, fates, labels), photograph)


def _note(fates: Array, labels: Sequence[list[str]], number: int) -> Note:
    fate = fates[number - 1]
    kind, iou = int(fate["kind"]), float(fate["iou"])
    sides = [side for side in (0, 1) if fate["category"][side] >= 0]
    title = " → ".join(dict.fromkeys(labels[side][number - 1] for side in sides))
    lines = [f"{KINDS[kind]}, IoU {min(iou, 0.999):.3f}" if 0 < iou < 1 else KINDS[kind]]
    lines += [f"{('old', 'new')[s]}: id {fate['id'][s]}, {fate['area'][s]:,} pixels" for s in sides]
    return Note(title, lines, [], round(1 - iou if kind <= RESHAPED else 1, 3))


def _change(kinds: list[int], areas: list[int], cell: Cell) -> tuple[Region, int]:
    """Where changes overlap, the smaller segment lies on top: a new thing, not the sky it cuts."""
    if whole := [(areas[number], number) for number in cell if kinds[number] > RESHAPED]:
        number = min(whole)[1]
        return Region(_COLOURS[KINDS[kinds[number]]], KINDS[kinds[number]], strength=1.5), number
    if cell[0] == cell[1]:
        return AGREED if cell[0] else NOTHING, cell[0]
    number = min((areas[number], number) for number in cell if number)[1]
    return Region(_COLOURS["reshaped"], edge=_COLOURS["reshaped"], strength=1.5), number
