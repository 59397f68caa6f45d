from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared


@click.command("tune", cls=_shared.Command)
@click.argument("gt")
@click.argument("pred")
@click.option("--area-only", is_flag=True, help="Tune only --min-area: for masks without scores.")
@click.option("--missing", type=click.Choice(["error", "empty", "skip"]), help="As for score.")
@click.option("--protocol", type=click.Choice(["default", "panopticapi"]), help="As for score.")
@_shared.json_option
@click.option("-o", "--output", metavar="FILE", help="Save as .json.")
@_shared.force_option
@_shared.workers_option
@_reading.options(predictions=True)
def command(
    gt: str, pred: str, as_json: bool, output: str | None, force: bool, **keywords: Any
) -> None:
    """Find the --min-score and --min-area that maximise PQ.

    Also gives the PQ on images that the thresholds were not tuned on, which is what to expect of
    them. GT and PRED are as for score.
    """
    from panopticeval.report.terminal import tuning_text
    from panopticeval.scoring.tune import Tuning, tune

    work = partial(tune, gt, pred, **_shared.given(keywords))
    outputs = [_runner.OutputFile(output, Tuning.forms)]
    _runner.run(work, tuning_text, label="Scoring", as_json=as_json, outputs=outputs, force=force)
