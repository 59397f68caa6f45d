"""Which images and categories of two datasets are the same ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.pairing import pair
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import (
    ImageIndex,
    normal_name,
)
from panopticeval.text import fold, some
from panopticeval.typedefs import Array

PairBy = Literal["name", "id"]


class Stretch(NamedTuple):
    """Images of one old split and one new one, side by side. A side that lacks them is None."""

    old: Dataset | None
    new: Dataset | None
    # For each side, the place of each of its categories among the joint ones; -1 for a background.
    places: tuple[Array, Array]

    @property
    def sides(self) -> list[Dataset]:
        return [side for side in (self.old, self.new) if side is not None]

    def take(self, chosen: Sequence[int]) -> Stretch:
        old, new = (None if side is None else side.take(chosen) for side in (self.old, self.new))
        return Stretch(old, new, self.places)


def align(
    old: Sequence[Dataset], new: Sequence[Dataset], by: PairBy | None
) -> tuple[list[Stretch], list[str], dict[str, list[str]]]:
    """Every image once; the joint categories' names; and those added, removed and changed."""
    places, names, changes = _join_categories(old, new)
    # Each image as its split's number and its place there.
    olds, news = (
        [(n, at) for n, s in enumerate(side) for at in range(len(s))] for side in (old, new)
    )
    partners = _pair_images(old, new, by)
    pairs = [
        (image, news[partners[at]] if at in partners else None) for at, image in enumerate(olds)
    ]
    taken, none = set(partners.values()), (-1, -1)
    groups: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for one, other in [
        *pairs,
        *((None, image) for at, image in enumerate(news) if at not in taken),
    ]:
        (a, at), (b, bt) = one or none, other or none
        groups.setdefault((a, b), []).append((at, bt))
    stretches = []
    for (a, b), members in groups.items():
        first, second = np.array(members).T.tolist()
        sides = old[a].take(first) if a >= 0 else None, new[b].take(second) if b >= 0 else None
        stretches.append(Stretch(*sides, (places[a], places[len(old) + b])))
    return stretches, names, changes


def _pair_images(
    old: Sequence[Dataset], new: Sequence[Dataset], by: PairBy | None
) -> dict[int, int]:
    """Names decide by default, since annotation tools number the images anew in each export."""
    ids = [[str(i) for dataset in side for i in dataset.images.ids] for side in (old, new)]
    splits = [
        [dataset.split for dataset in side for _ in dataset.images.ids] for side in (old, new)
    ]
    names = [[_name(s, at) for s in side for at in range(len(s))] for side in (old, new)]
    by_id = _paired([splits, ids], [ids])
    if by == "id":
        return by_id
    files = [s.file for s in (*old, *new) if s.file is not None and not s.images.has_records]
    if by is None and files and len(old) == len(new) == 1:  # no photograph is named
        return {at: to for at, to in enumerate(pair(old[0], new[0]).tolist()) if to >= 0}
    keys: list[Any] = [[names, splits, ids], [names, splits], [names, ids], [names]]
    if not all(
        dataset.images.has_records for dataset in (*old, *new)
    ):  # a folder may be named after the masks
        keys.append([[_mask_names(side) for side in (old, new)]])
    found = _paired(*keys)
    # One tool writes batch/a.jpg and another a.jpg; but x/a.jpg is not y/a.jpg.
    taken = set(found.values())
    indexes = [ImageIndex([[f"{name}.png"] for name in side]) for side in names]
    for at, name in enumerate(names[0]):
        to = None if at in found else indexes[1].only([f"{name}.png"])
        if to is not None and to not in taken and indexes[0].only([f"{names[1][to]}.png"]) == at:
            found[at] = to
    if by is None and by_id and not found:
        at, to = next(iter(by_id.items()))
        raise PanopticEvalError(
            f"The datasets share image ids but no file name: image {ids[0][at]} is "
            f"{names[0][at]!r} in one and {names[1][to]!r} in the other.",
            Phrase("If those are one image, pass ", Option("pair_by", "id"), "."),
            Phrase("If not, pass ", Option("pair_by", "name"), "."),
        )
    left = [
        Counter(names[0][at] for at in range(len(ids[0])) if at not in found),
        Counter(names[1]),
    ]
    left[1].subtract(names[1][to] for to in found.values())
    unclear = [name for name in left[0] if left[1][name]]
    if unclear:
        raise PanopticEvalError(
            f"Several images are named {some(unclear)}, so names cannot pair them.",
            Phrase("If the ids stayed the same, pass ", Option("pair_by", "id"), "."),
        )
    return found


def _name(dataset: Dataset, at: int) -> str:
    """The photograph's, or else the mask's."""
    images = dataset.images
    name = normal_name((images.stems(at) or [str(images.ids[at])])[-1])
    prefix = f"{images.videos[at]}/" if images.videos else ""
    return name if name.startswith(prefix) else prefix + name


def _mask_names(side: Sequence[Dataset]) -> list[str]:
    return [normal_name(dataset.images.stem(at)) for dataset in side for at in range(len(dataset))]


def _paired(*keys: Sequence[Sequence[Sequence[Hashable]]]) -> dict[int, int]:
    """By each key in turn, pair the images left that are alone in having it, on both sides.
    A key is a list of columns, each with the values of the old side and of the new."""
    found: dict[int, int] = {}
    for columns in keys:
        alone = []
        for side, done in enumerate((found, set(found.values()))):
            values = zip(*(column[side] for column in columns), strict=True)
            owners: dict[Hashable, int] = {}
            for at, value in enumerate(values):
                if at not in done:
                    owners[value] = -1 if value in owners else at
            alone.append({value: at for value, at in owners.items() if at >= 0})
        found |= {at: alone[1][value] for value, at in alone[0].items() if value in alone[1]}
    return found


def _join_categories(
    old: Sequence[Dataset], new: Sequence[Dataset]
) -> tuple[list[Array], list[str], dict[str, list[str]]]:
    """By name, in any case. Namesakes within one dataset stay apart, in the order of their ids."""
    keys, names, backgrounds = [], dict[tuple[str, int], str](), set()
    kinds: list[dict[tuple[str, int], bool | None]] = [{}, {}]
    for number, dataset in enumerate([*old, *new]):
        known, seen, own = dataset.categories, Counter[str](), {}
        for name, raw, isthing in sorted(zip(known.names, known.ids, known.isthing, strict=True)):
            own[raw] = key = fold(name), seen[fold(name)]
            seen[fold(name)] += 1
            names[key], kinds[number >= len(old)][key] = name, isthing
        keys.append([own[raw] for raw in known.ids])
        backgrounds |= {own[raw] for raw in known.backgrounds}
    joint = {key: at for at, key in enumerate(sorted(names.keys() - backgrounds))}
    before, after = kinds
    changes = {
        "added": [names[key] for key in joint if key not in before],
        "removed": [names[key] for key in joint if key not in after],
        "changed": [names[k] for k in joint if {before.get(k), after.get(k)} == {True, False}],
    }
    places = [np.array([*(joint.get(key, -1) for key in own), -1]) for own in keys]
    return places, [names[key] for key in joint], changes
