from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.cli import _reading, _runner, _shared
from panopticeval.cli.score import (
    check_min_pq,
    fail_below,
    metric_options,
    result_options,
    view_options,
)


@click.command("val", cls=_shared.Command)
@click.option("--model", required=True, metavar="NAME", help="Hub name or checkpoint folder.")
@click.option("--data", required=True, metavar="FILE", help="A dataset, or a list of images.")
@click.option("--device", metavar="NAME", help="Such as cuda:1.  [default: cuda, or else cpu]")
@click.option(
    "--dtype",
    type=click.Choice(["float32", "bfloat16", "float16"]),
    help="The type that the model computes in.  [default: the checkpoint's]",
)
@click.option(
    "--size",
    metavar="SIZE",
    help="The input's shorter side (800), with a limit on the longer (800,1333), or its width "
    "and height (2048x1024).  [default: the image processor's]",
)
@click.option(
    "--rule",
    type=click.Choice(["mask2former", "maskformer", "detr"]),
    help="Whose post-processing makes the segments.  [default: the model's family's]",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="A segment's score must be above this.  [default: 0.8; for DETR 0.85]",
)
@click.option(
    "--mask-overlap",
    type=click.FloatRange(0, 1),
    help="The share of its mask that a query must win.  [default: 0.8; DETR has none]",
)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    metavar="N",
    default=4,
    show_default=True,
    help="Most images in a forward pass.",
)
@click.option(
    "--labels",
    metavar="RULE",
    help="Match the model's classes to categories by names, by raw ids, by index, or as a JSON "
    "file says: names, raw, index or FILE.  [default: names]",
)
@click.option(
    "--partial-labels",
    is_flag=True,
    help="Allow categories that the model lacks, and count labels that the dataset lacks as void.",
)
@click.option("--save", metavar="FILE", help="Keep predictions as .json, or as .zip for COCO.")
@_reading.options()
@_shared.rule_options
@metric_options
@view_options
@result_options
def command(
    model: str,
    data: str,
    device: str | None,
    dtype: str | None,
    size: str | None,
    rule: str | None,
    threshold: float | None,
    mask_overlap: float | None,
    batch_size: int,
    labels: str | None,
    partial_labels: bool,
    per_class: bool,
    as_json: bool,
    output: str | None,
    force: bool,
    min_pq: float | None,
    **keywords: Any,
) -> None:
    """Run a transformers checkpoint over a dataset and score it.

    Takes Mask2Former, MaskFormer, DETR and EoMT, and makes segments by each family's own rule.
    """
    from pathlib import Path

    from panopticeval.formats.reading import DECLARED
    from panopticeval.io.outputs import check_free
    from panopticeval.report.terminal import result_text
    from panopticeval.scoring.evaluate import evaluate, open_data
    from panopticeval.scoring.result import Result

    check_min_pq(min_pq)
    save = keywords["save"]
    if save:
        if output and Path(output).resolve() == Path(save).resolve():
            raise click.BadParameter("give another file than --output.", param_hint="--save")
        check_free([save], overwrite=force)
    chosen = _shared.given(keywords)
    image_count = 0

    def work(progress: Any) -> Result:
        nonlocal image_count
        dataset = open_data(data, chosen)
        image_count = len(dataset)
        checkpoint = _checkpoint_class()(
            model,
            dataset,
            device=device,
            labels=labels,
            partial_labels=partial_labels,
            dtype=dtype,
            size=size,
            rule=rule,
            threshold=threshold,
            mask_overlap=mask_overlap,
            batch_size=batch_size,
        )
        rest = {name: value for name, value in chosen.items() if name not in DECLARED}
        return evaluate(checkpoint, dataset, overwrite=force, progress=progress, **rest)

    def remark_on(result: Result) -> str | None:
        if image_count and not result.images:
            return f"{data} has no truth to score; the predictions are in {save}."
        return None

    text_of = partial(result_text, per_class=per_class)
    outputs = [_runner.OutputFile(output, Result.forms)]
    result = _runner.run(
        work,
        text_of,
        label="Predicting",
        as_json=as_json,
        outputs=outputs,
        force=force,
        remark_on=remark_on,
    )
    fail_below(min_pq, result)


def _checkpoint_class() -> Any:
    try:
        from panopticeval.adapters.transformers import Checkpoint
    except ModuleNotFoundError as error:
        message = f"val needs {error.name}: install the extra, with pip install '.[transformers]'."
        raise PanopticEvalError(message) from None
    return Checkpoint
