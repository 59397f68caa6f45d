from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _pages, _reading, _runner, _shared
from panopticeval.formats import READABLE


@click.command("diff", cls=_shared.Command)
@click.argument("old")
@click.argument("new")
@click.option(
    "-o", "--output", metavar="FILE", help="Save as an .html page, .json, or a .csv of the changes."
)
@click.option(
    "--pair-by", type=click.Choice(["name", "id"]), help="How images pair.  [default: file name]"
)
@_shared.force_option
@_shared.json_option
@_shared.workers_option
@_pages.options
@_shared.section(
    "Reading NEW",
    click.option(
        "--new-from", type=click.Choice(READABLE), metavar="FORMAT", help="[default: as --from]"
    ),
    click.option("--new-dir", metavar="DIR", help="Its PNGs.  [default: X/ for X.json]"),
    click.option("--new-suffix", metavar="TEXT", help="[default: as --suffix]"),
    click.option("--new-class-dir", metavar="DIR", help="label-maps: its class maps."),
)
@_reading.options(default_split="all")
def command(
    old: str, new: str, output: str | None, force: bool, as_json: bool, **keywords: Any
) -> None:
    """Show what changed between two versions, or two annotators.

    OLD and NEW are each a file, a folder or a ZIP in any format, with all its
    splits unless --split names one. Segments pair by their pixels, so ids do not matter.
    """
    from panopticeval.report.tool_text import diff_text
    from panopticeval.tools.diff.diffing import Diff, diff

    outputs = [_pages.output_file(output, Diff.forms, keywords)]
    work = partial(diff, old, new, **_shared.given(keywords))
    _runner.run(work, diff_text, label="Comparing", as_json=as_json, outputs=outputs, force=force)
