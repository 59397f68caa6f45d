"""Compare two datasets, and sum up what changed."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks import rules
from panopticeval.checks.findings import (
    Finding,
    PanopticEvalError,
    Refused,
    error_with_options_renamed,
    refuse,
    settle,
    with_options_renamed,
)
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.batches import map_batches
from panopticeval.data.opening import recognised
from panopticeval.data.run import Run
from panopticeval.data.splits import Splits, distinct
from panopticeval.display import views
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import DatasetKeywords, Reading
from panopticeval.io.files import is_yaml
from panopticeval.io.saving import Savable
from panopticeval.io.spreadsheet import Table, guarding_inputs
from panopticeval.text import natural_order
from panopticeval.tools.diff.aligning import PairBy, Stretch, align
from panopticeval.tools.diff.fates import FATE, KINDS, RELABELLED, UNCHANGED, fates_of_batch
from panopticeval.typedefs import Array, ImageId, Progress, StrPath

# The reading options that NEW has under a name of its own.
_OPTIONS_OF_NEW = {
    "from_format": "new_from",
    "gt_dir": "new_dir",
    "suffix": "new_suffix",
    "class_dir": "new_class_dir",
}


@dataclass(frozen=True, eq=False)
class Diff(Savable):
    """What changed from `old` to `new`. An image goes by its new id, unless it was removed."""

    old: Path
    new: Path
    categories: dict[str, list[str]]  # added, removed, and changed between thing and stuff
    notices: list[Finding]
    # What the figures are made from. Images are numbered through the stretches.
    stretches: list[Stretch]
    names: list[str]
    fates: Array
    resized: list[int]

    forms: ClassVar = {".json": "to_json", ".csv": "to_csv", ".html": "to_html"}

    @cached_property
    def images(self) -> dict[str, list[ImageId]]:
        """The ids of those added, removed, changed, and moved to another split."""
        found: dict[str, list[ImageId]] = {k: [] for k in ("added", "removed", "changed", "moved")}
        for old, new, _ in self.stretches:
            if old is None or new is None:
                found["added"] += [] if new is None else new.images.ids
                found["removed"] += [] if old is None else old.images.ids
            elif old.split and new.split and old.split != new.split:
                found["moved"] += new.images.ids
        changed = self.shared["image"][self.shared["kind"] != UNCHANGED].tolist()
        found["changed"] = [self._image_ids[at] for at in {*changed, *self.resized}]
        return {key: sorted(ids, key=natural_order) for key, ids in found.items()}

    @property
    def segments(self) -> dict[str, int]:
        """Counts, with the segments of added and removed images."""
        return dict(zip(KINDS, np.bincount(self.fates["kind"], minlength=5).tolist(), strict=True))

    @property
    def compared(self) -> int:
        """The number of images that both have."""
        return sum(len(one.sides[0]) for one in self.stretches if len(one.sides) == 2)

    @property
    def agreement(self) -> float:
        """PQ on the images that both have, with nothing excused. NaN if there are none."""
        known = [value for value in self.per_class["agreement"] if not math.isnan(value)]
        return math.fsum(known) / len(known) if known else 1.0 if self.compared else math.nan

    @cached_property
    @guarding_inputs
    def per_class(self) -> Table:
        """Each category's segments. A relabelled one counts under its new category."""
        count, (before, after) = len(self.names), self.fates["category"].T
        cells = np.where(after < 0, before, after) * 5 + self.fates["kind"]
        kinds = np.bincount(cells, minlength=5 * count).reshape(count, 5).T.tolist()
        sides, iou = self.shared["category"], self.shared["iou"]
        order = np.argsort(iou)  # so that the sums do not depend on the order of anything
        agreed = order[sides[order, 0] == sides[order, 1]]
        sums = np.bincount(sides[agreed, 0], iou[agreed], count).tolist()
        drawn = np.bincount(sides[sides >= 0], minlength=count).tolist()
        old, new = (np.bincount(s[s >= 0], minlength=count).tolist() for s in (before, after))
        agreement = [2 * own / n if n else math.nan for own, n in zip(sums, drawn, strict=True)]
        by_kind = dict(zip(KINDS, kinds, strict=True))
        return Table(name=self.names, old=old, new=new, **by_kind, agreement=agreement)

    @property
    def relabellings(self) -> list[tuple[str, str, int]]:
        """The old label, the new one and the number of segments, commonest first."""
        rows = self.fates[self.fates["kind"] == RELABELLED]
        counts = Counter(zip(self.labels(rows, 0), self.labels(rows, 1), strict=True))
        return sorted(((a, b, n) for (a, b), n in counts.items()), key=lambda row: (-row[2], row))

    @cached_property
    @guarding_inputs
    def changes(self) -> Table:
        """A row for each segment that changed. A side that lacks it has None."""
        rows = self.fates[self.fates["kind"] != UNCHANGED]
        splits = [one.sides[-1].split for one in self.stretches for _ in one.sides[0].images.ids]
        table = Table(split=[splits[at] for at in rows["image"].tolist()])
        table["image_id"] = [self._image_ids[at] for at in rows["image"].tolist()]
        table["change"] = [KINDS[kind] for kind in rows["kind"].tolist()]
        for side, prefix in enumerate(("old", "new")):
            columns = rows["id"][:, side], np.array(self.labels(rows, side), object)
            for name, column in zip(("id", "label"), columns, strict=True):
                is_there = rows["category"][:, side] >= 0
                table[f"{prefix}_{name}"] = np.where(is_there, column, np.array(None)).tolist()
        table["iou"] = [value or None for value in rows["iou"].tolist()]
        return table

    def labels(self, fates: Array, side: int) -> list[str]:
        """Each row's category on the old (0) or the new side, and whether it is a crowd."""
        pairs = zip(*(fates[key][:, side].tolist() for key in ("category", "crowd")), strict=True)
        return [self.names[category] + " (crowd)" * crowd for category, crowd in pairs]

    @cached_property
    def shared(self) -> Array:
        """The fates in the images that both have."""
        is_shared = [len(one.sides) == 2 for one in self.stretches]
        sizes = [len(one.sides[0]) for one in self.stretches]
        return self.fates[np.repeat(is_shared, sizes)[self.fates["image"]]]

    @cached_property
    def _image_ids(self) -> list[ImageId]:
        return [image_id for one in self.stretches for image_id in one.sides[-1].images.ids]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "images": self.images,
            "segments": self.segments,
            "agreement": None if math.isnan(self.agreement) else self.agreement,
            "compared": self.compared,
            "categories": self.categories,
            "relabellings": [{"old": a, "new": b, "segments": n} for a, b, n in self.relabellings],
            "per_class": self.per_class.records(),
            "notices": [notice.to_dict() for notice in self.notices],
        }

    def to_csv(self) -> str:
        return self.changes.to_csv()

    def to_html(
        self,
        *,
        picture_image: ImageId | Sequence[ImageId] | None = None,
        picture_category: str | Sequence[str] | None = None,
        photographs: bool = True,
    ) -> str:
        """A page that loads nothing, and lists every change.

        It reads masks again, to picture a sample, or else the images and categories named.
        """
        return views().diff_page(self, picture_image, picture_category, photographs)

    def __repr__(self) -> str:
        return f"Diff(agreement={self.agreement:.4f}, segments={self.segments})"


@public
def diff(
    old: StrPath,
    new: StrPath,
    *,
    pair_by: PairBy | None = None,
    new_from: str | None = None,
    new_dir: StrPath | None = None,
    new_suffix: str | None = None,
    new_class_dir: StrPath | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DatasetKeywords],
) -> Diff:
    """Compare two datasets in any formats, each with all its splits unless `split` names one.

    Images pair by file name, categories by name, and segments by their pixels. `options` apply to
    both, and the `new_` keywords say where the second is read otherwise.
    """
    if pair_by not in (None, "name", "id"):
        raise PanopticEvalError(f"Images pair by name or by id, not by {pair_by!r}.")
    own = {
        "from_format": new_from,
        "gt_dir": new_dir,
        "suffix": new_suffix,
        "class_dir": new_class_dir,
    }
    readings = _readings((old, new), options, own)
    run = Run(workers, progress)
    before, after, findings = _open_both((old, new), readings, run)
    stretches, names, categories = align(before, after, pair_by)
    sizes = [len(one.sides[0]) for one in stretches]
    parts, resized, start = [np.empty(0, FATE)], [], 0
    for one, size, own_pass in zip(stretches, sizes, run.passes(sizes), strict=True):
        work = partial(fates_of_batch, [n for n in (0, 1) if one[n] is not None], one.places)
        batches = map_batches(work, one.sides, own_pass, lock_free=True)
        with contextlib.closing(batches):
            for fates, sized, found in batches:
                fates["image"] += start
                parts.append(fates)
                resized += [start + at for at in sized]
                findings += _of_both(found)
        start += size
    # Areas are counted, and whether a category is a thing changes nothing here.
    idle = (rules.WRONG_AREA.code, rules.ISTHING_ABSENT.code)
    notices = [notice for notice in settle(findings) if notice.code not in idle]
    rows = np.concatenate(parts)
    return Diff(Path(old), Path(new), categories, notices, stretches, names, rows, resized)


def _open_both(
    paths: Sequence[StrPath], readings: Sequence[Reading], run: Run
) -> tuple[list[Dataset], list[Dataset], list[Finding]]:
    found: list[list[Finding]] = [[], []]

    def opened(n: int, reading: Reading) -> list[Dataset]:
        own = run.with_findings()
        found[n] = own.findings
        try:
            with own.collecting():
                return Splits.of(paths[n], reading).open(own)
        except PanopticEvalError as error:
            if n == 0:
                raise
            raise error_with_options_renamed(error, _OPTIONS_OF_NEW) from None
        return []

    sides = [opened(n, reading) for n, reading in enumerate(readings)]
    for n in (0, 1):  # a file without categories, as predictions are, has those of the other
        if all(sides) and not sides[n][0].categories and sides[1 - n][0].categories:
            sides[n] = opened(n, readings[n].with_options(categories=sides[1 - n][0].categories))
    findings = _of_both(found)
    refuse(findings)
    if not all(sides):
        raise Refused(findings)
    return distinct(sides[0]), distinct(sides[1]), findings


def _of_both(found: Sequence[list[Finding]]) -> list[Finding]:
    """The findings of OLD, and those of NEW with remedies that name its own options."""
    of_old, of_new = found
    return of_old + [with_options_renamed(finding, _OPTIONS_OF_NEW) for finding in of_new]


def _readings(paths: Sequence[StrPath], options: Any, of_new: dict[str, Any]) -> list[Reading]:
    shared = {"gt_dir": None, "class_dir": None}  # these hold the old side's files
    if options.get("class_dir") and not (of_new["class_dir"] or of_new["from_format"]):
        raise PanopticEvalError(
            Phrase(Option("class_dir"), " holds OLD's classes."),
            Phrase("Name NEW's with ", Option("new_class_dir"), "."),
        )
    changed = shared | {name: value for name, value in of_new.items() if value is not None}
    old = recognised(paths[0], Reading.parse(options))
    new = Reading.parse({**options, **changed})
    try:
        new = recognised(paths[1], new, is_second=not of_new["from_format"])
    except PanopticEvalError as error:
        raise error_with_options_renamed(error, _OPTIONS_OF_NEW) from None
    both = [old, new]
    has_splits = [bool(one.found and (one.found.splits or is_yaml(one.found.path))) for one in both]
    readings = []
    for own, other, has_own in zip(both, both[::-1], has_splits, strict=True):
        # As with predictions, an option need only fit one of the two inputs.
        own = own.with_options(split=None) if any(has_splits) and not has_own else own
        readings.append(replace(own, other_format=other.format_name))
    return readings
