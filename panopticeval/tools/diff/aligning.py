"""Which images and categories of two datasets are the same ones."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.data.pairing import pair
from panopticeval.formats.source import Source
from panopticeval.text import fold, some
from panopticeval.typedefs import Array

PairBy = Literal["name", "id"]


class Stretch(NamedTuple):
    """Images of one old split and one new one, side by side. A side that lacks them is None."""

    old: Source | None
    new: Source | None
    # For each side, the place of each of its categories among the joint ones; -1 for a background.
    places: tuple[Array, Array]

    @property
    def sides(self) -> list[Source]:
        return [side for side in (self.old, self.new) if side is not None]

    def take(self, chosen: Array) -> Stretch:
        old, new = (None if side is None else side.take(chosen) for side in (self.old, self.new))
        return Stretch(old, new, self.places)


def align(
    old: Sequence[Source], new: Sequence[Source], by: PairBy | None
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
        first, second = np.array(members).T
        sides = old[a].take(first) if a >= 0 else None, new[b].take(second) if b >= 0 else None
        stretches.append(Stretch(*sides, (places[a], places[len(old) + b])))
    return stretches, names, changes


def _pair_images(old: Sequence[Source], new: Sequence[Source], by: PairBy | None) -> dict[int, int]:
    """Names decide by default, since annotation tools number the images anew in each export."""
    ids = [[str(i) for source in side for i in source.image_ids] for side in (old, new)]
    splits = [[source.split for source in side for _ in source.image_ids] for side in (old, new)]
    names = [[_name(s, at) for s in side for at in range(len(s))] for side in (old, new)]
    by_id = _paired([splits, ids], [ids])
    if by == "id":
        return by_id
    files = [s.file for s in (*old, *new) if s.file is not None and not s.images]
    if by is None and files and len(old) == len(new) == 1:  # no photograph is named
        return {at: to for at, to in enumerate(pair(old[0], new[0]).tolist()) if to >= 0}
    keys: list[Any] = [[names, splits, ids], [names, splits], [names, ids], [names]]
    if not all(source.images for source in (*old, *new)):  # a folder may be named after the masks
        keys.append([[[s.stem(at) for s in side for at in range(len(s))] for side in (old, new)]])
    found = _paired(*keys)
    # One tool writes batch/a.jpg and another a.jpg; but x/a.jpg is not y/a.jpg.
    tails = [list(map(posixpath.basename, side)) for side in names]
    for at, to in _paired([tails]).items():
        first, second = sorted((f"/{names[0][at]}", f"/{names[1][to]}"), key=len)
        if second.endswith(first):
            found[at] = to
    if by is None and by_id and not found:
        at, to = next(iter(by_id.items()))
        raise PanopticEvalError(
            f"The datasets share image ids but no file name: image {ids[0][at]} is "
            f"{names[0][at]!r} in one and {names[1][to]!r} in the other. If those are one image, "
            "pass --pair-by id. If not, pass --pair-by name."
        )
    left = [
        Counter(names[0][at] for at in range(len(ids[0])) if at not in found),
        Counter(names[1]),
    ]
    left[1].subtract(names[1][to] for to in found.values())
    if unclear := [name for name in left[0] if left[1][name]]:
        raise PanopticEvalError(
            f"Several images are named {some(unclear)}, so names cannot pair them. If the ids "
            "stayed the same, pass --pair-by id."
        )
    return found


def _name(source: Source, at: int) -> str:
    """The photograph's, or else the mask's."""
    name = (source.names(at) or [str(source.image_ids[at])])[-1]
    if source.videos and not name.startswith(prefix := f"{source.videos[at]}/"):
        return prefix + name
    return name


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
    old: Sequence[Source], new: Sequence[Source]
) -> tuple[list[Array], list[str], dict[str, list[str]]]:
    """By name, in any case. Namesakes within one dataset stay apart, in the order of their ids."""
    keys, names, backgrounds = [], dict[tuple[str, int], str](), set()
    kinds: list[dict[tuple[str, int], bool | None]] = [{}, {}]
    for number, source in enumerate([*old, *new]):
        known, seen, own = source.categories, Counter[str](), {}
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
