"""What an image means and how it is counted, in plain NumPy. Nothing here comes from the product.

A pixel is void if it lies in no segment, or in one of the class IGNORED.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import mean
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tests.grid.scene import IGNORED, Segment

BACKGROUND = "background"
OBJECT = "object"  # the one class of the benchmarks that have none
EPSILON = 1e-6


def painted(image, overlap=None):
    """Without overlaps: each pixel goes to the segment that lies on top."""

    def height(at):
        segment = image.segments[at]
        if overlap == "order":
            return at
        if overlap == "score":
            return segment.score, -at
        if overlap == "smaller":
            return -segment.area, at
        return segment.isthing, segment.score or 0, -segment.area, at

    taken, visible = np.zeros(image.shape, bool), {}
    for at in sorted(range(len(image.segments)), key=height, reverse=True):
        mask = image.segments[at].mask & ~taken
        taken |= mask
        if mask.any():
            visible[at] = replace(image.segments[at], mask=mask)
    return image.with_segments(visible[at] for at in sorted(visible))


def joined(image, names):
    """With one segment for each of these classes."""
    segments = {}
    for at, segment in enumerate(image.segments):
        key = segment.name if segment.name in names else at
        if key in segments:
            segment = replace(segments[key], mask=segments[key].mask | segment.mask)
        segments[key] = segment
    return image.with_segments(segments.values())


def filled(image, name):
    """With the pixels outside all segments added to the stuff of this name."""
    outside = image.fill(lambda segment: 1) == 0
    if not outside.any():
        return image
    rest = Segment(0, name, False, outside)
    first = next((s for s in image.segments if s.name == name), None)
    if first is None:
        return image.with_segments([*image.segments, rest])
    grown = replace(first, mask=first.mask | outside)
    return image.with_segments(grown if s is first else s for s in image.segments)


def blobs(image):
    """As a foreground mask shows it: each connected region is an object. Corners connect."""
    objects = [segment for segment in image.segments if segment.name != IGNORED]
    ignored = [segment for segment in image.segments if segment.name == IGNORED]
    foreground = image.with_segments(objects).fill(lambda segment: 1)
    labels, count = ndimage.label(foreground, np.ones((3, 3)))
    found = [Segment(n, objects[0].name, True, labels == n) for n in range(1, count + 1)]
    return image.with_segments([*found, *ignored])


class Rules(NamedTuple):
    """The columns are those of the benchmarks' own descriptions."""

    void_in_union: bool = False
    excused_by: str | None = None  # void, and the "own" class's crowds or "any" crowds
    fewest_pixels: int = 1  # that an unmatched segment needs to count
    half_matches: bool = False
    has_classes: bool = True
    absent_class_is_zero: bool = False


RULES = {
    "default": Rules(excused_by="own"),
    "panopticapi": Rules(excused_by="own"),
    "semantickitti": Rules(fewest_pixels=50, absent_class_is_zero=True),
    "nuscenes": Rules(fewest_pixels=15, absent_class_is_zero=True),
    "bdd100k": Rules(void_in_union=True, excused_by="any"),
    "pannuke": Rules(void_in_union=True),
    "conic": Rules(void_in_union=True, absent_class_is_zero=True),
    "hovernet": Rules(void_in_union=True, has_classes=False),
    "stardist": Rules(void_in_union=True, has_classes=False, half_matches=True),
}


@dataclass
class Counts:
    tp: int = 0
    fp: int = 0
    fn: int = 0
    iou_sum: float = 0.0

    def __add__(self, other):
        return Counts(*(a + b for a, b in zip(self.row, other.row, strict=True)))

    @property
    def row(self):
        return self.tp, self.fp, self.fn, self.iou_sum

    def pq(self, sq_epsilon=0.0, rq_epsilon=0.0):
        if not self.tp:
            return 0.0
        sq = self.iou_sum / (self.tp + sq_epsilon)
        rq = self.tp / (self.tp + self.fp / 2 + self.fn / 2 + rq_epsilon)
        return sq * rq


def count_image(truth, pred, protocol):
    """{class: Counts} of one image, whose segments do not overlap."""
    rules = RULES[protocol]
    void = truth.fill(lambda segment: segment.name != IGNORED) == 0
    truths, preds = _scored(truth, rules), _scored(pred, rules)
    crowds = [segment for segment in truths if segment.crowd and rules.excused_by]
    truths = [segment for segment in truths if segment not in crowds]
    counts, matched = defaultdict(Counts), []
    for guess in preds:
        mask = guess.mask if rules.void_in_union else guess.mask & ~void
        for real in truths:
            if real.name != guess.name or real in matched:
                continue
            iou = np.count_nonzero(mask & real.mask) / np.count_nonzero(mask | real.mask)
            if iou > 0.5 or (iou == 0.5 and rules.half_matches):
                counts[real.name] += Counts(tp=1, iou_sum=iou)
                matched.append(real)
                break
        else:
            is_large = np.count_nonzero(mask) >= rules.fewest_pixels
            if is_large and not _is_excused(guess, void, crowds, rules):
                counts[guess.name] += Counts(fp=1)
    for real in truths:
        if real not in matched and real.area >= rules.fewest_pixels:
            counts[real.name] += Counts(fn=1)
    if protocol == "pannuke":  # predictions are free in a class that the image lacks
        return {name: own for name, own in counts.items() if own.tp or own.fn}
    return dict(counts)


def _scored(image, rules):
    segments = [s for s in image.segments if s.name not in (IGNORED, BACKGROUND)]
    if rules.has_classes:
        return segments
    return [replace(segment, name=OBJECT) for segment in segments if segment.isthing]


def _is_excused(guess, void, crowds, rules):
    if rules.excused_by is None:
        return False
    excusing = void.copy()
    for crowd in crowds:
        if rules.excused_by == "any" or crowd.name == guess.name:
            excusing |= crowd.mask
    return np.count_nonzero(guess.mask & excusing) > guess.area / 2


def count(truth, pred, protocol):
    """{image number: {class: Counts}}"""
    pairs = zip(truth, pred, strict=True)
    return {real.number: count_image(real, guess, protocol) for real, guess in pairs}


def pooled(by_image):
    total = defaultdict(Counts)
    for counts in by_image.values():
        for name, own in counts.items():
            total[name] += own
    return dict(total)


def tissue_of(number):
    return ("Breast", "Colon", "Colon")[number % 3]


def headline(by_image, protocol, classes):
    """The protocol's PQ. `classes` is their number, the absent ones included."""
    if protocol in ("hovernet", "pannuke"):
        groups = defaultdict(list)
        for number, counts in by_image.items():
            if counts:
                group = tissue_of(number) if protocol == "pannuke" else "all"
                groups[group].append(mean(own.pq(EPSILON) for own in counts.values()))
        return mean(map(mean, groups.values()))
    epsilon = EPSILON if protocol == "conic" else 0.0
    scores = [own.pq(epsilon, epsilon) for own in pooled(by_image).values()]
    return sum(scores) / (classes if RULES[protocol].absent_class_is_zero else len(scores))
