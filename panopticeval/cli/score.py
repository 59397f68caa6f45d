from __future__ import annotations

import math
import os
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from panopticeval.cli import _reading, _runner, _shared
from panopticeval.schema import options

if TYPE_CHECKING:
    from panopticeval.scoring.result import Result

metric_options = _shared.section("Further metrics", _shared.flags(options.MetricKeywords))
view_options = _shared.section(
    "Slices, groups and thresholds", _shared.flags(options.SliceKeywords, options.ThresholdKeywords)
)
result_options = _shared.combined(
    click.option("--per-class", is_flag=True, help="Show a row for each category."),
    _shared.json_option,
    click.option("-o", "--output", metavar="FILE", help="Save as .json, or the classes as .csv."),
    _shared.force_option,
    click.option(
        "--min-pq", type=float, metavar="FRACTION", help="Exit 1 if PQ is lower, or undefined."
    ),
)


_USUAL = (
    *("--per-class", "--json", "--output", "--metrics", "--protocol", "--missing"),
    *("--split", "--stuff", "--categories", "--min-score", "--from", "--pred-from"),
)


@click.command("score", cls=_shared.Command, usual=_USUAL)
@click.argument("gt")
@click.argument("pred")
@_shared.rule_options
@metric_options
@_shared.section("Further metrics", _shared.flags(options.VideoKeyword))
@view_options
@result_options
@click.option(
    "--segments", metavar="FILE", help="Save each segment's outcome, IoU and cause as .csv."
)
@_shared.workers_option
@_reading.options(predictions=True)
def command(
    gt: str,
    pred: str,
    per_class: bool,
    as_json: bool,
    output: str | None,
    force: bool,
    min_pq: float | None,
    segments: str | None,
    **keywords: Any,
) -> None:
    """Score predictions: PQ, SQ, RQ and more.

    GT and PRED are each a file, a folder or a ZIP. Their formats are recognised.
    """
    from panopticeval.report.terminal import result_text
    from panopticeval.scoring.result import Result
    from panopticeval.scoring.score import score

    check_min_pq(min_pq)
    if segments and output and os.path.realpath(output) == os.path.realpath(segments):
        raise click.UsageError("--segments and --output name the same file.")
    work = partial(score, gt, pred, **_shared.given(keywords))
    text_of = partial(result_text, per_class=per_class)
    outputs = [
        _runner.OutputFile(output, Result.forms),
        _runner.OutputFile(segments, [".csv"], _save_segments),
    ]
    result = _runner.run(
        work, text_of, label="Scoring", as_json=as_json, outputs=outputs, force=force
    )
    fail_below(min_pq, result)


def _save_segments(result: Result, path: str, overwrite: bool) -> None:
    result.errors.segments.save(path, overwrite=overwrite)


def check_min_pq(min_pq: float | None) -> None:
    if min_pq is not None and not 0 <= min_pq <= 1:
        raise click.BadParameter("give a fraction, such as 0.45 for PQ 45.", param_hint="--min-pq")


def fail_below(min_pq: float | None, result: Result) -> None:
    """The gate of --min-pq, which an undefined PQ fails too."""
    if min_pq is not None and not result.pq >= min_pq:
        found = "undefined" if math.isnan(result.pq) else f"{result.pq:.6f}"
        _runner.fail(f"PQ is {found}, which fails --min-pq {min_pq}.")
