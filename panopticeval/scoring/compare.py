"""Is model B better than model A on one truth?"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks import rules
from panopticeval.checks.findings import (
    Finding,
    PanopticEvalError,
    Refused,
    Reporter,
    ordered,
    refuse,
)
from panopticeval.data.opening import all_refusals, open_predictions, open_truth
from panopticeval.formats.source import Source
from panopticeval.io.outputs import write_text
from panopticeval.io.spreadsheet import Table, null_if_nan
from panopticeval.io.workers import progress_parts
from panopticeval.metrics.bootstrap import FEWEST_UNITS, LEVEL, Spread, paired_bootstrap
from panopticeval.metrics.evaluation import UNNAMED, Evaluation, id_ranks
from panopticeval.schema.options import Options
from panopticeval.schema.reading import Reading
from panopticeval.scoring.result import FORMAT_VERSION, Displayed, Result, output_suffix
from panopticeval.scoring.score import ScoreKeywords, score_opened
from panopticeval.text import some
from panopticeval.typedefs import Array, Progress, StrPath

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


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Two results on one truth, and how far their difference could be chance."""

    a: Result
    b: Result
    resamples: int
    seed: int
    spread: Spread

    @cached_property
    def delta(self) -> dict[str, Delta]:
        """PQ, SQ and RQ of all, things and stuff, under the keys of `Result.metrics`."""
        intervals = {f"metrics/{name}": found for name, found in self.spread.metrics.items()}
        a, b = self.a.metrics, self.b.metrics
        return {key: Delta(b[key] - a[key], *found) for key, found in intervals.items()}

    @property
    def pq(self) -> Delta:
        return self.delta["metrics/PQ"]

    @property
    def is_worse(self) -> bool:
        """B's PQ is significantly lower; or it is lower, or undefined, and cannot be tested."""
        return not self.pq.value >= 0 if math.isnan(self.pq.p) else self.pq.high < 0

    @property
    def verdict(self) -> str:
        if math.isnan(self.pq.p):
            return f"No verdict: a test needs scored segments in {FEWEST_UNITS} {self.unit}s."
        if not self.pq.significant:
            return "The difference in PQ is not significant at the 5% level."
        return f"B has a significantly {'lower' if self.is_worse else 'higher'} PQ than A."

    @property
    def unit(self) -> str:
        """What the bootstrap draws."""
        return "video" if self.a.errors.evaluation.videos else "image"

    @cached_property
    def notices(self) -> list[Finding]:
        report = Reporter([*self.a.notices, *self.b.notices])
        support = self.spread.support[self.spread.support > 0]
        rare = int(np.count_nonzero(support < FEWEST_UNITS))
        if support.max(initial=0) < _ENOUGH_UNITS:
            report(
                rules.ROUGH_INTERVALS, f"no category is in {_ENOUGH_UNITS} {self.unit}s or more."
            )
        elif 4 * rare > len(support):
            few = f"fewer than {FEWEST_UNITS} {self.unit}s"
            report(rules.ROUGH_INTERVALS, f"{rare:,} of {len(support):,} categories are in {few}.")
        return ordered(report.findings)

    @cached_property
    def by_cause(self) -> Table:
        """The PQ lost to each cause. A negative `delta` is a cause that shrank."""
        a, b = self.a.errors.shares, self.b.errors.shares
        return Table(cause=list(a), **_change(list(a.values()), list(b.values())))

    @cached_property
    def by_category(self) -> Table:
        """Each category's PQ, the largest change first. `images` counts those that score it."""
        table = Table(
            category_id=[row.id for row in self.a.per_class],
            category=[row.name for row in self.a.per_class],
            **_change(*([row.pq for row in result.per_class] for result in (self.a, self.b))),
            low=[found.low for found in self.spread.per_class],
            high=[found.high for found in self.spread.per_class],
            p=[found.p for found in self.spread.per_class],
            images=self.spread.support.tolist(),
        )
        return _largest_first(table)

    @cached_property
    def by_image(self) -> Table:
        """The PQ lost in each image, the largest change first. A negative `delta` is a gain."""
        a, b = (
            table.take(np.argsort(id_ranks(table["image_id"])).tolist())
            for table in (self.a.errors.by_image, self.b.errors.by_image)
        )
        return _largest_first(Table(image_id=a["image_id"], **_change(a["cost"], b["cost"])))

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, in which undefined values are None."""
        a, b = self.a.to_dict(), self.b.to_dict()
        return {
            "format_version": FORMAT_VERSION,
            "signature": self.a.signature,
            "images": self.a.images,
            "resamples": self.resamples,
            "seed": self.seed,
            "delta": {
                key: {name: null_if_nan(value) for name, value in delta._asdict().items()}
                for key, delta in self.delta.items()
            },
            "a": {key: a[key] for key in ("metrics", "pred_ids") if key in a},
            "b": {key: b[key] for key in ("metrics", "pred_ids") if key in b},
            "by_cause": self.by_cause.records(),
            "by_category": self.by_category.records(),
            "by_image": self.by_image.head(_IMAGES_IN_JSON).records(),
            "notices": [notice.to_dict() for notice in self.notices],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the comparison to a .json file, or `by_category` to a .csv file."""
        is_json = output_suffix(path) == ".json"
        text = self.to_json() + "\n" if is_json else self.by_category.to_csv()
        write_text(path, text, overwrite=overwrite)

    def __repr__(self) -> str:
        return "Comparison(pq={:+.4f}, low={:+.4f}, high={:+.4f}, p={:.3f})".format(*self.pq)


class CompareKeywords(ScoreKeywords, total=False):
    workers: int | None
    executor: Executor | None
    progress: Progress | None


@public
def compare(
    gt: StrPath,
    a: StrPath,
    b: StrPath,
    *,
    resamples: int = RESAMPLES,
    seed: int = 0,
    a_dir: StrPath | None = None,
    b_dir: StrPath | None = None,
    **keywords: Unpack[CompareKeywords],
) -> Comparison:
    """Score the predictions `a` and `b` against `gt`, and test B minus A.

    `a_dir` and `b_dir` are their PNG folders; other keywords are those of `score`.
    """
    check_resampling(resamples, seed)
    _, scored = score_each(gt, [(a, a_dir), (b, b_dir)], keywords)
    return compare_results(scored[0].result, scored[1].result, resamples=resamples, seed=seed)


@public
def compare_results(
    a: Result, b: Result, *, resamples: int = RESAMPLES, seed: int = 0
) -> Comparison:
    """As `compare`, for two results of the same images, from files or from a metric."""
    check_resampling(resamples, seed)
    first, second = a.errors.evaluation, b.errors.evaluation
    _check_paired(first, second)
    resamples, seed = int(resamples), int(seed)
    return Comparison(a, b, resamples, seed, paired_bootstrap(first, second, resamples, seed))


def check_resampling(resamples: int, seed: int) -> None:
    if not isinstance(resamples, Integral) or not 100 <= resamples <= 100_000:
        raise PanopticEvalError(f"resamples must be from 100 to 100,000, not {resamples!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise PanopticEvalError(f"seed must be a whole number from 0 up, not {seed!r}.")


class Scored(NamedTuple):
    predictions: Source
    result: Result


def score_each(
    gt: StrPath,
    sources: Sequence[tuple[StrPath, StrPath | None]],
    keywords: Mapping[str, Any],
    also: Sequence[str] = (),
) -> tuple[Source, list[Scored]]:
    """Score each (predictions, PNG folder) against one reading of the truth, with the metric
    `errors` and those in `also`. One refusal lists the defects of them all."""
    asked, reading = Options.among(keywords).metrics, Reading.parse(keywords)
    chosen = Options.among({**keywords, "metrics": (*asked, *also, "errors")})
    about_truth: list[Finding] = []
    with all_refusals(about_truth, chosen.protocol):
        truth = open_truth(gt, reading, about_truth, with_predictions=True)
    scored, defects = list[Scored](), list[Finding]()
    where = {name: keywords.get(name) for name in ("workers", "executor")}
    parts = progress_parts(keywords.get("progress"), [len(truth)] * len(sources))
    for (source, folder), progress in zip(sources, parts, strict=True):
        found, own = about_truth.copy(), reading.but(pred_dir=Path(folder)) if folder else reading
        try:
            opened = open_predictions(source, truth, own, found, chosen.missing)
            result = score_opened(truth, opened, found, chosen, progress=progress, **where)
            scored.append(Scored(opened, result))
        except Refused as error:
            defects += found + error.findings
    refuse(defects, chosen.protocol)
    return truth, scored


def _check_paired(a: Evaluation, b: Evaluation) -> None:
    for what, ours, theirs in (
        ("protocol", a.options.protocol, b.options.protocol),
        ("merge_stuff", a.options.merge_stuff, b.options.merge_stuff),
        ("category names or their order", a.categories.names, b.categories.names),
        ("isthing", a.categories.isthing, b.categories.isthing),
        ("being videos", a.videos is None, b.videos is None),
    ):
        if ours != theirs:
            raise PanopticEvalError(f"A and B differ in {what}, so they are not comparable.")
    in_a, in_b = (set(map(str, side.overlaps.image_ids)) for side in (a, b))
    if any(image_id.startswith(UNNAMED) for image_id in in_a | in_b):
        raise PanopticEvalError("Images are paired by their ids: pass image_id to each update.")
    if in_a != in_b:
        raise PanopticEvalError(
            f"A and B must cover the same images, but only one has {some(sorted(in_a ^ in_b))}. "
            "Predict every image. Or pass --missing empty."
        )
    if not np.array_equal(_truth_rows(a), _truth_rows(b)):
        raise PanopticEvalError(
            "A and B were scored against different truth. Use one truth, and give each image "
            "the same image_id in both."
        )


def _truth_rows(evaluation: Evaluation) -> Array:
    gt = evaluation.overlaps.gt
    images = id_ranks(evaluation.overlaps.image_ids)[gt.images]
    columns = np.stack([gt.rows["crowd"], gt.rows["area"], gt.rows["category"], images])
    return columns[:, np.lexsort(columns)]


def _change(a: list[float], b: list[float]) -> dict[str, list[float]]:
    return {"a": a, "b": b, "delta": np.subtract(b, a).tolist()}


def _largest_first(table: Table) -> Table:
    return table.take(np.argsort(-np.abs(table["delta"]), kind="stable").tolist())
