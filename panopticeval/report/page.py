"""The HTML report: one file, which loads nothing."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats.source import Source
from panopticeval.io.files import is_file
from panopticeval.io.outputs import check_free, write_text
from panopticeval.io.saving import output_suffix
from panopticeval.io.spreadsheet import Table
from panopticeval.io.workers import run_jobs
from panopticeval.report.colours import category_styles
from panopticeval.report.drawing import Style
from panopticeval.report.gallery import Case, case_of
from panopticeval.report.templating import render
from panopticeval.schema.options import ScoringKeywords
from panopticeval.schema.reading import PairKeywords
from panopticeval.scoring.compare import Scored, score_each
from panopticeval.scoring.comparison import RESAMPLES, Comparison, check_resampling, compare_results
from panopticeval.scoring.result import Result
from panopticeval.text import printable
from panopticeval.typedefs import Progress, StrPath

log = logging.getLogger("panopticeval")

_IMAGES = 12
_GALLERY_BYTES = 7_000_000  # leaves room under 10 MB for thousands of categories


class ReportKeywords(PairKeywords, ScoringKeywords, total=False):
    workers: int | None
    executor: Executor | None
    progress: Progress | None


@public
def write_report(
    gt: StrPath,
    pred: StrPath,
    pred_b: StrPath | None = None,
    *,
    output: StrPath,
    title: str | None = None,
    images: int | None = None,
    photographs: bool = True,
    font: StrPath | None = None,
    pred_b_dir: StrPath | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    overwrite: bool = False,
    **keywords: Unpack[ReportKeywords],
) -> Result | Comparison:
    """Write a page that explains `pred`, or compares it with `pred_b`, and return what it shows.

    It pictures the `images` costliest or most changed images: by default 12, or fewer where the
    page would pass 10 MB. Other keywords are those of `score`.
    """
    if images is not None and (not isinstance(images, int) or images < 0):
        raise PanopticEvalError(f"images must be a whole number from 0 up, not {images!r}.")
    check_resampling(resamples, seed)
    output_suffix(output, [".html"])
    sources = [
        (pred, keywords.get("pred_dir")),
        *([] if pred_b is None else [(pred_b, pred_b_dir)]),
    ]
    check_free([output], overwrite=overwrite)
    truth, models = score_each(gt, sources, {**keywords, "pred_dir": None}, also=["size", "errors"])
    results, comparison = [model.result for model in models], None
    if pred_b is not None:
        comparison = compare_results(results[0], results[1], resamples=resamples, seed=seed)
    ranking = comparison.by_image if comparison else results[0].errors.by_image
    rows = ranking.head(_IMAGES if images is None else images).records()
    rows = [row for row in rows if row["delta" if comparison else "cost"]]
    truth = truth if photographs else replace(truth, image_folders=[], photographs=None)
    cases = _cases(truth, models, rows, Style(font=font), keywords.get("workers"))
    page = render(
        "report.html",
        title=title,
        truth_name=truth.path.name,
        names=_names([Path(source) for source, _ in sources]),
        results=results,
        comparison=comparison,
        styles=category_styles(truth.categories.records),
        ranked_classes=_ranked_classes(results[0], comparison).records(),
        largest_size_cost=max(max(result.errors.by_size["cost"]) for result in results),
        gallery=list(zip(rows, _within_budget(cases) if images is None else cases, strict=False)),
    )
    write_text(output, page, overwrite=overwrite)
    return comparison or results[0]


def _ranked_classes(result: Result, comparison: Comparison | None) -> Table:
    if comparison:
        return comparison.by_category
    lowest_first = np.argsort([row.pq for row in result.per_class], kind="stable")
    return result.errors.by_category.take(lowest_first.tolist())


def _cases(
    truth: Source,
    models: Sequence[Scored],
    rows: list[dict[str, Any]],
    style: Style,
    workers: int | None,
) -> list[Case]:
    images = [truth.image_ids.index(row["image_id"]) for row in rows]
    found = (path and is_file(path) for path in map(truth.image_path, images))
    if images and truth.image_folders and not any(found):
        log.warning("%s has none of the photographs.", printable(str(truth.image_folders[0])))
    return list(run_jobs(lambda image: case_of(truth, models, image, style), images, workers))


def _within_budget(cases: list[Case]) -> list[Case]:
    room = _GALLERY_BYTES
    for count, case in enumerate(cases):
        room -= len(json.dumps(case))
        if room < 0:
            log.warning(
                "The report shows only %d images, to stay small; --images overrides.", count
            )
            return cases[:count]
    return cases


def _names(paths: list[Path]) -> list[str]:
    """File names. Two that are alike get the nearest folder that differs, and never the path."""
    if len(paths) == 1 or paths[0].name != paths[1].name:
        return [path.name for path in paths]
    folders = zip(*(reversed(Path(os.path.abspath(path)).parts) for path in paths), strict=False)
    differing = next((pair for pair in folders if pair[0] != pair[1]), None)
    return (
        [f"{folder}/{paths[0].name}" for folder in differing] if differing else [paths[0].name] * 2
    )
