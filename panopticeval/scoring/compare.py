"""Is model B better than model A on one truth?"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from typing_extensions import Unpack

from panopticeval.calls import note_inputs, public
from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, refuse
from panopticeval.data.opening import all_refusals, open_predictions, open_truth
from panopticeval.formats.source import Source
from panopticeval.io.workers import progress_parts
from panopticeval.schema.options import Options
from panopticeval.schema.reading import Reading, flag
from panopticeval.scoring.comparison import RESAMPLES, Comparison, check_resampling, compare_results
from panopticeval.scoring.result import Result
from panopticeval.scoring.score import ScoreKeywords, WorkerKeywords, score_opened
from panopticeval.typedefs import StrPath


class CompareKeywords(ScoreKeywords, WorkerKeywords, total=False):
    pass


@public
def compare(
    gt: StrPath,
    a: StrPath,
    b: StrPath | None = None,
    *,
    resamples: int = RESAMPLES,
    seed: int = 0,
    a_dir: StrPath | None = None,
    b_dir: StrPath | None = None,
    **keywords: Unpack[CompareKeywords],
) -> Comparison:
    """Score the predictions `a` and `b` against `gt`, and test B minus A.

    `a_dir` and `b_dir` are their PNG folders; other keywords are those of `score`. Two paths
    alone are A's and B's saved results.
    """
    check_resampling(resamples, seed)
    if b is None:
        given = {"a_dir": a_dir, "b_dir": b_dir, **keywords, "progress": None, "workers": None}
        if unused := next((name for name, value in given.items() if value is not None), None):
            raise PanopticEvalError(
                f"{flag(unused)} has no effect on saved results. Score them again with it."
            )
        if not all(isinstance(path, (str, os.PathLike)) for path in (gt, a)):
            raise PanopticEvalError("Give two paths. compare_results takes results in memory.")
        note_inputs(lambda: (gt, a))
        return compare_results(Result.load(gt), Result.load(a), resamples=resamples, seed=seed)
    _, scored = score_each(gt, [(a, a_dir), (b, b_dir)], keywords)
    return compare_results(scored[0].result, scored[1].result, resamples=resamples, seed=seed)


class Scored(NamedTuple):
    predictions: Source
    result: Result


def score_each(
    gt: StrPath,
    sources: Sequence[tuple[StrPath, StrPath | None]],
    keywords: Mapping[str, Any],
    also: Sequence[str] = (),
) -> tuple[Source, list[Scored]]:
    """Score each (predictions, PNG folder) against one reading of the truth, adding the
    metrics in `also`. One refusal lists the defects of them all."""
    asked, reading = Options.among(keywords).metrics, Reading.parse(keywords)
    chosen = Options.among({**keywords, "metrics": (*asked, *also)})
    if sources[1:] and reading.pred_dir:
        raise PanopticEvalError("Each model has its own masks. Pass --a-dir DIR and --b-dir DIR.")
    if sources[1:] and reading.pred_class_dir:
        raise PanopticEvalError(
            "--pred-class-dir holds one model's classes. Convert each model's maps first."
        )
    about_truth: list[Finding] = []
    with all_refusals(about_truth, chosen.protocol):
        truth = open_truth(gt, reading, about_truth, with_predictions=True)
    scored, defects = list[Scored](), list[Finding]()
    where: dict[str, Any] = {name: keywords.get(name) for name in ("workers", "executor")}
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
