from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared
from panopticeval.formats import WRITABLE
from panopticeval.schema.tool_keywords import ConversionKeywords

output_options = _shared.combined(_shared.json_option, _shared.force_option, _shared.workers_option)


@click.command("convert", cls=_shared.Command)
@click.argument("src")
@click.argument("dst")
@click.option("--to", "to_format", type=click.Choice(WRITABLE), help="[default: panoptic]")
@_shared.trainer_option(help="Write into the folder DST all that this trainer needs.")
@_shared.flags(ConversionKeywords)
@output_options
@_reading.options(masks="mask_dir", default_split=_reading.ALL_FOR_A_FOLDER)
def command(src: str, dst: str, as_json: bool, force: bool, **keywords: Any) -> None:
    """Convert to or from panoptic data.

    SRC is a file, a folder or a ZIP, whose format is recognised. DST is a JSON for panoptic and
    instances, and a folder for the other formats. A panoptic DST may be a .zip for COCO's server.
    With --split all, every split goes into the folder DST.
    """
    from panopticeval.report.tool_text import conversion_text
    from panopticeval.tools.convert.conversion import convert

    work = partial(convert, src, dst, overwrite=force, **_shared.given(keywords))
    _runner.run(work, conversion_text, label="Converting", as_json=as_json)
