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
    """Each is the option of its name. The rows follow the benchmarks' own descriptions."""

    void_in_union: bool = False
    excused_by: str = "own-crowd"
    min_points: int = 1
    match: str = "above"
    join_stuff: str = "none"
    averaging: str = "pooled"
    average_by: str | None = None
    classless: bool = False
    absent_class: str = "left-out"
    epsilon: str = "none"


_POINTS = Rules(excused_by="nothing", absent_class="zero")
_NUCLEI = Rules(void_in_union=True, excused_by="nothing")
RULES = {
    "default": Rules(),
    "panopticapi": Rules(),
    "semantickitti": _POINTS._replace(min_points=50),
    "nuscenes": _POINTS._replace(min_points=15),
    "bdd100k": Rules(void_in_union=True, excused_by="any-crowd"),
    "pannuke": _NUCLEI._replace(
        averaging="per-image", average_by="tissue", absent_class="no-truth", epsilon="sq"
    ),
    "conic": _NUCLEI._replace(absent_class="zero", epsilon="sq-rq"),
    "hovernet": _NUCLEI._replace(classless=True, averaging="per-class", epsilon="sq"),
    "stardist": _NUCLEI._replace(classless=True, match="at-least", absent_class="zero"),
    "scannet": _POINTS._replace(join_stuff="truth"),
    "s3dis": _POINTS._replace(join_stuff="truth"),
    "phenobench": Rules(True, "one-crowd-first", averaging="per-class", absent_class="no-truth"),
    "pastis": Rules(excused_by="crowd-match-first"),
    "vipseg": Rules(),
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

    def pq(self, epsilon="none"):
        if not self.tp:
            return 0.0
        sq = self.iou_sum / (self.tp + EPSILON * (epsilon != "none"))
        rq = self.tp / (self.tp + self.fp / 2 + self.fn / 2 + EPSILON * (epsilon == "sq-rq"))
        return sq * rq


def count_image(truth, pred, rules):
    """{class: Counts} of one image, whose segments do not overlap."""
    void = truth.fill(lambda segment: segment.name != IGNORED) == 0
    truths = _scored(truth, rules, rules.join_stuff != "none")
    preds = _scored(pred, rules, rules.join_stuff == "both")
    has_crowds = rules.excused_by not in ("nothing", "void-first")
    crowds = [segment for segment in truths if segment.crowd and has_crowds]
    truths = [segment for segment in truths if segment not in crowds]
    ignored = void.copy()
    for crowd in crowds if rules.excused_by != "own-crowd" else ():
        ignored |= crowd.mask
    counts, matched = defaultdict(Counts), []
    for guess in preds:
        if _is_dropped(guess, void, crowds, rules):
            continue
        mask = guess.mask if rules.void_in_union else guess.mask & ~ignored
        for real in truths:
            if real.name != guess.name or real in matched:
                continue
            iou = _iou(mask, real.mask)
            if iou > 0.5 or (iou == 0.5 and rules.match == "at-least"):
                counts[real.name] += Counts(tp=1, iou_sum=iou)
                matched.append(real)
                break
        else:
            is_large = np.count_nonzero(mask) >= rules.min_points
            if is_large and not _is_excused(guess, ignored, crowds, rules):
                counts[guess.name] += Counts(fp=1)
    for real in truths:
        if real not in matched and real.area >= rules.min_points:
            counts[real.name] += Counts(fn=1)
    if rules.absent_class == "no-truth" and rules.averaging != "pooled":
        return {name: own for name, own in counts.items() if own.tp or own.fn}
    return dict(counts)


def _iou(first, second):
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)


def _is_mostly_on(segment, mask):
    return np.count_nonzero(segment.mask & mask) > segment.area / 2


def _scored(image, rules, joins_stuff):
    if joins_stuff:
        image = joined(image, {segment.name for segment in image.segments if not segment.isthing})
    segments = [s for s in image.segments if s.name not in (IGNORED, BACKGROUND)]
    if rules.classless:
        return [replace(segment, name=OBJECT) for segment in segments if segment.isthing]
    return segments


def _is_dropped(guess, void, crowds, rules):
    """Before matching."""
    match rules.excused_by:
        case "void-first":
            return _is_mostly_on(guess, void)
        case "one-crowd-first":
            return any(_is_mostly_on(guess, crowd.mask) for crowd in crowds)
        case "crowd-match-first":
            return any(_iou(guess.mask, crowd.mask) > 0.5 for crowd in crowds)
    return False


def _is_excused(guess, ignored, crowds, rules):
    """After matching."""
    if rules.excused_by not in ("own-crowd", "any-crowd"):
        return False
    excusing = ignored.copy()
    for crowd in crowds:
        if crowd.name == guess.name:
            excusing |= crowd.mask
    return _is_mostly_on(guess, excusing)


def count(truth, pred, rules):
    """{image number: {class: Counts}}"""
    pairs = zip(truth, pred, strict=True)
    return {real.number: count_image(real, guess, rules) for real, guess in pairs}


def pooled(by_image):
    total = defaultdict(Counts)
    for counts in by_image.values():
        for name, own in counts.items():
            total[name] += own
    return dict(total)


def tissue_of(number):
    return ("Breast", "Colon", "Colon")[number % 3]


def headline(by_image, rules, classes):
    """PQ. `classes` are the names of them all, the absent ones included."""

    def scores(counts):
        if rules.absent_class == "zero":
            counts = {name: counts.get(name, Counts()) for name in classes}
        if rules.absent_class == "no-truth":
            counts = {name: own for name, own in counts.items() if own.tp or own.fn}
        return {name: own.pq(rules.epsilon) for name, own in counts.items()}

    if rules.averaging == "pooled":
        return mean(scores(pooled(by_image)).values())
    parts = defaultdict(list)
    for number, counts in by_image.items():
        own = scores(counts)
        if rules.averaging == "per-class":
            for name, pq in own.items():
                parts[name].append(pq)
        elif own:
            parts[rules.average_by and tissue_of(number)].append(mean(own.values()))
    return mean(map(mean, parts.values()))
