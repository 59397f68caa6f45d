from __future__ import annotations

import math
import os
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from panopticeval.cli import FAILED, _reading, _shared
from panopticeval.schema.metric_table import METRICS

if TYPE_CHECKING:
    from panopticeval.scoring.result import Result

size_edges_option = click.option(
    "--size-edges", metavar="A,B", help="Largest small and medium areas.  [default: quartiles]"
)
metric_options = _shared.section(
    "Further metrics",
    click.option(
        "--metrics",
        multiple=True,
        metavar="LIST",
        help=f"Further metrics, from: {', '.join(METRICS)}.",
    ),
    click.option(
        "--iou", multiple=True, metavar="LIST", help="Further thresholds, between 0 and 1."
    ),
    size_edges_option,
    click.option("--dilation-ratio", type=float, help="Of Boundary PQ.  [default: 0.02]"),
    click.option(
        "--max-detections",
        type=int,
        metavar="N",
        help="Of mask AP, for each image and category. COCO's is 100.  [default: all]",
    ),
)
threshold_options = _shared.combined(
    click.option("--min-score", type=float, metavar="S", help="Drop predictions that score less."),
    click.option("--min-area", type=int, metavar="N", help="Drop predictions of fewer pixels."),
)
view_options = _shared.section(
    "Slices, groups and thresholds",
    click.option(
        "--by",
        multiple=True,
        metavar="FIELD",
        help="Also score each value of this key of images, or column of --attributes.",
    ),
    click.option("--attributes", metavar="FILE", help="A .csv with a row for each image."),
    click.option(
        "--groups",
        metavar="FILE",
        help="Means over groups of categories: a .json or .csv, or the word supercategory.",
    ),
    threshold_options,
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


@click.command("score", cls=_shared.Command)
@click.argument("gt")
@click.argument("pred")
@_shared.rule_options
@metric_options
@_shared.section(
    "Further metrics",
    click.option(
        "--windows", metavar="LIST", help="Frames in each VPQ window.  [default: 1,2,4,6]"
    ),
)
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

    GT is a panoptic JSON, a data.yaml, a ZIP, or what --from says. PRED is read alike.
    """
    from panopticeval.io.outputs import together
    from panopticeval.scoring.score import score

    check_request(output, force, min_pq)
    _shared.check_output(segments, [".csv"], force)
    if segments and output and os.path.realpath(output) == os.path.realpath(segments):
        raise click.UsageError("--segments and --output name the same file.")
    with _shared.progress_bar("Scoring") as progress:
        result = score(gt, pred, progress=progress, **_shared.given(keywords))
    with together():
        if segments is not None:
            result.errors.segments.save(segments, overwrite=force)
        if output is not None:
            result.save(output, overwrite=force)
    show(result, per_class, as_json, None, force, min_pq)


def check_request(output: str | None, force: bool, min_pq: float | None) -> None:
    """Refuse, before the work is done, what would fail after it."""
    if min_pq is not None and not 0 <= min_pq <= 1:
        raise click.BadParameter("give a fraction, such as 0.45 for PQ 45.", param_hint="--min-pq")
    _shared.check_output(output, [".json", ".csv"], force)


def show(
    result: Result,
    per_class: bool,
    as_json: bool,
    output: str | None,
    force: bool,
    min_pq: float | None,
) -> None:
    from panopticeval.report.terminal import result_text

    _shared.present(result, partial(result_text, per_class=per_class), as_json, output, force)
    if min_pq is not None and not result.pq >= min_pq:
        found = "undefined" if math.isnan(result.pq) else f"{result.pq:.6f}"
        click.echo(f"PQ is {found}, which fails --min-pq {min_pq}.", err=True)
        raise click.exceptions.Exit(FAILED)
