"""Deal groups of images to splits, in given shares and with each category spread alike."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_CANDIDATES = 50  # groups that are weighed for one rare category in one split


class Group(NamedTuple):
    size: int
    categories: Counter[int]  # the number of its images that show each


def deal(groups: Sequence[Group], shares: Sequence[float], seed: int) -> list[int]:
    """The split of each group. There are at least as many groups as splits, and none stays empty.

    Split 0 gets every category, even beyond its share. The others get each where they can.
    """
    dealer, draw = _Dealer(groups, shares), random.Random(seed).random
    luck = [draw() for _ in groups]  # unlike shuffle's, these numbers are the same in any Python
    order = sorted(range(len(groups)), key=luck.__getitem__)
    holders = defaultdict(list)
    for at in order:
        for category in groups[at].categories:
            holders[category].append(at)
    rarest_first = sorted(holders, key=lambda category: (len(holders[category]), category))
    for split in range(len(shares)):
        for category in rarest_first:
            dealer.cover(split, category, holders[category])
        dealer.start(split, order)
    rank = {category: at for at, category in enumerate(rarest_first)}
    rarest = [min(group.categories, key=rank.__getitem__, default=None) for group in groups]

    def turn(at: int) -> tuple[int, int]:
        """Large groups go while there is room; then rare categories, while there is a choice."""
        is_large = groups[at].size * 50 > min(dealer.quotas)
        return -groups[at].size * is_large, rank.get(rarest[at], len(rank))  # type: ignore[arg-type]

    for at in sorted(order, key=turn):
        if dealer.splits[at] < 0:
            dealer.place(at, rarest[at])
    return dealer.splits


def quotas(count: int, shares: Sequence[float]) -> list[int]:
    """Whole numbers from 1 up, nearest to their shares, that add up to `count`."""
    given = [max(1, int(count * share)) for share in shares]
    while surplus := sum(given) - count:
        places = [at for at, own in enumerate(given) if surplus < 0 or own > 1]
        step = 1 if surplus < 0 else -1
        given[max(places, key=lambda at: step * (count * shares[at] - given[at]))] += step
    return given


class _Dealer:
    def __init__(self, groups: Sequence[Group], shares: Sequence[float]) -> None:
        self.groups, self.shares, self.splits = groups, shares, [-1] * len(groups)
        self.quotas = quotas(sum(group.size for group in groups), shares)
        self.room, self.held = list(self.quotas), [Counter[int]() for _ in shares]
        self.free = len(groups)
        self.free_with = Counter(category for group in groups for category in group.categories)

    def cover(self, split: int, category: int, holders: list[int]) -> None:
        """Give the split a group with this category, if it lacks one and one can be spared."""
        if self.held[split][category] or self.free < len(self.shares) - split:
            return
        free = [at for at in holders if self.splits[at] < 0]
        fitting = [at for at in free if self.groups[at].size <= self.room[split]]
        if not fitting and split == 0:
            fitting = sorted(free, key=lambda at: self.groups[at].size)[:1]

        def worth(at: int) -> float:
            """Scarce categories that the split lacks, less those that it would take from others."""
            return sum(
                (-1 if self.held[split][own] else 1) / self.free_with[own]
                for own in self.groups[at].categories
            )

        if fitting:
            self._give(max(fitting[:_CANDIDATES], key=worth), split)

    def start(self, split: int, order: list[int]) -> None:
        """Give a split that is still empty a group that fits, or else the smallest."""
        if self.room[split] == self.quotas[split]:
            free = (at for at in order if self.splits[at] < 0)
            self._give(min(free, key=lambda at: max(self.groups[at].size, self.room[split])), split)

    def place(self, at: int, category: int | None) -> None:
        """Among the splits with room, in the one that is furthest behind in this category."""
        group, splits = self.groups[at], range(len(self.shares))

        def load(split: int) -> float:
            if category is None:
                return -self.room[split] / self.quotas[split]
            halfway = self.held[split][category] + group.categories[category] / 2
            return halfway / self.shares[split]

        fitting = [split for split in splits if group.size <= self.room[split]]
        roomiest = max(splits, key=self.room.__getitem__)
        self._give(at, min(fitting, key=load, default=roomiest))

    def _give(self, at: int, split: int) -> None:
        self.splits[at] = split
        self.room[split] -= self.groups[at].size
        self.free -= 1
        for category, images in self.groups[at].categories.items():
            self.held[split][category] += images
            self.free_with[category] -= 1
