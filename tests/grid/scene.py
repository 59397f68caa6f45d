"""A seeded scene with every kind of error. Its masks may overlap, as a detector's do."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

THINGS, STUFF = ("car", "person", "truck"), ("road", "vegetation")
IGNORED = "ignored"  # the class of a region that is marked as void
SLOT = 12  # pixels a side; each event has a slot of its own
HEIGHT, WIDTH = 3 * SLOT, 4 * SLOT


class Category(NamedTuple):
    id: int
    name: str
    isthing: bool


# Wall and bus never occur. Truck has the highest id, which a mapping then frees.
CATEGORIES = [
    Category(2, "wall", False),
    Category(3, "car", True),
    Category(5, "vegetation", False),
    Category(8, "person", True),
    Category(9, "bus", True),
    Category(13, "road", False),
    Category(21, "truck", True),
]


@dataclass(frozen=True, eq=False)
class Segment:
    id: int  # from 1 to 99, and unique in its image
    name: str
    isthing: bool
    mask: np.ndarray
    crowd: bool = False
    score: float | None = None

    @property
    def area(self):
        return int(self.mask.sum())


@dataclass(frozen=True)
class Image:
    number: int
    shape: tuple[int, int]
    segments: list[Segment]
    name: str = ""  # a stage gives the name and the id
    id: int | str = ""

    def with_segments(self, segments):
        return replace(self, segments=list(segments))

    def fill(self, value_of, blank=0):
        """A map with each segment's value. Later segments lie on top."""
        values = np.full(self.shape, blank, np.int64)
        for segment in self.segments:
            values[segment.mask] = value_of(segment)
        return values


class Scene(NamedTuple):
    truth: list[Image]
    pred: list[Image]
    categories: list[Category] = CATEGORIES

    def edited(self, change):
        """With `change` applied to every image of both sides."""
        return self._replace(truth=[*map(change, self.truth)], pred=[*map(change, self.pred)])


# The boxes of the truth and of the prediction: (role, top, left, height, width) within a slot.
# "own" is a thing of the event's class, and "other" one of another class.
EVENTS = {
    "match": ([("own", 1, 1, 9, 9)], [("own", 2, 1, 9, 8)]),
    "small match": ([("own", 2, 2, 3, 4)], [("own", 2, 2, 3, 3)]),
    "poor IoU": ([("own", 1, 1, 8, 7)], [("own", 3, 4, 8, 7)]),
    "IoU of one half": ([("own", 1, 1, 10, 10)], [("own", 1, 1, 5, 10)]),
    "wrong class": ([("own", 1, 1, 8, 8)], [("other", 1, 1, 8, 7)]),
    "miss of 50 pixels": ([("own", 1, 1, 5, 10)], []),
    "miss of 49 pixels": ([("own", 1, 1, 7, 7)], []),
    "miss of 15 and 14 pixels": ([("own", 1, 1, 3, 5), ("own", 7, 1, 2, 7)], []),
    "invention of 50 pixels": ([], [("own", 1, 1, 10, 5)]),
    "invention of 49 pixels": ([], [("own", 2, 2, 7, 7)]),
    "invention of 15 and 14 pixels": ([], [("own", 1, 1, 3, 5), ("own", 7, 1, 2, 7)]),
    "invention on void": ([(IGNORED, 1, 1, 10, 10)], [("own", 2, 2, 8, 8)]),
    "invention half on void": (
        [(IGNORED, 1, 1, 3, 10), ("other", 4, 1, 7, 10)],
        [("own", 1, 1, 6, 9)],
    ),
    "match partly on void": (
        [("own", 1, 1, 4, 10), (IGNORED, 5, 1, 6, 10)],
        [("own", 1, 2, 9, 9)],
    ),
    "overlapping objects": (
        [("own", 1, 1, 6, 6), ("other", 3, 3, 8, 8)],
        [("other", 3, 2, 8, 9), ("own", 1, 1, 7, 6)],
    ),
}
# An image has one of these at most, since some formats hold only one crowd of a class.
CROWD_EVENTS = {
    "on a crowd": ([("crowd", 1, 1, 10, 10)], [("own", 2, 2, 7, 8)]),
    "on another class's crowd": ([("crowd", 1, 1, 10, 10)], [("other", 2, 2, 8, 8)]),
}


def draw(seed=0, busy=4, fillers=0):
    """`busy` images full of events; one that is empty; one that is covered by things; one of
    which nothing is predicted; and `fillers` tiny ones."""
    rng = np.random.default_rng(seed)
    events = [*EVENTS.values(), *[EVENTS["match"]] * 7]
    crowds = [*CROWD_EVENTS.values()]
    plans = [((SLOT, SLOT), [events[at % len(events)]], False) for at in range(fillers)]
    for at in range(busy):
        own = [events[(11 * at + n) % len(events)] for n in range(11)]
        plans.append(((HEIGHT, WIDTH), [*own, crowds[at % 2]], True))
    plans.append(((SLOT, 2 * SLOT), [], False))
    plans.append(((HEIGHT, WIDTH), [_covering()], False))
    plans.append(((2 * SLOT, SLOT), [EVENTS["miss of 50 pixels"]], False))
    pairs = [_draw_pair(number, *plan, rng) for number, plan in enumerate(plans)]
    return Scene([truth for truth, _ in pairs], [pred for _, pred in pairs])


def _covering():
    """Both sides leave no pixel unlabelled, and cut the image in different places."""
    truth = [("own", 0, 0, HEIGHT, 20), ("other", 0, 20, HEIGHT, WIDTH - 20)]
    pred = [("own", 0, 0, HEIGHT, 8), ("own", 0, 8, HEIGHT, 9), ("other", 0, 17, HEIGHT, 31)]
    return truth, pred


def _draw_pair(number, shape, events, has_stuff, rng):
    truth, pred = _stuff(rng) if has_stuff else ([], [])
    slots = [(y, x) for y in range(0, shape[0], SLOT) for x in range(0, shape[1], SLOT)]
    for (top, left), at in zip(slots, rng.permutation(len(events)), strict=False):
        own, other = map(str, rng.choice(THINGS, 2, replace=False))
        names = {"own": own, "crowd": own, "other": other, IGNORED: IGNORED}
        for boxes, drawn in zip(events[at], (truth, pred), strict=True):
            for role, y, x, height, width in boxes:
                drawn.append((names[role], role == "crowd", top + y, left + x, height, width))
    return _image(number, shape, truth, rng, False), _image(number, shape, pred, rng, True)


def _stuff(rng):
    """Road in two segments, and vegetation. The lowest row of slots stays unlabelled."""

    def bands(cut, depth):
        return [
            ("road", False, 0, 0, SLOT, cut),
            ("road", False, 0, cut, SLOT, WIDTH - cut),
            ("vegetation", False, SLOT, 0, depth, WIDTH),
        ]

    return bands(2 * SLOT, SLOT), bands(int(rng.integers(6, 30)), int(rng.integers(3, 17)))


def _image(number, shape, boxes, rng, has_scores):
    ids = rng.permutation(np.arange(1, 100)).tolist()
    scores = rng.permutation(np.arange(10, 100) / 100).tolist()
    segments = []
    for name, crowd, top, left, height, width in boxes:
        mask = np.zeros(shape, bool)
        mask[top : top + height, left : left + width] = True
        score = scores.pop() if has_scores else None
        segments.append(Segment(ids.pop(), name, name not in STUFF, mask, crowd, score))
    return Image(number, shape, segments)
