"""The report's pictures, within its size: whole images, and examples of faults and wrong labels."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from panopticeval.calls import wording
from panopticeval.checks.remedies import N, Option, Phrase
from panopticeval.data.batches import map_batches
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.io.files import is_file
from panopticeval.metrics.causes import WRONG_CLASS
from panopticeval.metrics.errors import Errors
from panopticeval.report import cards, pictures
from panopticeval.report.choosing import ESSENTIAL, choose, turns_of
from panopticeval.report.faults import Faults, Verdicts
from panopticeval.report.gallery import Order, picture_batch
from panopticeval.report.listing import Pictures
from panopticeval.report.panels import Picture
from panopticeval.report.scenes import Pictured, crop_side
from panopticeval.text import printable
from panopticeval.typedefs import Array

log = logging.getLogger("panopticeval")

_CROPS = 1000
_FEWEST_CROPS = 240  # for a report on one category, which gets them larger
# Opening a photograph costs several times what scoring its image does.
_OPENED_SHARE = 0.1
_OPENED_PIXELS = 32_000_000  # at least
_GALLERY_SHARE = 0.5  # of the page
_CARD_BYTES = 40


class Exhibits(NamedTuple):
    pictures: list[Picture]
    whole: dict[int, int]  # the picture of each image of the gallery that there was room for
    listed: dict[str, Any]  # for examples.js
    suspects: Pictures


class Examples:
    """A subject is what an example shows: each fault in turn, and then each suspect label."""

    def __init__(
        self,
        truth: Dataset,
        predictions: Sequence[Dataset],
        errors: Sequence[Errors],
        quality: Array,
        witness: int,
    ) -> None:
        """`quality` is each category's PQ. Suspect labels come from the model `witness`."""
        self.evaluation = evaluation = errors[0].evaluation
        place_of = {str(image_id): at for at, image_id in enumerate(truth.images.ids)}
        scored = np.array([place_of[str(i)] for i in evaluation.overlaps.image_ids])
        self.truth, self.sources, self.scored = truth, [truth, *predictions], scored
        self.verdicts = [Verdicts.of(own) for own in errors]
        self.faults = faults = Faults.of(errors, self.verdicts)
        self.slices = cards.slice_codes(evaluation)
        suspects = errors[witness].suspected
        rows = suspects.rows + len(evaluation.overlaps.gt.rows)
        # The first hundred suspects keep pace with the faults, and those below the cuts come last.
        pace = np.argsort(np.argsort(~suspects.is_likely, kind="stable")) / 96
        self.segments = np.concatenate([faults.segments, self.verdicts[witness].rows[rows]])
        model = np.append(faults.model, np.full(len(rows), witness))
        turns = turns_of(faults, quality, [codes for _, codes in self.slices.values()])
        self.fault_count, self.turns = len(turns), np.append(turns, np.maximum(pace, pace**3))
        subject = np.append(faults.fault, np.arange(len(rows)) + len(turns))
        self.starts = np.append(0, np.bincount(subject).cumsum())
        self.images = self.segments["image"][self.starts[:-1]]
        # B's notes come after A's.
        before = np.diff(evaluation.overlaps.pred.offsets)[self.segments["image"]] * model
        truths = np.diff(evaluation.overlaps.gt.offsets)[self.segments["image"]]
        self.notes = self.segments["place"] + before * (self.segments["place"] > truths)

    def exhibits(
        self, gallery: Sequence[int], room: int, *, is_fixed: bool, workers: int | None
    ) -> Exhibits:
        """At most `room` bytes, not counting a gallery that `is_fixed`."""
        cells, cell_of = cards.cells_of(self.faults, self.evaluation, self.slices)
        room -= 8 * len(cells["segments"])
        chosen = self._chosen()
        side: float = crop_side(len(chosen))
        while True:
            pictured = self._pictured(gallery, chosen, round(side), workers)
            kept, whole, shown, left = self._kept(pictured, gallery, chosen, room, is_fixed)
            can_shrink = side >= 32 and any(found.crops for found, _ in pictured.values())
            if left >= 0 or not can_shrink:
                break
            side /= 1.5
        if len(whole) < sum(pictured[image][0].whole is not None for image in gallery):
            problem = f"The report shows only {len(whole)} whole images, to stay small."
            remedy = Phrase("Pass ", Option("images", N), " for more.")
            log.warning("%s", wording().advice([problem, remedy]))
        index: dict[str, Any] = {"cells": cells, "faults": []}
        suspects: Pictures = {}
        confusions = [None, *self.faults.confusions]
        for subject, picture in sorted(shown.items()):
            rows = slice(*self.starts[subject : subject + 2])
            own, notes = self.segments[rows], self.notes[rows].tolist()
            if subject < self.fault_count:
                confused = confusions[self.faults.confusion[rows.start]]
                card = {"picture": picture, "notes": notes, "cells": cell_of[rows].tolist()}
                index["faults"].append(card | cards.fault_card(own, confused, self.evaluation))
            else:
                if own["cause"][0] == WRONG_CLASS:  # so that both models' partners light up
                    notes += own["partner"].tolist()
                suspects[subject - self.fault_count] = picture, notes
        return Exhibits(kept, whole, index, suspects)

    def _chosen(self) -> list[int]:
        overlaps = self.evaluation.overlaps
        pixels = max(1, int(overlaps.pairs.pixels.sum())) / len(overlaps.image_ids)
        share = _OPENED_SHARE / len(self.verdicts)  # scoring a second model has used up some time
        opened = max(share * len(overlaps.image_ids), _OPENED_PIXELS / pixels)
        lists = np.count_nonzero(self.turns == ESSENTIAL)
        most = min(_CROPS, _FEWEST_CROPS + 40 * int(lists))
        return choose(self.turns, self.images, most, math.ceil(opened)).tolist()

    def _pictured(
        self, gallery: Sequence[int], chosen: list[int], side: int, workers: int | None
    ) -> dict[int, tuple[Pictured, list[int]]]:
        """By image: its pictures, and the subjects that were chosen there."""
        subjects = defaultdict[int, list[int]](list, {image: [] for image in gallery})
        for subject, image in zip(chosen, self.images[chosen].tolist(), strict=True):
            subjects[image].append(subject)
        if not subjects:
            return {}
        places, starts = self.scored[list(subjects)], self.starts
        orders = [
            Order(
                [own.of_image(image) for own in self.verdicts],
                self.truth.image_path(place),
                at < len(gallery),
                [self.notes[starts[s] : starts[s + 1]].tolist() for s in subjects[image]],
            )
            for at, (image, place) in enumerate(zip(subjects, places.tolist(), strict=True))
        ]
        folders = self.truth.image_folders
        if folders and not any(order.photograph and is_file(order.photograph) for order in orders):
            log.warning("%s has none of the photographs.", printable(str(folders[0])))
        parts = map_batches(
            partial(
                picture_batch, pictures.truth_styles(self.truth), self.evaluation.options, side
            ),
            [source.take(places.tolist()) for source in self.sources],
            Run(workers),
            column=orders,
            effort=10,
        )
        with contextlib.closing(parts):
            done = zip(subjects, itertools.chain.from_iterable(parts), strict=True)
            return {image: (found, subjects[image]) for image, found in done}

    def _kept(
        self,
        pictured: dict[int, tuple[Pictured, list[int]]],
        gallery: Sequence[int],
        chosen: list[int],
        room: int,
        is_fixed: bool,
    ) -> tuple[list[Picture], dict[int, int], dict[int, int], int]:
        """The pictures that fit, which of them shows each image and each subject, and the room
        left. Essential examples are kept even where that goes below zero."""
        numbers, whole, shown = dict[Picture, int](), dict[int, int](), dict[int, int]()
        by_image = np.argsort(self.images, kind="stable")
        edges = self.images[by_image].searchsorted(np.arange(len(self.scored) + 1))

        def keep(picture: Picture, image: int, allowed: float) -> int | None:
            nonlocal room
            # An image at its own size is an example of every fault in it.
            found = pictured[image][0]
            is_sharp = picture is found.whole and not found.crops
            free = by_image[edges[image] : edges[image + 1]].tolist() if is_sharp else []
            if picture not in numbers:
                if (size := picture.bytes + _CARD_BYTES * max(1, len(free))) > allowed:
                    return None
                numbers[picture], room = len(numbers), room - size
            if free and free[0] not in shown:
                shown.update(dict.fromkeys(free, numbers[picture]))
            return numbers[picture]

        start, reserved = room, room * (1 - _GALLERY_SHARE)
        for image in gallery:
            allowed = math.inf if is_fixed or not whole else room - reserved
            picture = pictured[image][0].whole
            number = None if picture is None else keep(picture, image, allowed)
            if number is None:
                break
            whole[image] = number
        room = max(room, int(start * (1 - _GALLERY_SHARE))) if is_fixed else room
        for subject in chosen:
            image = int(self.images[subject])
            found, subjects = pictured[image]
            picture = found.crops[subjects.index(subject)] if found.crops else found.whole
            allowed = math.inf if self.turns[subject] == ESSENTIAL else room
            number = None if picture is None else keep(picture, image, allowed)
            if number is not None:
                shown[subject] = number
        return list(numbers), whole, shown, room
