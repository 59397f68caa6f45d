"""A label map of objects that are all of one category, and the other things that it may be."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Refused, Reporter
from panopticeval.core.linking import pieces
from panopticeval.core.runs import Runs
from panopticeval.core.tables import unused_id
from panopticeval.formats import folders
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import BACKGROUND, Plan
from panopticeval.schema.reading import Reading
from panopticeval.typedefs import Record

SAMPLED = 16  # files of a folder that may show that its objects are numbered

_WHITE = (255, 65535)
_FEWEST_SHADES, _SPECK = 16, 4
_BINARY_REMEDY = (
    "If each blob is an object, pass --binary connected. If they are one, pass --binary whole."
)


@dataclass(frozen=True)
class NumberedObjects:
    reading: Reading
    sample: Sequence[str]

    def __call__(
        self, file: str, image: Record, plan: Plan, journal: Journal
    ) -> tuple[Runs, list[Record]]:
        runs, void = folders.read_labels(file, journal), self.reading.void
        present = folders.areas_of(runs)
        values = [value for value in present if value not in (0, void)]
        if len(values) == 1 and (blobs := self._blobs(runs, values[0], file, journal)):
            runs, values, void = blobs
            present = folders.areas_of(runs)
        elif len(values) > 1:
            _check_numbered(runs, present, values, void, file, journal)
        entries = [{"id": value, "category_id": 1} for value in values]
        new_ids = {void: 0} if void is not None and void in present else {}
        if 0 in present and BACKGROUND in plan.targets:
            new_ids[0] = unused_id(present)
            entries.append({"id": new_ids[0], "category_id": BACKGROUND})
        return runs.remap(new_ids) if new_ids else runs, entries

    def _blobs(
        self, runs: Runs, value: int, file: str, journal: Journal
    ) -> tuple[Runs, list[int], int] | None:
        """A mask with its blobs numbered, their ids and its void; None if it is one object."""
        if self.reading.binary == "whole":
            return None
        inside = runs.ids == value
        found, numbers = np.unique(pieces(runs)[inside], return_inverse=True)
        if len(found) == 1 or (value not in _WHITE and self._is_numbered):
            return None
        if self.reading.binary is None:
            message = f"has one value for objects, {value}, in {len(found):,} separate blobs."
            raise journal.refusal(rules.AMBIGUOUS_LABELS, message, file, _BINARY_REMEDY)
        ids = np.where(runs.ids == 0, 0, -1)
        ids[inside] = numbers + 1
        return runs._replace(ids=ids), list(range(1, len(found) + 1)), -1

    @cached_property
    def _is_numbered(self) -> bool:
        for file in self.sample:
            with contextlib.suppress(Refused):  # that file has its own turn
                runs = folders.read_labels(file, Journal(Reporter([])), "sample")
                if len(folders.areas_of(runs).keys() - {0, self.reading.void}) > 1:
                    return True
        return False


def _check_numbered(
    runs: Runs,
    areas: dict[int, int],
    values: list[int],
    void: int | None,
    file: str,
    journal: Journal,
) -> None:
    if len(values) >= _FEWEST_SHADES and _are_shades(runs, areas):
        message = f"its {len(values):,} values lie in scattered specks, like a picture's shades."
        remedy = "Export the labels themselves, without smoothing or lossy compression."
        raise journal.refusal(rules.WRONG_PIXELS, message, file, remedy)
    if void is None and (doubt := white_doubt(values)):
        raise journal.refusal(rules.AMBIGUOUS_LABELS, doubt[0], file, doubt[1])


def white_doubt(values: Sequence[int]) -> tuple[str, str] | None:
    """The question, and its remedy, where objects count up from 1 and there is also white."""
    if len(values) < 2 or values[-1] not in _WHITE or values[-2] >= values[-1] // 2:
        return None
    message = f"its objects are numbered up to {values[-2]}, but it also holds {values[-1]}."
    remedy = (
        f"If that is unlabelled, as Pascal VOC's outlines are, pass --void {values[-1]}. "
        f"If it is an object, name a value that no pixel has: --void {values[-1] - 1}."
    )
    is_counted = values[-2] <= 2 * len(values)  # a crop may have lost some
    return (message, remedy) if is_counted else None


def _are_shades(runs: Runs, areas: dict[int, int]) -> bool:
    """Most values lie in several pieces, of a few pixels each."""
    lengths = runs.lengths
    if np.median(lengths[runs.ids != 0]) >= _SPECK:  # as in nearly every real label map
        return False
    _, counts = np.unique(runs.ids[np.unique(pieces(runs))], return_counts=True)
    is_scattered = (counts > 1) & (np.array(list(areas.values())) < _SPECK * counts)
    return 2 * int(is_scattered.sum()) > len(areas)
