from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared
from panopticeval.cli.compare import resampling_options
from panopticeval.cli.render import font_option
from panopticeval.cli.score import view_options
from panopticeval.schema.options import SizeKeyword
from panopticeval.text import printable


@click.command("report", cls=_shared.Command)
@click.argument("gt")
@click.argument("pred")
@click.argument("pred_b", required=False)
@click.option("-o", "--output", default="report.html", show_default=True, metavar="FILE")
@click.option(
    "--category",
    multiple=True,
    metavar="NAME",
    help="Report only on this category; repeatable. For label maps without classes, their name.",
)
@click.option("--image", multiple=True, metavar="ID", help="Score only this image; repeatable.")
@click.option("--title", metavar="TEXT", help="Heading of the page.")
@click.option(
    "--images", type=int, metavar="N", help="How many images to show whole.  [default: 12]"
)
@click.option(
    "--photographs/--no-photographs", default=True, help="Embed photographs under the masks."
)
@font_option
@click.option("--pred-b-dir", metavar="DIR", help="As --pred-dir, for PRED_B.")
@_shared.rule_options
@view_options
@_shared.flags(SizeKeyword)
@resampling_options
@_shared.force_option
@_shared.workers_option
@_reading.options(predictions=True, with_images=False)
def command(gt: str, pred: str, output: str, force: bool, **keywords: Any) -> None:
    """Explain a score, or compare two, in one HTML file.

    GT is a file, a folder or a ZIP, whose format is recognised. So are PRED and PRED_B.
    """
    from panopticeval.report.page import write_report

    chosen = {name: keywords.pop(name) for name in ("category", "image")}
    keywords = _shared.given(keywords) | chosen
    work = partial(write_report, gt, pred, output=output, overwrite=force, **keywords)
    _runner.run(work, lambda _: f"Wrote {printable(output)}.", label="Scoring")


# One flag serves as the report's choice and as the option of label maps.
command.params.remove([option for option in command.params if option.name == "category"][-1])
