"""Deal groups of images to splits, in given shares and with each category spread alike."""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

_CANDIDATES = 50  # groups that are weighed for one trade
_PASSES = 4  # of trading; later ones gain next to nothing


class ImageGroup(NamedTuple):
    size: int
    categories: Counter[int]  # the number of its images that show each


def deal(groups: Sequence[ImageGroup], shares: Sequence[float], seed: int) -> list[int]:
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
    for _ in range(_PASSES):
        gaps = [(split, category) for category in rarest_first for split in range(1, len(shares))]
        if not sum(dealer.trade(*gap, holders[gap[1]]) for gap in gaps):
            break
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
    def __init__(self, groups: Sequence[ImageGroup], shares: Sequence[float]) -> None:
        self.groups, self.shares, self.splits = groups, shares, [-1] * len(groups)
        self.quotas = quotas(sum(group.size for group in groups), shares)
        self.room, self.held = list(self.quotas), [Counter[int]() for _ in shares]
        self.members: list[dict[int, None]] = [{} for _ in shares]  # ordered sets
        self.free = len(groups)

    def cover(self, split: int, category: int, holders: list[int]) -> None:
        """Give the split a group with this category, if it lacks one and one can be spared."""
        if self.held[split][category] or self.free < len(self.shares) - split:
            return
        free = [at for at in holders if self.splits[at] < 0]
        fitting = [at for at in free if self.groups[at].size <= self.room[split]]
        if not fitting and split == 0:
            fitting = sorted(free, key=lambda at: self.groups[at].size)[:1]
        if fitting:
            self._give(fitting[0], split)  # not the best one, or every seed would choose alike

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

    def trade(self, split: int, category: int, holders: list[int]) -> bool:
        """Swap a group with a category that the split lacks for one of its own of the same size,
        if the two splits then lack fewer categories, and split 0 none."""
        if self.held[split][category] or len(holders) < 2:
            return False
        for wanted in self._best(holders, split):
            other, size = self.splits[wanted], self.groups[wanted].size
            alike = (at for at in self.members[split] if self.groups[at].size == size)
            for offered in self._best(alike, other):
                gain = self._gain(wanted, split)
                self._give(wanted, split)
                if gain + self._gain(offered, other) > 0:
                    self._give(offered, other)
                    return True
                self._give(wanted, other)
        return False

    def _best(self, groups: Iterable[int], split: int) -> list[int]:
        return sorted(islice(groups, _CANDIDATES), key=lambda at: -self._gain(at, split))[:3]

    def _gain(self, at: int, split: int) -> float:
        """Categories that the group would bring to `split`, less those that its own would lose."""
        old, gain = self.splits[at], 0.0
        for category, images in self.groups[at].categories.items():
            gain += not self.held[split][category]
            if self.held[old][category] == images:
                gain -= 1 if old else math.inf
        return gain

    def _give(self, at: int, split: int) -> None:
        (size, categories), old = self.groups[at], self.splits[at]
        if old < 0:
            self.free -= 1
        else:
            del self.members[old][at]
            self.room[old] += size
            self.held[old].subtract(categories)
        self.splits[at], self.members[split][at] = split, None
        self.room[split] -= size
        self.held[split].update(categories)
