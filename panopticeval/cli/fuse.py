from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared, convert
from panopticeval.formats.reading import CategoryKeywords, ImagesKeyword
from panopticeval.schema.tool_keywords import FusionKeywords, ToIdsKeyword


@click.command("fuse", cls=_shared.Command)
@click.argument("instances")
@click.argument("semantic")
@click.argument("dst")
@_shared.flags(ImagesKeyword, CategoryKeywords)
@_reading.split()
@_shared.flags(ToIdsKeyword, FusionKeywords)
@convert.output_options
def command(
    instances: str, semantic: str, dst: str, as_json: bool, force: bool, **keywords: Any
) -> None:
    """Combine instance and semantic predictions.

    INSTANCES is a COCO results list with scores. SEMANTIC is a results list too, or a folder of
    class PNGs. DST is the panoptic JSON, or a .zip for COCO's server.
    """
    from panopticeval.report.tool_text import conversion_text
    from panopticeval.tools.fuse import fuse_files

    work = partial(fuse_files, instances, semantic, dst, overwrite=force, **_shared.given(keywords))
    _runner.run(work, conversion_text, label="Fusing", as_json=as_json)
