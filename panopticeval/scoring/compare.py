"""Is model B better than model A on one truth?"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from typing_extensions import Unpack

from panopticeval.calls import note_inputs, public
from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, refuse
from panopticeval.checks.remedies import DIR, Option, Phrase
from panopticeval.data.opening import open_predictions, open_truth
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.schema.options import Options
from panopticeval.scoring.comparison import RESAMPLES, Comparison, check_resampling, compare_results
from panopticeval.scoring.result import Result
from panopticeval.scoring.score import ScoreKeywords, WorkerKeywords, score_pairing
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
    bootstrap: Any = {"resamples": resamples, "seed": seed, "workers": keywords.get("workers")}
    if b is None:
        given = {"a_dir": a_dir, "b_dir": b_dir, **keywords, "progress": None, "workers": None}
        if unused := next((name for name, value in given.items() if value is not None), None):
            raise PanopticEvalError(
                Phrase(Option(unused), " has no effect on saved results."),
                "Score them again with it.",
            )
        if not all(isinstance(path, (str, os.PathLike)) for path in (gt, a)):
            raise PanopticEvalError("Give two paths. compare_results takes results in memory.")
        note_inputs(lambda: (gt, a))
        return compare_results(Result.load(gt), Result.load(a), **bootstrap)
    _, scored = score_each(gt, [(a, a_dir), (b, b_dir)], keywords)
    return compare_results(scored[0].result, scored[1].result, **bootstrap)


class Scored(NamedTuple):
    predictions: Dataset
    result: Result


def score_each(
    gt: StrPath,
    sources: Sequence[tuple[StrPath, StrPath | None]],
    keywords: Mapping[str, Any],
    also: Sequence[str] = (),
) -> tuple[Dataset, list[Scored]]:
    """Score each (predictions, PNG folder) against one reading of the truth, adding the
    metrics in `also`. One refusal lists the defects of them all."""
    asked, reading = Options.among(keywords).metrics, Reading.parse(keywords)
    chosen = Options.among({**keywords, "metrics": (*asked, *also)})
    if sources[1:] and reading.pred_dir:
        raise PanopticEvalError(
            "Each model has its own masks.",
            Phrase("Pass ", Option("a_dir", DIR), " and ", Option("b_dir", DIR), "."),
        )
    if sources[1:] and reading.pred_class_dir:
        raise PanopticEvalError(
            Phrase(Option("pred_class_dir"), " holds one model's classes."),
            "Convert each model's maps first.",
        )
    run = Run(keywords.get("workers"), keywords.get("progress"), keywords.get("executor"))
    with run.refusing_all(chosen.protocol):
        truth = open_truth(gt, reading, run, with_predictions=True, pred=sources[0][0])
    scored, defects = list[Scored](), list[Finding]()
    passes = run.passes([len(truth)] * len(sources))
    for (source, folder), own_pass in zip(sources, passes, strict=True):
        own_run = own_pass.with_findings(*run.findings)
        own_reading = reading.with_options(pred_dir=Path(folder)) if folder else reading
        try:
            pairing = open_predictions(source, truth, own_reading, own_run, chosen.missing)
            scored.append(Scored(pairing.pred, score_pairing([pairing], chosen, own_run)))
        except Refused as error:
            defects += own_run.findings + error.findings
    refuse(defects, chosen.protocol)
    return truth, scored
