"""The difference between two results on one truth, and how far it could be chance."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from panopticeval.calls import public
from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter, ordered
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.display import views
from panopticeval.io.spreadsheet import Table, guarding_inputs, nulls
from panopticeval.metrics.bootstrap import FEWEST_UNITS, LEVEL, Spread, paired_bootstrap
from panopticeval.metrics.evaluation import UNNAMED, slices_of
from panopticeval.metrics.per_image import PerImage, exchange_effects, losses
from panopticeval.metrics.pq import mean
from panopticeval.scoring.result import Displayed, Result
from panopticeval.scoring.signature import conditions, differences
from panopticeval.text import fold, some
from panopticeval.typedefs import Array

RESAMPLES = 1000
_IMAGES_IN_JSON = 20
_ENOUGH_UNITS = 20


class Delta(NamedTuple):
    """B minus A, its 95% interval and its two-sided p-value; NaN where undefined."""

    value: float
    low: float
    high: float
    p: float

    @property
    def significant(self) -> bool:
        return self.p <= LEVEL


class SliceComparison(NamedTuple):
    """The images that share a value, compared alone."""

    images: int
    delta: dict[str, Delta]

    @property
    def pq(self) -> Delta:
        return self.delta["metrics/PQ"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Two results on one truth, and how far their difference could be chance."""

    a: Result
    b: Result
    resamples: int
    seed: int
    _workers: int | None = dataclasses.field(default=None, compare=False)

    @cached_property
    def _counts(self) -> tuple[PerImage, PerImage]:
        """With B's categories in A's order."""
        a, b = self.a.counts, self.b.counts
        if a.averaging.by_category:
            b = b.in_parts_of(self._places_in_a)
        if a.members[""] != b.members[""]:
            raise PanopticEvalError("A and B average over different categories. Score both again.")
        return a, b

    @cached_property
    def _places_in_a(self) -> Array:
        """Of each of B's categories. A data.yaml may order them otherwise than a JSON."""
        names = (
            [(fold(r.name), str(r.isthing), r.id) for r in side.per_class]
            for side in (self.a, self.b)
        )
        in_a, in_b = (sorted(range(len(keys)), key=keys.__getitem__) for keys in names)
        return np.array(in_a)[np.argsort(in_b)]

    @cached_property
    def spread(self) -> Spread:
        return self._bootstrap(*self._counts)

    def _bootstrap(self, a: PerImage, b: PerImage) -> Spread:
        return paired_bootstrap(a, b, self.resamples, self.seed, self._workers)

    @cached_property
    def delta(self) -> dict[str, Delta]:
        """PQ, SQ and RQ of all, things and stuff, and each group's PQ; keyed as in a result."""
        return _deltas(self.a.metrics, self.b.metrics, self.spread)

    @cached_property
    def slices(self) -> dict[str, dict[str, SliceComparison]]:
        """By each field that both results were sliced by, and then by its value."""
        (a, b), ours, theirs = self._counts, self.a.slices, self.b.slices
        found: dict[str, dict[str, SliceComparison]] = {}
        for field in filter(theirs.__contains__, ours):
            for value, images in slices_of(a.attributes[field]).items():
                spread = self._bootstrap(a.take(images), b.take(images))
                delta = _deltas(ours[field][value].metrics, theirs[field][value].metrics, spread)
                found.setdefault(field, {})[value] = SliceComparison(len(images), delta)
        return found

    @property
    def pq(self) -> Delta:
        return self.delta["metrics/PQ"]

    @property
    def is_worse(self) -> bool:
        """B's PQ is significantly lower; or it is lower, or undefined, and cannot be tested."""
        return not self.pq.value >= 0 if math.isnan(self.pq.p) else self.pq.high < 0

    @property
    def verdict(self) -> str:
        return _verdict(self.pq, self.unit)

    @property
    def unit(self) -> str:
        """What the bootstrap draws."""
        clip = "video" if "videos" in self.a.details else "clip"
        return clip if self.a.counts.videos else "image"

    @cached_property
    def notices(self) -> list[Finding]:
        report, counts = Reporter([*self.a.notices, *self.b.notices]), self.a.counts
        support = self.spread.support[(self.spread.support > 0) & counts.within()]
        rare = int(np.count_nonzero(support < FEWEST_UNITS))
        one, many = (
            ("category", "categories") if counts.averaging.by_category else ("mean", "means")
        )
        if support.max(initial=0) < _ENOUGH_UNITS:
            report(rules.ROUGH_INTERVALS, f"no {one} is in {_ENOUGH_UNITS} {self.unit}s or more.")
        elif 4 * rare > len(support):
            few = f"fewer than {FEWEST_UNITS} {self.unit}s"
            report(rules.ROUGH_INTERVALS, f"{rare:,} of {len(support):,} {many} are in {few}.")
        return ordered(report.findings)

    @cached_property
    @guarding_inputs
    def by_cause(self) -> Table:
        """The PQ lost to each cause. A negative `delta` is a cause that shrank.

        Empty where a result was saved without the metric `errors`.
        """
        a, b = map(_causes, (self.a, self.b))
        causes = [cause for cause in a if cause in b]
        return Table(cause=causes, **_change([a[c] for c in causes], [b[c] for c in causes]))

    @cached_property
    @guarding_inputs
    def by_category(self) -> Table:
        """Each category's PQ, the largest change first. `images` counts those that score it."""
        counts, spread = self.a.counts, self.spread
        places = counts.members[""] if counts.averaging.by_category else []
        ours, theirs, in_b = (
            list(self.a.per_class),
            list(self.b.per_class),
            np.argsort(self._places_in_a),
        )
        table = Table(
            category_id=[ours[at].id for at in places],
            category=[ours[at].name for at in places],
            **_change([ours[at].pq for at in places], [theirs[in_b[at]].pq for at in places]),
            low=[spread.per_class[at].low for at in places],
            high=[spread.per_class[at].high for at in places],
            p=[spread.per_class[at].p for at in places],
            images=spread.support[places].tolist(),
        )
        return _largest_first(table)

    @cached_property
    @guarding_inputs
    def by_image(self) -> Table:
        """What exchanging each image's predictions does to PQ, the largest effect first.

        `a_with_b` is the change in A's PQ if it takes this image alone from B, and `b_with_a` the
        reverse. `delta` is half of `b_with_a` minus `a_with_b`: negative where B is better.
        `a` and `b` are the image's share of each model's own 1 - PQ.
        """
        return _by_image(*self._counts)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, in which undefined values are None."""
        slices = {
            field: {k: {"images": s.images, "delta": _plain(s.delta)} for k, s in values.items()}
            for field, values in self.slices.items()
        }
        return {
            "format_version": 1,
            "signature": self.a.signature,
            "images": self.a.images,
            "resamples": self.resamples,
            "seed": self.seed,
            "delta": _plain(self.delta),
            **({"slices": slices} if slices else {}),
            "a": _model(self.a),
            "b": _model(self.b),
            "by_cause": self.by_cause.records(),
            "by_category": self.by_category.records(),
            "by_image": self.by_image.head(_IMAGES_IN_JSON).records(),
            "notices": [notice.to_dict() for notice in self.notices],
        }

    def to_csv(self) -> str:
        """The rows of `by_category`."""
        return self.by_category.to_csv()

    def __str__(self) -> str:
        return views().comparison_text(self)

    def __repr__(self) -> str:
        return "Comparison(pq={:+.4f}, low={:+.4f}, high={:+.4f}, p={:.3f})".format(*self.pq)


class CategoryComparison(NamedTuple):
    """As in a `Comparison`, of the mean over some categories."""

    pq: Delta
    verdict: str
    by_image: Table


def compare_categories(comparison: Comparison, chosen: Array, name: str) -> CategoryComparison:
    """`chosen` flags some of the categories, which both results list in one order."""
    places = np.flatnonzero(chosen & comparison.a.counts.within())
    a, b = (replace(side, members={"": places.tolist()}) for side in comparison._counts)
    interval = comparison._bootstrap(a, b).metrics["PQ"]
    of_a, of_b = (np.array([r.pq for r in side.per_class]) for side in (comparison.a, comparison.b))
    pq = Delta(mean(of_b[places]) - mean(of_a[places]), *interval)
    return CategoryComparison(pq, _verdict(pq, comparison.unit, f" for {name}"), _by_image(a, b))


@public
def compare_results(
    a: Result, b: Result, *, resamples: int = RESAMPLES, seed: int = 0, workers: int | None = None
) -> Comparison:
    """As `compare`, for two results of the same images: fresh, or opened from JSON."""
    check_resampling(resamples, seed)
    _check_paired(a, b)
    return Comparison(a, b, int(resamples), int(seed), workers)


def check_resampling(resamples: int, seed: int) -> None:
    if not isinstance(resamples, Integral) or not 100 <= resamples <= 100_000:
        raise PanopticEvalError(f"resamples must be from 100 to 100,000, not {resamples!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise PanopticEvalError(f"seed must be a whole number from 0 up, not {seed!r}.")


def _check_paired(a: Result, b: Result) -> None:
    ours, theirs = (conditions(side.signature) | {"truth": ""} for side in (a, b))
    if found := differences(ours, theirs):
        raise PanopticEvalError(f"A and B are not comparable. They differ in {found}.")
    first, second = a.counts, b.counts
    in_a, in_b = (set(map(str, side.image_ids)) for side in (first, second))
    if any(image_id.startswith(UNNAMED) for image_id in in_a | in_b):
        raise PanopticEvalError("Images are paired by their ids: pass image_id to each update.")
    if in_a != in_b:
        raise PanopticEvalError(
            f"A and B must cover the same images, but only one has {some(sorted(in_a ^ in_b))}.",
            "Predict every image.",
            Phrase("Or score with ", Option("missing", "empty"), "."),
        )
    if (first.truth, first.videos) != (second.truth, second.videos):
        raise PanopticEvalError(
            "A and B were scored against different truth. Use one truth, and give each image "
            "the same image_id in both."
        )
    for field, values in first.attributes.items():
        if second.attributes.get(field, values) != values:
            raise PanopticEvalError(f"A and B give their images different values of {field!r}.")


def _verdict(pq: Delta, unit: str, scope: str = "") -> str:
    if math.isnan(pq.p):
        return f"No verdict{scope}: a test needs scored segments in {FEWEST_UNITS} {unit}s."
    if not pq.significant:
        return f"The difference in PQ{scope} is not significant at the 5% level."
    return f"B has a significantly {'lower' if pq.high < 0 else 'higher'} PQ than A{scope}."


def _by_image(a: PerImage, b: PerImage) -> Table:
    a_with_b, b_with_a = exchange_effects(a, b), exchange_effects(b, a)
    table = Table(
        image_id=a.image_ids,
        a=losses(a).tolist(),
        b=losses(b).tolist(),
        delta=((b_with_a - a_with_b) / 2).tolist(),
        a_with_b=a_with_b.tolist(),
        b_with_a=b_with_a.tolist(),
    )
    return _largest_first(table)


def _deltas(a: Mapping[str, float], b: Mapping[str, float], spread: Spread) -> dict[str, Delta]:
    intervals = {f"metrics/{name}": found for name, found in spread.metrics.items()}
    return {key: Delta(b[key] - a[key], *found) for key, found in intervals.items() if key in a}


def _plain(deltas: Mapping[str, Delta]) -> dict[str, Any]:
    return {key: nulls(delta._asdict()) for key, delta in deltas.items()}


def _model(result: Result) -> dict[str, Any]:
    own: dict[str, Any] = {
        key: result.details[key] for key in ("pred_ids", "slices") if key in result.details
    }
    return {"metrics": nulls(result.metrics), **own}


def _causes(result: Result) -> dict[str, float]:
    if "errors" in result.details:
        causes = {k: math.nan if v is None else v for k, v in result.details["errors"].items()}
        absent = result.details.get("errors_absent")
    elif result.evaluation is not None:
        causes = result.errors.shares
        is_zero = result.evaluation.options.rules.absent_class == "zero"
        absent = result.errors.absent if is_zero else None
    else:
        return {}
    return causes if absent is None else causes | {"absent": absent}


def _change(a: list[float], b: list[float]) -> dict[str, list[float]]:
    return {"a": a, "b": b, "delta": np.subtract(b, a).tolist()}


def _largest_first(table: Table) -> Table:
    return table.take(np.argsort(-np.abs(table["delta"]), kind="stable").tolist())
